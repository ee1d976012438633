package leaf

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// ConsumerHandler hears what happens to a Consumer.
type ConsumerHandler interface {
	// Arrived says that messages have been prefetched.
	Arrived(*Slab)
	// Drained says that none of a slab's messages is prefetched any more. Only a consumer that is polled or forwards says it.
	Drained(*Slab)
	// Wake says that those who wait for a message should look again, although none has arrived.
	Wake()
	// TakenAway says that a holding has ended without the application's verdict. The cause is an ErrNotHeld.
	TakenAway(h *Holding, cause error)
}

// Consumer receives messages of a queue that stores them, up to its window, and gives them to an application to settle.
type Consumer struct {
	attachment *Attachment
	reporter   *reporter
	handler    ConsumerHandler
	id         wire.ConsumerID
	options    ConsumerOptions
	// accepted is the last interest that the primary admitted, or nil.
	accepted *wire.Interest
	// groups ends with the current one. Those before it wait for what they hold to be settled.
	groups []*consumerGroup

	paused, closed bool
	failure        error
	// taken counts the messages that the application has been given.
	taken int

	holdings holdings
	trial    trial
	acks     ackWatch
	polls    polls
}

// NewConsumer adds a consumer. The primary hears of it at Announce, or with the next report.
// The ID decides which consumer of an exclusive domain is the active one.
func (a *Attachment) NewConsumer(options ConsumerOptions, id wire.ConsumerID, handler ConsumerHandler) (*Consumer, error) {
	if err := options.Complete(); err != nil {
		return nil, err
	}
	if mode := a.queue.Domain.Mode; !mode.Acked() {
		return nil, NewError(a.name+" is a "+string(mode)+" queue, and has no apps, priorities or acks: listen to it", ErrRefused, ErrWrongMode)
	}
	s := &Consumer{attachment: a, reporter: &a.reporter, handler: handler, id: id, options: options, paused: options.Paused, acks: ackWatch{askedAt: a.host.Now()}}
	if err := a.CheckRoom(s.interestOf(&options, 0)); err != nil {
		return nil, err
	}
	s.regroup(0)
	a.consumers = append(a.consumers, s)
	return s, nil
}

// Err is ErrClosed from Close on, and before that the Failure.
func (s *Consumer) Err() error {
	if s.closed {
		return ErrClosed
	}
	return s.failure
}

// Failure is the refusal that has ended the consumer or its attachment, or nil.
func (s *Consumer) Failure() error { return s.failure }

// Attached reports whether the attachment still speaks for the consumer to the primary.
// An earlier group may have verdicts on their way after the current one has been refused.
func (s *Consumer) Attached() bool {
	return slices.ContainsFunc(s.groups, func(g *consumerGroup) bool { return s.reporter.groups[g.id] != nil })
}

// AtLimit reports whether the application has taken all the messages that the options allow.
func (s *Consumer) AtLimit() bool { return s.options.Limit > 0 && s.taken >= s.options.Limit }

// Held counts the messages that are prefetched, or taken and not yet settled.
func (s *Consumer) Held() int { return s.holdings.messages }

// Prefetched counts the messages that are held and not yet taken.
func (s *Consumer) Prefetched() int { return s.holdings.prefetched }

// Available counts the messages that the application could take in a row. To ask shows that it does not hang.
func (s *Consumer) Available() int {
	s.endHang()
	if s.holdings.suspects > 0 {
		return s.beforeTrial()
	}
	return s.holdings.prefetched
}

// Take gives the application the next message, and starts its ack timeout. It returns nil if there is none that it may have now.
func (s *Consumer) Take() *Holding {
	if !s.options.Forwards {
		s.endHang()
	}
	h := s.next()
	if h == nil {
		return nil
	}
	h.leavePrefetch()
	h.state = taken
	s.taken++
	switch {
	case s.options.Polled:
		s.polls.asked--
	case s.options.Forwards:
		h.state = forwarded
		h.takenAt = s.attachment.host.Now()
		s.watchAck(h, h.takenAt)
	default:
		h.takenAt = s.attachment.host.Now()
		s.acks.askedAt = h.takenAt
		s.watchAck(h, h.takenAt)
	}
	if s.taken == s.options.Limit {
		s.handler.Wake()
	}
	return h
}

