package client

import (
	"cmp"
	"context"
	"iter"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	defaultWindow      = 1000
	defaultWindowBytes = 32 << 20
)

// ConsumerOptions says which messages a Consumer wants, and how many at a time.
type ConsumerOptions struct {
	_ extensible

	// App is required for a fan-out queue, where each app gets every message once. It is registered when first named,
	// starts at the oldest message that is kept, and from then on has its messages held for it.
	App string
	// AppFilter is set when the app is registered: what does not match it is not held for the app.
	// A later consumer gives the same one, or none.
	AppFilter string
	// Topic is a pattern, and Filter an expression. A message must match both. They discard nothing:
	// a message that no consumer matches waits.
	Topic, Filter string
	// Priority decides among the consumers that match: the highest gets everything, and equals share evenly.
	Priority int
	// Window and WindowBytes bound what the consumer holds, prefetched or taken and not yet settled.
	// 0 means 1,000 messages and 32 MiB; the limits are 1,048,576 and 1 GiB. One message may exceed the bytes.
	Window, WindowBytes int
	// Limit, unless 0, is the number of messages after which Messages and Run end. No more are fetched.
	Limit int
	// Dead takes the app's dead letters in place of its messages. An ack ends one; after any other verdict it stays dead.
	Dead bool

	// polled is the consumer of a poller.
	polled bool
}

// Consumer takes the messages of a priority or fan-out queue, and settles them. It prefetches up to its window from the moment
// that it is opened, so close or pause one that is not read. Any number of goroutines may take from one.
type Consumer struct {
	attachment *attachment
	opened     time.Time
	consumerID wire.ConsumerID

	// The attachment's mutex guards the rest.
	options ConsumerOptions
	// accepted is the last interest that the primary admitted, or nil.
	accepted *wire.Interest
	paused   bool
	// groups ends with the current one. Those before it wait for what they hold to be settled.
	groups  []*consumerGroup
	arrived sync.Cond
	err     error
	// closed is set when a close begins.
	closed   awaitClose
	holdings holdings
	// taken counts the messages that the application has been given.
	taken int
	// askedAt is when the application last took one, from when the consumer was opened. waiting counts those who wait for one.
	askedAt time.Duration
	waiting int
	// hung is set from an ack timeout in which the application asked for nothing, until it asks again. It then has no room.
	hung     bool
	trial    trial
	polling  polling
	ackTimer *time.Timer
}

// Consumer attaches to a queue, and makes it if it is new. It blocks until the queue's primary knows of the consumer,
// or until ctx ends, which gives ErrUnreachable. A broadcast queue gives ErrWrongMode.
func (c *Client) Consumer(ctx context.Context, queue string, options ConsumerOptions) (*Consumer, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	a, err := c.attach(ctx, queue, toGet)
	if err != nil {
		return nil, err
	}
	s := &Consumer{attachment: a, options: options, opened: time.Now()}
	s.consumerID = wire.ConsumerID{Opened: doorway.SeniorityOf(ctx, s.opened).UnixNano(), Random: rand.Uint64()}
	s.arrived.L = &a.mu

	a.mu.Lock()
	defer a.mu.Unlock()
	err = a.checkRoomFor(s.interest(0))
	if a.queue.Domain.Mode == model.Broadcast {
		err = newFailure(a.name+" is a broadcast queue, and has no apps, priorities or acks: listen to it", ErrRefused, ErrWrongMode)
	}
	if err != nil {
		a.leave()
		return nil, err
	}
	s.regroup(0)
	if err = s.awaitAdmission(ctx); err == nil {
		return s, nil
	}
	if !s.closing() {
		s.stop(closedAlready)
		s.abandonGroups()
		a.leave()
	}
	return nil, err
}

func (o *ConsumerOptions) complete() error {
	if o.App != "" {
		if err := model.CheckName("app", o.App); err != nil {
			return publicError(err)
		}
	}
	o.Window, o.WindowBytes = cmp.Or(o.Window, defaultWindow), cmp.Or(o.WindowBytes, defaultWindowBytes)
	switch {
	case o.Window < 0 || o.Window > wire.MaxWindow:
		return refusal(model.CodeInvalid, "a window of %d messages is out of range: choose from 1 to %d", o.Window, wire.MaxWindow)
	case o.WindowBytes < 0 || o.WindowBytes > wire.MaxWindowBytes:
		return refusal(model.CodeInvalid, "a window of %d bytes is out of range: choose from 1 byte to 1 GiB", o.WindowBytes)
	case o.Priority < math.MinInt32 || o.Priority > math.MaxInt32:
		return refusal(model.CodeInvalid, "priority %d is out of range: choose from %d to %d", o.Priority, math.MinInt32, math.MaxInt32)
	case o.Limit < 0:
		return refusal(model.CodeInvalid, "a limit of %d messages is out of range: it may not be negative", o.Limit)
	}
	return nil
}

// Messages yields each delivery, and blocks while there is none. Failures of the broker are hidden, so an error is
// final: that of ctx, or a refusal. It ends without one at Close and at the Limit. Leaving the loop settles nothing,
// and another loop goes on from there. Loops that run at the same time share the messages.
func (s *Consumer) Messages(ctx context.Context) iter.Seq2[*Delivery, error] {
	return s.messages(ctx, nil)
}

func (s *Consumer) messages(ctx context.Context, w *worker) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		defer context.AfterFunc(ctx, s.wake)()
		for {
			d, err := s.take(ctx, w)
			if err != nil {
				yield(nil, err)
			}
			if d == nil {
				return
			}
			if err := d.decode(d.encoded, storedAt{s.attachment.name, d.Offset, d.Time}); err != nil && s.discard(d, err) {
				continue
			}
			if !yield(d, nil) {
				return
			}
		}
	}
}

// wake has all who wait for a delivery look again.
func (s *Consumer) wake() {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	s.arrived.Broadcast()
}

func (s *Consumer) take(ctx context.Context, w *worker) (*Delivery, error) {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	for s.endHang(); ; s.waiting-- {
		switch {
		case s.closing() || s.options.Limit > 0 && s.taken >= s.options.Limit:
			return nil, nil
		case s.err != nil:
			return nil, s.err
		case ctx.Err() != nil:
			// This loop may have been the one that was woken for a delivery.
			s.arrived.Signal()
			return nil, ctx.Err()
		}
		if d := s.next(); d != nil {
			s.askedAt = time.Since(s.opened)
			d.state, d.takenAt, d.worker = taken, s.askedAt, w.ready(ctx)
			s.holdings.prefetched--
			if s.ackTimer == nil {
				s.watchAcks(0)
			}
			s.taken++
			if s.taken == s.options.Limit {
				s.arrived.Broadcast()
			}
			return d, nil
		}
		s.waiting++
		s.arrived.Wait()
	}
}

// discard rejects a message that cannot be read, as if the application had never been given it.
// One that is dead already is handed over without its body, or nobody could ever take it.
func (s *Consumer) discard(d *Delivery, why error) bool {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	if s.options.Dead {
		return false
	}
	s.taken--
	d.end(verdict{kind: wire.Reject, reason: why.Error()})
	return true
}

// Prefetched counts the messages that Messages would yield without waiting for a delivery, or for others to be settled.
func (s *Consumer) Prefetched() int {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	s.endHang()
	if s.holdings.suspects > 0 {
		return s.beforeTrial()
	}
	return s.holdings.prefetched
}

// Live reports whether the path to the queue's primary is up.
func (s *Consumer) Live() bool {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	return s.attachment.live && s.err == nil && !s.closing()
}
