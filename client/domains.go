package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Mode is how a domain's queues choose who gets a message.
type Mode string

// The modes. Each is also the name of a domain that a cluster starts with. Only those named stream and state can be removed.
const (
	// Priority gives each message to one consumer.
	Priority Mode = "priority"
	// Fanout gives each message to one consumer of each app, and stores it once.
	Fanout Mode = "fanout"
	// Broadcast gives each message to every subscriber that is attached, and stores nothing.
	Broadcast Mode = "broadcast"
	// Stream stores each message for a time. Every subscriber gets all of them from its place on, once and in order.
	Stream Mode = "stream"
	// State keeps the newest message of each topic and key. A subscriber gets those, and then every change.
	State Mode = "state"
)

// Confirm is how many copies must have synced a message before its receipt.
type Confirm string

// The ways to confirm.
const (
	// ConfirmQuorum waits for a majority, and is the default.
	ConfirmQuorum Confirm = "quorum"
	// ConfirmAll waits for every voting copy, and so gives no receipt while one is down.
	ConfirmAll Confirm = "all"
)

// DomainSettings is what ApplyDomain asks for. A setting that is nil or empty stays as it is, or has its default
// in a new domain. A pointer to zero undoes one: no limit, or off. [Domain] says what each means.
//
//	client.DomainSettings{Name: "mail", Mode: client.Priority, MaxMessages: new(int64(1000)), TTL: new(time.Hour)}
type DomainSettings struct {
	_ extensible

	Name string `json:"name"`
	// Mode may be left out for a domain that exists.
	Mode Mode `json:"mode,omitempty"`
	// Apps is undone by a list that is empty and not nil.
	Apps []string `json:"apps,omitzero"`

	MaxMessages    *int64 `json:"max_messages,omitempty"`
	MaxBytes       *int64 `json:"max_bytes,omitempty"`
	MaxQueues      *int   `json:"max_queues,omitempty"`
	MaxDomainBytes *int64 `json:"max_domain_bytes,omitempty"`
	// MaxMessageSize is at most 64 MiB, which is also what 0 means.
	MaxMessageSize *int `json:"max_message_size,omitempty"`

	TTL *time.Duration `json:"ttl_ns,omitempty"`
	// DeadTTL, until it is given, is 14 days while the domain has a TTL, and otherwise none.
	DeadTTL *time.Duration `json:"dead_ttl_ns,omitempty"`
	// Retain of 0 ends retention altogether, unless RetainBytes is given with it.
	// For a stream or state it only lifts the limit on age, and one of the two limits must stay.
	Retain      *time.Duration `json:"retain_ns,omitempty"`
	RetainBytes *int64         `json:"retain_bytes,omitempty"`

	MaxAttempts *int           `json:"max_attempts,omitempty"`
	RetryDelay  *time.Duration `json:"retry_delay_ns,omitempty"`
	AckTimeout  *time.Duration `json:"ack_timeout_ns,omitempty"`

	Spill      *bool          `json:"spill,omitempty"`
	Exclusive  *bool          `json:"exclusive,omitempty"`
	Ordered    *bool          `json:"ordered,omitempty"`
	Confirm    Confirm        `json:"confirm,omitempty"`
	Dedup      *time.Duration `json:"dedup_ns,omitempty"`
	IdleDelete *time.Duration `json:"idle_delete_ns,omitempty"`
}

// Domain is the mode and the settings that some queues share. A limit or a time of 0 is none.
type Domain struct {
	_ extensible

	Name string `json:"name"`
	Mode Mode   `json:"mode"`
	// Queues counts its queues, but for reply queues.
	Queues int `json:"queues"`
	// Apps, if there are any, are registered in every queue, and no other may consume.
	Apps []string `json:"apps"`

	// MaxMessages and MaxBytes bound what each queue holds that is unsettled or dead, and MaxDomainBytes what all do together.
	// A state queue holds its entries.
	MaxMessages    int64 `json:"max_messages"`
	MaxBytes       int64 `json:"max_bytes"`
	MaxQueues      int   `json:"max_queues"`
	MaxDomainBytes int64 `json:"max_domain_bytes"`
	// MaxMessageSize is the largest body, in bytes.
	MaxMessageSize int `json:"max_message_size"`

	// TTL is the age at which a message that is unsettled expires, or an entry of a state queue.
	// The age of a scheduled message begins when it is due, and a redrive starts it again.
	TTL time.Duration `json:"ttl_ns"`
	// DeadTTL is how long after its death a dead letter expires.
	DeadTTL time.Duration `json:"dead_ttl_ns"`
	// Retain and RetainBytes bound the settled messages that each queue keeps for replay. With neither it keeps none.
	// They also bound all the messages of a stream, and the deletes that a state queue remembers.
	Retain      time.Duration `json:"retain_ns"`
	RetainBytes int64         `json:"retain_bytes"`

	// MaxAttempts is how often a message is tried before it is dead.
	MaxAttempts int `json:"max_attempts"`
	// RetryDelay is the wait after a message's first release. It doubles with each attempt.
	RetryDelay time.Duration `json:"retry_delay_ns"`
	// AckTimeout is how long an application may keep a message that it has taken.
	AckTimeout time.Duration `json:"ack_timeout_ns"`

	// Spill lets messages go to a lower priority while the higher is full.
	Spill bool `json:"spill"`
	// Exclusive gives each app one active consumer.
	Exclusive bool `json:"exclusive"`
	// Ordered delivers the messages of each key one at a time, in order.
	Ordered bool    `json:"ordered"`
	Confirm Confirm `json:"confirm"`
	// Dedup is how long a message's ID is remembered.
	Dedup time.Duration `json:"dedup_ns"`
	// IdleDelete is how long a queue may be empty, unused and without a registered app before it is deleted.
	IdleDelete time.Duration `json:"idle_delete_ns"`
}

// Domains lists the domains, by name.
func (a Admin) Domains(ctx context.Context) ([]Domain, error) {
	return call[[]Domain](ctx, a.client, wire.MethodDomains, struct{}{})
}

// ApplyDomain makes a domain, or brings one to the settings. Its mode cannot be changed, unless it is named stream or
// state and has no queue: it then starts again from the defaults of its new mode. A setting that the mode does not take is refused.
// When it returns, the settings hold for every queue whose primary can be reached; the others follow when they are back.
func (a Admin) ApplyDomain(ctx context.Context, settings DomainSettings) (Domain, error) {
	if settings.DeadTTL != nil {
		if err := a.checkDeadTTL(ctx, settings); err != nil {
			return Domain{}, err
		}
	}
	return call[Domain](ctx, a.client, wire.MethodDomainApply, settings)
}

// checkDeadTTL refuses the setting unless every node knows it, since an older one would ignore it. Below that level,
// dead letters take the TTL, so asking for just that is no mistake.
func (a Admin) checkDeadTTL(ctx context.Context, settings DomainSettings) error {
	status, err := a.Status(ctx)
	if err != nil || status.Level >= int(model.Level5) || settings.TTL != nil && *settings.TTL == *settings.DeadTTL {
		return err
	}
	return leaf.FromModel(model.NoDeadTTL(model.Level(status.Level)))
}

// RemoveDomain removes a domain that has no queue and is not named priority, fanout or broadcast.
func (a Admin) RemoveDomain(ctx context.Context, name string) error {
	return command(ctx, a.client, wire.MethodDomainRm, wire.Named{Name: name})
}