// Unconfirmed reports whether an ack, a release or a reject has yet to be committed.
func (s *Consumer) Unconfirmed() bool {
	return slices.ContainsFunc(s.groups, func(g *consumerGroup) bool { return g.verdicts.unconfirmed() })
}

// Close gives back all that is not settled, and returns the report that says so. Verdicts are still repeated until Detach.
func (s *Consumer) Close() (seq uint64) {
	seq = s.reporter.nextSeq()
	s.closed = true
	s.dropHoldings()
	s.touchGroups()
	s.reporter.sendNow()
	return seq
}

// Crash says that the application has vanished, so that what it was given costs an attempt. Close must follow.
func (s *Consumer) Crash() {
	for _, g := range s.groups {
		for h := range g.held {
			if h.state != prefetched {
				h.say(Verdict{Kind: wire.Crash})
			}
		}
	}
}

// Detach removes a closed consumer from its attachment, whatever is still unconfirmed.
func (s *Consumer) Detach() {
	for _, g := range s.groups {
		s.reporter.abandon(g.id)
	}
	a := s.attachment
	a.consumers = slices.DeleteFunc(a.consumers, func(other *Consumer) bool { return other == s })
}

func (s *Consumer) current() *consumerGroup { return s.groups[len(s.groups)-1] }

func (s *Consumer) touchGroups() {
	for _, g := range s.groups {
		g.touch()
	}
}

// reportDemand tells the primary at once how much room the consumer has, along with all else that is to be reported.
func (s *Consumer) reportDemand() {
	s.current().touch()
	s.reporter.sendNow()
}

func (s *Consumer) fail(reason error) {
	s.failure = reason
	s.dropHoldings()
}

// dropHoldings ends every holding without a verdict.
func (s *Consumer) dropHoldings() {
	for _, g := range s.groups {
		g.dropHoldings()
	}
	s.holdings.unread = nil
	s.acks.checkAt = 0
	s.handler.Wake()
}

// returnPrefetched gives back what the application has not taken, and leaves the report to its caller.
// Only the current group has such messages.
func (s *Consumer) returnPrefetched() {
	for h := s.holdings.first(); h != nil; h = s.holdings.first() {
		h.drop(lost)
		h.say(Verdict{Kind: wire.Return})
	}
}

// surplusLife is how long messages that came too late for one poll are kept for the next. To give them back at once
// would let others that are still on their way overtake them.
const surplusLife = 500 * time.Millisecond

// polls is the state of a polled consumer.
type polls struct {
	// asked is the number of messages that the running polls still have room for.
	asked int
	// surplusUntil is when what is prefetched goes back, unless a poll is running.
	surplusUntil time.Duration
}

// Ask changes the number of messages that a polled consumer wants, and returns the report that says so. Each Take lowers it by one.
func (s *Consumer) Ask(more int) (seq uint64) {
	s.polls.asked += more
	if s.holdings.prefetched > 0 {
		s.keepSurplus()
		s.handler.Wake()
	}
	if more != 0 && s.Err() == nil {
		seq = s.current().touch()
		s.reporter.sendNow()
	}
	return seq
}

func (s *Consumer) keepSurplus() {
	a := s.attachment
	s.polls.surplusUntil = a.alarm.set(a.host.Now() + surplusLife)
}

func (s *Consumer) returnSurplus() {
	if s.polls.asked == 0 && s.holdings.prefetched > 0 && s.Err() == nil {
		s.returnPrefetched()
		s.reportDemand()
	}
}
