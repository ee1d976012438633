// Package settings is the one table of a domain's settings.
package settings

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Kind says how a setting's value is written.
type Kind int

// The kinds. The value of a Count, a Size or a Duration is a number, and 0 means none. That of a Switch is 0 for off or 1 for on.
const (
	Count Kind = iota
	Size
	Duration
	Switch
	// Apps and Confirm each have one setting, with code of its own.
	Apps
	Confirm
)

// Setting describes one setting of a domain. Its flag, range check, default and display all come from here.
type Setting struct {
	Flag string
	// Field is the name of its field in model.Domain. The client's Domain and DomainSettings use the same name,
	// except that they call ConfirmAll Confirm.
	Field string
	Kind  Kind
	// Modes lists the modes that take it. In any other it must stay 0.
	Modes []model.Mode
	// Default is its value in a new domain. It is ReplayDefault instead in the modes that keep history unless told not to:
	// fan-out, stream and state.
	Default, ReplayDefault int64
	// Most is its greatest value. 0 means the greatest of its kind.
	Most int64
	Help string
}

const (
	// MaxDuration and maxNumber leave room to add a setting to a time or a count.
	MaxDuration = 3650 * 24 * time.Hour
	maxNumber   = 1 << 60
)

// The sets of modes that settings are for.
var (
	// acked modes have consumers, which settle messages.
	acked = []model.Mode{model.Priority, model.Fanout}
	// holding modes keep a message until somebody settles, replaces or deletes it, and so can fill up.
	holding = []model.Mode{model.Priority, model.Fanout, model.State}
	stored  = []model.Mode{model.Priority, model.Fanout, model.Stream, model.State}
)

// All lists what "ramify domain apply" can set beside the mode. To add a setting:
//
//  1. Give it a row here, a field in each of model.Domain, client.Domain and client.DomainSettings, and a row in
//     docs/domains.md. Tests fail until those agree, and the fields must be in the order of this table.
//  2. Read the field where it takes effect, which is usually package primary, replica or leaf. A change reaches all three.
//  3. If it conflicts with another setting, refuse that in checkSense, in server/admin/settings.go.
//  4. Domains are in the logs, and an older node stops at a field that it does not know. So add a model.Level, as
//     docs/storage-format.md describes, and tag the field of model.Domain omitempty. Until the cluster has that level,
//     the field must stay zero, even if it has a default. Nothing in this table ensures that.
//  5. Record the new flag and fields, as "The promises" in CONTRIBUTING.md describes.
var All = []Setting{
	{Flag: "apps", Field: "Apps", Kind: Apps, Modes: []model.Mode{model.Fanout},
		Help: "register these apps `A,B` in every queue, and refuse any other"},
	{Flag: "max-messages", Field: "MaxMessages", Kind: Count, Modes: holding,
		Help: "refuse a put to a queue that holds so many messages, unsettled or dead; for state, so many entries"},
	{Flag: "max-bytes", Field: "MaxBytes", Kind: Size, Modes: holding,
		Help: "refuse a put that would take a queue's unsettled and dead messages, or its entries, beyond this size"},
	{Flag: "max-queues", Field: "MaxQueues", Kind: Count, Modes: model.Modes,
		Help: "refuse to make more queues than this"},
	{Flag: "max-domain-bytes", Field: "MaxDomainBytes", Kind: Size, Modes: holding,
		Help: "refuse puts while all its queues together hold this much"},
	{Flag: "max-message-size", Field: "MaxMessageSize", Kind: Size, Modes: model.Modes, Default: 16 << 20, Most: wire.MaxBodyBytes,
		Help: "the largest body, up to 64MiB"},
	{Flag: "ttl", Field: "TTL", Kind: Duration, Modes: holding,
		Help: "expire a message that is still unsettled at this age, or an entry of state"},
	// Its default depends on the TTL: see server/admin/dead_ttl.go.
	{Flag: "dead-ttl", Field: "DeadTTL", Kind: Duration, Modes: acked,
		Help: "expire a dead letter this long after it died (default 14d with --ttl, and otherwise never)"},
	{Flag: "retain", Field: "Retain", Kind: Duration, Modes: stored, ReplayDefault: int64(24 * time.Hour),
		Help: "keep settled messages, a stream's messages and the deletes of state up to this age"},
	{Flag: "retain-bytes", Field: "RetainBytes", Kind: Size, Modes: stored, ReplayDefault: 1 << 30,
		Help: "keep this much of those in each queue"},
	{Flag: "max-attempts", Field: "MaxAttempts", Kind: Count, Modes: acked, Default: 5, Most: 1_000_000,
		Help: "a message is dead after so many attempts; 0 is no limit"},
	{Flag: "retry-delay", Field: "RetryDelay", Kind: Duration, Modes: acked, Default: int64(5 * time.Second),
		Help: "the wait after a first release; it doubles with each attempt"},
	{Flag: "ack-timeout", Field: "AckTimeout", Kind: Duration, Modes: acked, Default: int64(30 * time.Minute),
		Help: "how long an application may keep a message"},
	{Flag: "spill", Field: "Spill", Kind: Switch, Modes: acked,
		Help: "when the top priority is full, go on to the next"},
	{Flag: "exclusive", Field: "Exclusive", Kind: Switch, Modes: acked,
		Help: "give each app one active consumer"},
	{Flag: "ordered", Field: "Ordered", Kind: Switch, Modes: acked,
		Help: "deliver the messages of each key one at a time, in order"},
	{Flag: "confirm", Field: "ConfirmAll", Kind: Confirm, Modes: stored,
		Help: "give a receipt when a `quorum|all` of the copies have synced the message (default quorum)"},
	{Flag: "dedup", Field: "Dedup", Kind: Duration, Modes: stored, Default: int64(2 * time.Minute),
		Help: "how long a message's ID is remembered"},
	{Flag: "idle-delete", Field: "IdleDelete", Kind: Duration, Modes: model.Modes, Default: int64(30 * time.Minute),
		Help: "delete a queue that is empty, unused and without apps for this long"},
}

