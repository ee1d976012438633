package wire

import (
	"strings"
	"time"
)

// Mode is how a domain's queues choose who gets a message.
type Mode string

// The modes. Each is also the name of a domain that always exists.
const (
	Priority  Mode = "priority"
	Fanout    Mode = "fanout"
	Broadcast Mode = "broadcast"
)

// DefaultApp is the one app of a priority queue.
const DefaultApp = "default"

// Domain is the mode and the settings that some queues share.
type Domain struct {
	Name string `json:"name"`
	Mode Mode   `json:"mode"`
	// Version rises with each change, so that a partition never goes back to older settings.
	Version        uint64 `json:"version"`
	MaxMessageSize int    `json:"max_message_size"`
	// ConfirmAll holds a receipt until every voting copy has synced the batch, and not only a majority.
	ConfirmAll bool `json:"confirm_all,omitempty"`
	// Retain and RetainBytes bound the settled messages that each queue keeps for apps that come later.
	Retain      time.Duration `json:"retain,omitempty"`
	RetainBytes int64         `json:"retain_bytes,omitempty"`
	// RetryDelay is the wait after a message's first release. It doubles with each attempt.
	RetryDelay time.Duration `json:"retry_delay"`
}

// QueueID names a queue for its life. A queue that is made again under the same name has a new one.
type QueueID uint64

// Queue is what the topology knows of a queue.
type Queue struct {
	ID        QueueID     `json:"id"`
	Name      string      `json:"name"`
	Partition PartitionID `json:"partition"`
	Domain    Domain      `json:"domain"`
	// Generation rises when offsets may have been given out again. What a client holds or has acked
	// in one generation means nothing in the next.
	Generation uint64 `json:"generation,omitempty"`
}

const maxNameLen = 128

// CheckName holds the name of a domain, queue, app, node or proxy against the rule for names.
func CheckName(of, name string) error {
	bad := func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		return !letter && (r < '0' || r > '9') && !strings.ContainsRune("._-:", r)
	}
	if name == "" || len(name) > maxNameLen || strings.ContainsFunc(name, bad) {
		return Errorf(CodeInvalid, "%.140q is not a valid %s name: use 1 to %d letters, digits and . _ - :", name, of, maxNameLen)
	}
	return nil
}

// ParseQueueName returns a queue's whole name and its domain. A bare name is in the domain priority.
func ParseQueueName(name string) (whole, domain string, err error) {
	domain, queue, found := strings.Cut(name, "/")
	if !found {
		domain, queue = string(Priority), name
	}
	if err := CheckName("domain", domain); err != nil {
		return "", "", err
	}
	if err := CheckName("queue", queue); err != nil {
		return "", "", err
	}
	return domain + "/" + queue, domain, nil
}
