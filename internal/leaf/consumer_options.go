package leaf

import (
	"cmp"
	"math"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	defaultWindow      = 1000
	defaultWindowBytes = 32 << 20
)

// ConsumerOptions says which messages a Consumer wants, and how many at a time. The fields down to Dead are those of
// client.ConsumerOptions, which describes them.
type ConsumerOptions struct {
	App, AppFilter      string
	Topic, Filter       string
	Priority            int
	Window, WindowBytes int
	Limit               int
	Dead                bool

	// Polled makes the consumer ask only for what [Consumer.Ask] says. Between polls it counts as full, and so keeps its priority
	// without holding what nobody asked for. The ack timeout does not apply to it.
	Polled bool
	// Forwards is for a door whose user is the application. Take only passes a message on, and the application takes it at its first Extend.
	// Such a consumer has no Limit.
	Forwards bool
	// Paused makes a new consumer begin with a pause.
	Paused bool
	// Keeps, if set, is asked about a message whose ack timeout has run out. If it says so the message stays with the consumer,
	// which may still be found to hang.
	Keeps func(offset uint64) bool
}

// Complete fills in the defaults, and refuses what is out of range.
func (o *ConsumerOptions) Complete() error {
	if o.App != "" {
		if err := model.CheckName("app", o.App); err != nil {
			return FromModel(err)
		}
	}
	o.Window = cmp.Or(o.Window, defaultWindow)
	o.WindowBytes = cmp.Or(o.WindowBytes, defaultWindowBytes)
	switch {
	case o.Window < 0 || o.Window > wire.MaxWindow:
		return Refusal(model.CodeInvalid, "a window of %d messages is out of range: choose from 1 to %d", o.Window, wire.MaxWindow)
	case o.WindowBytes < 0 || o.WindowBytes > wire.MaxWindowBytes:
		return Refusal(model.CodeInvalid, "a window of %d bytes is out of range: choose from 1 byte to 1 GiB", o.WindowBytes)
	case o.Priority < math.MinInt32 || o.Priority > math.MaxInt32:
		return Refusal(model.CodeInvalid, "priority %d is out of range: choose from %d to %d", o.Priority, math.MinInt32, math.MaxInt32)
	case o.Limit < 0:
		return Refusal(model.CodeInvalid, "a limit of %d messages is out of range: it may not be negative", o.Limit)
	}
	return nil
}

// Options is what the consumer wants now. A topic or a filter that the primary refuses goes back to what it was.
func (s *Consumer) Options() ConsumerOptions { return s.options }

// SetOptions changes what the consumer wants. If that changes its interest, what it has prefetched goes back at no cost,
// and what the application has taken stays its own to settle.
func (s *Consumer) SetOptions(options ConsumerOptions) error {
	if err := cmp.Or(s.Err(), options.Complete()); err != nil {
		return err
	}
	if err := s.attachment.CheckRoom(s.interestOf(&options, 0)); err != nil {
		return err
	}
	s.options = options
	s.followInterest()
	s.reportDemand()
	return nil
}

// SetPaused begins or ends a pause, in which the consumer counts as absent and has nothing prefetched. Announce must follow.
func (s *Consumer) SetPaused(paused bool) error {
	if err := s.Err(); err != nil {
		return err
	}
	s.paused = paused
	if paused {
		s.returnPrefetched()
	}
	return nil
}

// interestOf is how the consumer would describe itself to the primary, if it had those options.
func (s *Consumer) interestOf(o *ConsumerOptions, generation uint64) wire.Interest {
	interest := wire.Interest{App: o.App, AppFilter: o.AppFilter, Topic: o.Topic, Filter: o.Filter, Priority: int32(o.Priority),
		Dead: o.Dead, Generation: generation}
	if s.attachment.queue.Domain.Exclusive && !o.Dead {
		interest.ConsumerID = s.id
	}
	return interest
}

// followInterest moves to a new group if the options, or the domain's settings, ask for that.
func (s *Consumer) followInterest() {
	if had := s.current().interest; s.Err() == nil && had != s.interestOf(&s.options, had.Generation) {
		s.regroup(had.Generation)
	}
}

// regroup begins a new group, since a group's interest never changes.
func (s *Consumer) regroup(generation uint64) {
	if len(s.groups) > 0 {
		s.returnPrefetched()
		s.current().touch()
	}
	g := &consumerGroup{consumer: s, interest: s.interestOf(&s.options, generation), addedSeq: s.reporter.nextSeq()}
	g.id = s.reporter.add(g)
	s.groups = append(s.groups, g)
}

// Admission is a report that describes a consumer. Once it is confirmed, its methods tell what the primary made of it.
type Admission struct {
	Seq   uint64
	group *consumerGroup
}

// Announce has the consumer reported as it is now.
func (s *Consumer) Announce() Admission {
	g := s.current()
	seq := g.touch()
	s.reporter.expect(seq)
	return Admission{seq, g}
}

// Refusal is why the primary refused a new topic or filter, or nil. The consumer goes on with those that it had.
func (a Admission) Refusal() error { return a.group.refusal }

// Superseded reports whether the consumer has had to move to another group since, as it does after a seek.
func (a Admission) Superseded() bool { return a.group.void }
