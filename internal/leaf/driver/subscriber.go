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

// broadcastSubscriber follows a broadcast, and gets each event as an E.
type broadcastSubscriber[E any] struct {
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

	// run[taken:] and runs are what is left of the entry being read, and belong to Messages.
	run   []E
	taken int
	runs  [][]E
}

// listenToBroadcast waits until the primary knows of the subscriber. It releases the attachment's mutex meanwhile.
func listenToBroadcast[E any](ctx context.Context, a *attachment, options ListenOptions, fill func(*E, *Event)) (*broadcastSubscriber[E], error) {
	interest, err := a.interestInBroadcast(&options)
	if err != nil {
		return nil, err
	}
	f := feedFor(a, interest, fill)
	s := &broadcastSubscriber[E]{feed: f, bufferBytes: int64(options.BufferBytes), account: options.Account}
	confirmed := a.await(ctx, f.add(s))
	if !confirmed || f.core.Err() != nil {
		f.remove(s)
		return nil, cmp.Or(f.core.Err(), a.notReached(ctx))
	}
	// This passes over what came during the wait, which includes the gap that says that a new feed is live.
	f.start(s)
	a.closers[s] = struct{}{}
	return s, nil
}

// interestInBroadcast refuses options that a broadcast cannot have, or has no room for.
func (a *attachment) interestInBroadcast(options *ListenOptions) (wire.Interest, error) {
	if options.From != (From{}) || options.Coherent || options.Snapshot || options.OnLive != nil {
		return wire.Interest{}, leaf.NewError(a.name+" is a broadcast queue, which stores nothing, so a subscriber can neither choose its place "+
			"nor be coherent: use a stream or a state queue", leaf.ErrRefused, leaf.ErrWrongMode)
	}
	interest := wire.Interest{Topic: options.Topic, Filter: options.Filter}
	return interest, a.core.CheckRoom(interest)
}

// Messages yields each message and gap, and blocks while there is none. An error is final, and the loop ends without one at Close.
// Only one loop may run at a time, and a later one goes on where the last left off.
func (s *broadcastSubscriber[E]) Messages(ctx context.Context) iter.Seq2[*E, error] {
	return func(yield func(*E, error) bool) {
		defer context.AfterFunc(ctx, s.feed.wakeAll)()
		for {
			run := s.run
			for i := s.taken; i < len(run); i++ {
				// The loop's body may panic, and a later loop must still get the rest.
				s.taken = i + 1
				if !yield(&run[i], nil) {
					return
				}
			}
			s.run, s.taken = nil, 0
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
func (s *broadcastSubscriber[E]) step(ctx context.Context) (more bool, err error) {
	s.finishReading()
	s.runs = nil
	for !s.closed.Load() {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		at := s.at.Load()
		next := at.next.Load()
		if next == nil {
			if err := s.feed.await(func() bool { return at.next.Load() != nil || s.closed.Load() || ctx.Err() != nil }); err != nil {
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
func (s *broadcastSubscriber[E]) beginReading(block *budget.Block) {
	if s.account != nil {
		s.reading.Store(block)
		if s.closed.Load() {
			s.finishReading()
		}
	}
}

func (s *broadcastSubscriber[E]) finishReading() {
	if s.account != nil {
		s.account.Drop(s.reading.Swap(nil))
	}
}

// moveTo takes the subscriber past all that waits for it, and gives that memory back.
func (s *broadcastSubscriber[E]) moveTo(to *place[E]) {
	from := s.at.Swap(to)
	if s.account == nil || from == nil {
		return
	}
	for passed := from.next.Load(); passed != nil; passed = passed.after.next.Load() {
		s.account.Drop(passed.memory)
	}
}

// Live reports whether the path to the primary is up, and Messages has yielded the gap for any message that is missing.
func (s *broadcastSubscriber[E]) Live() bool {
	at := s.at.Load()
	return s.feed.live.Load() && !at.skipped && s.lossesSeen.Load() == s.feed.losses.Load() && !s.closed.Load()
}

func (s *broadcastSubscriber[E]) Mode() model.Mode { return model.Broadcast }

// Cursor is empty, since a broadcast has no places.
func (s *broadcastSubscriber[E]) Cursor() string { return "" }

// Close ends the subscription. It does not block.
func (s *broadcastSubscriber[E]) Close() error { return s.feed.owner.attachment.closeUser(s, 0) }

func (s *broadcastSubscriber[E]) beginClosing() awaitClose {
	if !s.closed.Swap(true) {
		s.feed.remove(s)
		s.feed.owner.attachment.remove(s)
	}
	return func(context.Context) error { return nil }
}
