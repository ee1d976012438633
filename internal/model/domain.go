package model

import (
	"slices"
	"time"
)

// Domain is the mode and the settings that some queues share. A limit or a duration of 0 means that there is none.
// The comment of settings.All says how to add a setting.
type Domain struct {
	Name string `json:"name"`
	Mode Mode   `json:"mode"`
	// Version rises with each change, so that a partition never goes back to older settings.
	Version uint64 `json:"version"`
	// Apps, if there are any, are registered in every queue, and are the only ones that may consume.
	Apps []string `json:"apps,omitempty"`

	// MaxMessages and MaxBytes bound what one queue holds for its apps, unsettled or dead.
	MaxMessages    int64 `json:"max_messages,omitempty"`
	MaxBytes       int64 `json:"max_bytes,omitempty"`
	MaxQueues      int   `json:"max_queues,omitempty"`
	MaxDomainBytes int64 `json:"max_domain_bytes,omitempty"`
	MaxMessageSize int   `json:"max_message_size"`

	// TTL is the age at which a message that is unsettled expires.
	TTL time.Duration `json:"ttl_ns,omitempty"`
	// DeadTTL counts only if HasDeadTTL is set, which it never is below level 5. Read it through DeadLetterTTL.
	DeadTTL    time.Duration `json:"dead_ttl_ns,omitempty"`
	HasDeadTTL bool          `json:"has_dead_ttl,omitempty"`
	// Retain and RetainBytes bound the settled messages that each queue keeps for replay. With neither it keeps none.
	Retain      time.Duration `json:"retain_ns,omitempty"`
	RetainBytes int64         `json:"retain_bytes,omitempty"`

	MaxAttempts int `json:"max_attempts,omitempty"`
	// RetryDelay is the wait after a message's first release. It doubles with each attempt.
	RetryDelay time.Duration `json:"retry_delay_ns"`
	// AckTimeout is how long an application may keep a message unsettled. The client library enforces it.
	AckTimeout time.Duration `json:"ack_timeout_ns,omitempty"`

	Spill     bool `json:"spill,omitempty"`
	Exclusive bool `json:"exclusive,omitempty"`
	Ordered   bool `json:"ordered,omitempty"`
	// ConfirmAll holds a receipt until every voting copy has synced the batch, and not only a majority.
	ConfirmAll bool `json:"confirm_all,omitempty"`
	// Dedup is how long a message's ID is remembered.
	Dedup      time.Duration `json:"dedup_ns,omitempty"`
	IdleDelete time.Duration `json:"idle_delete_ns,omitempty"`
}

// DefaultDeadTTL is how long dead letters are kept by default in a domain that has a TTL. Without one they are kept for ever.
const DefaultDeadTTL = 14 * 24 * time.Hour

// DeadLetterTTL is how long after its death a dead letter expires. A domain that has never been given that time takes its TTL.
func (d *Domain) DeadLetterTTL() time.Duration {
	if d.HasDeadTTL || !d.Mode.Acked() {
		return d.DeadTTL
	}
	return d.TTL
}

// NoDeadTTL refuses that setting in a cluster whose level is too low for it.
func NoDeadTTL(level Level) *Error {
	return Errorf(CodeVersion, "--dead-ttl needs a cluster at level %d, and this one is at level %d, where dead letters take --ttl: "+
		"upgrade the nodes that \"ramify status\" names", Level5, level.Number())
}

// Allows reports whether an app may consume.
func (d *Domain) Allows(app string) bool { return len(d.Apps) == 0 || slices.Contains(d.Apps, app) }

// Position is a place in a queue. The zero value is the oldest message that is kept; otherwise one field is set.
type Position struct {
	// Now is the place of the next message to be stored.
	Now    bool    `json:"now,omitempty"`
	Offset *uint64 `json:"offset,omitempty"`
	// Time selects the first message that was stored then or later. Ago does the same, counting back from the primary's clock.
	Time time.Time     `json:"time,omitzero"`
	Ago  time.Duration `json:"ago_ns,omitempty"`
}
