package driver

import (
	"cmp"
	"context"
	"iter"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const defaultLagBytes = 32 << 20

// ListenOptions says which messages of a broadcast a Subscriber wants. The first three are those of client.ListenOptions.
type ListenOptions struct {
	Topic, Filter string
	BufferBytes   int
	// Account, if set, is charged for all that the subscriber has yet to read. When the account is behind, that gives way to a gap.
	Account *budget.Account
}

// Subscriber follows a broadcast, and gets each event as an E.
type Subscriber[E any] struct {
	feed        *feed[E]
	bufferBytes int64
	// account holds the memory of the entries that follow at, and reading, which is that of the entry being read.
	account *budget.Account
	reading atomic.Pointer[budget.Block]
	// at is the place in the feed up to which the subscriber has taken entries. The feed moves one that is too far behind.
	at atomic.Pointer[place[E]]
	// lossesSeen is the feed's count of losses at the last gap that the subscriber was given.
	lossesSeen atomic.Int64
	closed     atomic.Bool

	// run and runs are what is left of the entry being read, and belong to Messages.
	run  []E
	runs [][]E
}

// Listen subscribes to a broadcast queue, and makes it if it is new. It blocks until the queue's primary knows of
// the subscriber, or until ctx ends. The subscriber gets what is put from then on.
func (c *Conn) Listen(ctx context.Context, queue string, options ListenOptions) (*Subscriber[Event], error) {
	return ListenAs(ctx, c, queue, options, assign[Event])
}

// ListenAs is Listen for a caller with a type of its own for events. fill makes one of an Event, once for all subscribers.
// All subscribers of a connection must use the same type.
func ListenAs[E any](ctx context.Context, c *Conn, queue string, options ListenOptions, fill func(*E, Event)) (*Subscriber[E], error) {
	if options.BufferBytes < 0 {
		return nil, leaf.Refusal(model.CodeInvalid, "BufferBytes may not be negative")
	}
	interest := wire.Interest{Topic: options.Topic, Filter: options.Filter}
	return attach(ctx, c, queue, "", toGet, func(a *attachment) (*Subscriber[E], error) {
		if err := cmp.Or(a.checkBroadcast(), a.core.CheckRoom(interest)); err != nil {
			return nil, err
		}
		f := feedFor(a, interest, fill)
		s := &Subscriber[E]{feed: f, bufferBytes: int64(cmp.Or(options.BufferBytes, defaultLagBytes)), account: options.Account}
		confirmed := a.await(ctx, f.add(s))
		if !confirmed || f.core.Err() != nil {
			f.remove(s)
			return nil, cmp.Or(f.core.Err(), a.notReached(ctx))
		}
		// This passes over what came during the wait, which includes the gap that says that a new feed is live.
		f.start(s)
		a.closers[s] = struct{}{}
		return s, nil
	})
}

func (a *attachment) checkBroadcast() error {
	if a.core.Queue().Domain.Mode == model.Broadcast {
		return nil
	}
	return leaf.NewError(a.name+" stores its messages, so it needs a consumer: only a broadcast queue can be listened to", leaf.ErrRefused, leaf.ErrWrongMode)
}

// Messages yields each message and gap, and blocks while there is none. An error is final, and the loop ends without one at Close.
// Only one loop may run at a time, and a later one goes on where the last left off.
func (s *Subscriber[E]) Messages(ctx context.Context) iter.Seq2[*E, error] {
	return func(yield func(*E, error) bool) {
		defer context.AfterFunc(ctx, s.feed.wakeAll)()
		for {
			run := s.run
			s.run = nil
			for i := range run {
				if !yield(&run[i], nil) {
					s.run = run[i+1:]
					return
				}
			}
			if len(s.runs) > 0 {
				s.run, s.runs = s.runs[0], s.runs[1:]
				continue
			}
			if more, err := s.step(ctx); !more {
				if err != nil {
					yield(nil, err)
				}
				return
			}
		}
	}
}

// step waits for the feed's next entry. It keeps no place but at, so a subscriber that stalls and is moved on keeps nothing alive.
func (s *Subscriber[E]) step(ctx context.Context) (more bool, err error) {
	s.finishReading()
	s.runs = nil
	for !s.closed.Load() {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		at := s.at.Load()
		next := at.next.Load()
		if next == nil {
			if err := s.feed.await(ctx, s, at); err != nil {
				return false, err
			}
		} else if s.at.CompareAndSwap(at, next.after) {
			s.run, s.runs = next.run, next.moreRuns
			s.beginReading(next.memory)
			if next.isGap {
				s.lossesSeen.Store(next.after.losses)
			}
			return true, nil
		}
	}
	return false, nil
}

// beginReading keeps an entry's memory until the next step, or Close. A Close that came during this step has missed it.
func (s *Subscriber[E]) beginReading(block *budget.Block) {
	if s.account != nil {
		s.reading.Store(block)
		if s.closed.Load() {
			s.finishReading()
		}
	}
}

func (s *Subscriber[E]) finishReading() {
	if s.account != nil {
		s.account.Drop(s.reading.Swap(nil))
	}
}

// moveTo takes the subscriber past all that waits for it, and gives that memory back.
func (s *Subscriber[E]) moveTo(to *place[E]) {
	from := s.at.Swap(to)
	if s.account == nil || from == nil {
		return
	}
	for passed := from.next.Load(); passed != nil; passed = passed.after.next.Load() {
		s.account.Drop(passed.memory)
	}
}

// Live reports whether the path to the primary is up, and Messages has yielded the gap for any message that is missing.
func (s *Subscriber[E]) Live() bool {
	at := s.at.Load()
	return s.feed.live.Load() && !at.skipped && s.lossesSeen.Load() == s.feed.losses.Load() && !s.closed.Load()
}

// Close ends the subscription. It does not block.
func (s *Subscriber[E]) Close() error { return s.feed.owner.attachment.closeUser(s, 0) }

func (s *Subscriber[E]) beginClosing() awaitClose {
	if !s.closed.Swap(true) {
		s.feed.remove(s)
		s.feed.owner.attachment.remove(s)
	}
	return func(context.Context) error { return nil }
}
