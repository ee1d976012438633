// Package model has the types that all parts of Ramify share: [Queue], [Domain],
// the [View] of a cluster, tokens and [Error]. It knows no frames and no files.
package model

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// Mode is how a domain's queues choose who gets a message.
type Mode string

// The modes. Each is also the name of a domain that a cluster starts with.
const (
	Priority  Mode = "priority"
	Fanout    Mode = "fanout"
	Broadcast Mode = "broadcast"
	Stream    Mode = "stream"
	State     Mode = "state"
)

// Modes lists the modes.
var Modes = []Mode{Priority, Fanout, Broadcast, Stream, State}

// ModeNames lists them for a message that offers the choice.
const ModeNames = "priority, fanout, broadcast, stream or state"

// Acked reports whether a mode has apps, whose consumers settle its messages. Every other mode has subscribers.
func (m Mode) Acked() bool { return m == Priority || m == Fanout }

// Followed reports whether a mode stores its messages for subscribers that keep their own place, and so has no apps and no acks.
func (m Mode) Followed() bool { return m == Stream || m == State }

// NoApps refuses what needs an app or dead letters in a queue whose mode is Followed.
func NoApps(queue string, mode Mode) *Error {
	return Errorf(CodeInvalid, "%s has the mode %s, so it has no apps and no dead letters: each subscriber keeps its own place, "+
		"and \"ramify get %[1]s --from POSITION\" reads it again", queue, mode)
}

// DefaultApp is the one app of a priority queue.
const DefaultApp = "default"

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

// CheckName returns an error unless name is valid for a domain, queue, app, node or proxy. The error says which, in the word of.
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

// CheckNewName is a further check for a domain, a queue within its domain, or an app that is about to be made.
// Older ones keep their names, so it must not be applied to log entries.
func CheckNewName(of, name string) error {
	if name == "." || name == ".." {
		return Errorf(CodeInvalid, "%q cannot be the name of a new %s, since in a URL it stands for a directory: choose another", name, of)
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
	if err := CheckName("queue", queue); err != nil && !IsReplyQueue(domain+"/"+queue) {
		return "", "", err
	}
	return domain + "/" + queue, domain, nil
}

// replyPrefix has a character that no other name may have, so no queue of a user's is ever taken for a reply queue.
const (
	replyPrefix  = string(Priority) + "/~"
	replyNameLen = 26
)

// ReplyQueueOf returns the whole name of the reply queue that a secret owns. Repliers learn the name, which lets them
// put there, and cannot find the secret from it. The queue is deleted when its consumer has gone.
func ReplyQueueOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return replyPrefix + base32.StdEncoding.EncodeToString(sum[:])[:replyNameLen]
}

// IsReplyQueue reports whether a whole name is one that ReplyQueueOf could have made.
func IsReplyQueue(name string) bool {
	random, found := strings.CutPrefix(name, replyPrefix)
	return found && len(random) == replyNameLen && CheckName("queue", random) == nil
}