// NewDomain has the default settings of a mode. They go into the log, so that a later version's defaults change nothing.
func NewDomain(name string, mode model.Mode) model.Domain {
	domain := model.Domain{Name: name, Mode: mode}
	for _, s := range All {
		switch {
		case (mode == model.Fanout || mode.Followed()) && s.ReplayDefault != 0:
			s.Set(&domain, s.ReplayDefault)
		case s.Default != 0 && s.AppliesTo(mode):
			s.Set(&domain, s.Default)
		}
	}
	return domain
}

// AppliesTo reports whether a mode takes the setting.
func (s Setting) AppliesTo(mode model.Mode) bool { return slices.Contains(s.Modes, mode) }

// IsNumber reports whether Get, Set and Format can be used.
func (s Setting) IsNumber() bool { return s.Kind <= Switch }

func (s Setting) in(structure any) reflect.Value {
	return reflect.ValueOf(structure).Elem().FieldByName(s.Field)
}

// Get reads the setting through a pointer to a struct that has its field. given is false if that field is a nil pointer.
func (s Setting) Get(structure any) (value int64, given bool) {
	switch field := reflect.Indirect(s.in(structure)); {
	case !field.IsValid():
		return 0, false
	case field.IsZero():
		return 0, true
	case field.CanInt():
		return field.Int(), true
	}
	return 1, true
}

// Set writes the setting through a pointer to a struct that has its field. A field that is a pointer gets a new value.
func (s Setting) Set(structure any, value int64) {
	field := s.in(structure)
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	if field.CanInt() {
		field.SetInt(value)
	} else {
		field.SetBool(value != 0)
	}
}

// Format writes a value as its flag would take it.
func (s Setting) Format(value int64) string {
	switch {
	case s.Kind == Duration:
		return model.FormatDuration(time.Duration(value))
	case s.Kind == Size && value > 0:
		return strings.NewReplacer(".0 ", "", " ", "").Replace(humanize.IBytes(uint64(value)))
	case s.Kind == Switch && value != 0:
		return "on"
	}
	return strconv.FormatInt(value, 10)
}

// Check refuses a value that is out of range.
func (s Setting) Check(value int64) error {
	most := int64(maxNumber)
	if s.Most != 0 {
		most = s.Most
	} else if s.Kind == Duration {
		most = int64(MaxDuration)
	}
	switch {
	case value >= 0 && value <= most:
		return nil
	case s.Kind == Size:
		return model.Errorf(model.CodeInvalid, "--%s is at most %s (%d bytes) and not negative, so it cannot be %d", s.Flag, humanize.IBytes(uint64(most)), most, value)
	}
	return model.Errorf(model.CodeInvalid, "--%s is from 0 to %s, not %s", s.Flag, s.Format(most), s.Format(value))
}
