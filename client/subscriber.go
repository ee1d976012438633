package client

import (
	"cmp"
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const defaultLagBytes = 32 << 20

// ListenOptions says which messages of a broadcast a Subscriber wants.
type ListenOptions struct {
	_ extensible

	// Topic is a pattern, and Filter an expression. A message must match both.
	Topic, Filter string
	// BufferBytes is about how far the subscriber may fall behind before it loses what waits, and gets a gap.
	// 0 means 32 MiB. The subscribers of one client share that memory.
	BufferBytes int
}

// Event is a message of a broadcast or, if Gap is not nil, a gap in it. It is read-only: subscribers share it.
type Event struct {
	_ extensible

	Message
	// Time is when the primary sent the message.
	Time time.Time
	Gap  *Gap
}

// Gap says that messages may be missing at this place in the stream. A cache is cleared at every gap.
type Gap struct {
	_ keyed

	Reason string `json:"reason"`
	// Live is false while the path to the primary is down. Another gap follows when it is up again.
	Live bool `json:"live"`
}

// String is a line for a log.
func (g Gap) String() string {
	if g.Live {
		return "gap: " + g.Reason + "; messages may be missing here"
	}
	return "gap: " + g.Reason + "; waiting for the primary"
}

// Subscriber follows a broadcast. All subscribers see its messages in one order, each at most once.
// Live and Close may be called from any goroutine while Messages runs.
type Subscriber struct {
	feed        *feed
	bufferBytes int64
	// account is nil but in a door. It holds the entries after at, and reading, which is that of the last step.
	account *budget.Account
	reading atomic.Pointer[budget.Block]
	// at is the place in the feed up to which it has taken. The feed moves one that is too far behind.
	at atomic.Pointer[place]
	// lossesSeen is the feed's count of losses at the last gap that the subscriber was given.
	lossesSeen atomic.Int64
	closed     atomic.Bool

	// run and runs are what is left of the last step, and belong to Messages.
	run  []Event
	runs [][]Event
}

// Listen subscribes to a broadcast queue, and makes it if it is new. It blocks until the queue's primary knows of
// the subscriber, or until ctx ends, which gives ErrUnreachable. The subscriber gets what is put from then on.
// A queue of another mode gives ErrWrongMode.
func (c *Client) Listen(ctx context.Context, queue string, options ListenOptions) (*Subscriber, error) {
	if options.BufferBytes < 0 {
		return nil, refusal(model.CodeInvalid, "BufferBytes may not be negative")
	}
	a, err := c.attach(ctx, queue, toGet)
	if err != nil {
		return nil, err
	}
	interest := wire.Interest{Topic: options.Topic, Filter: options.Filter}

	a.mu.Lock()
	defer a.mu.Unlock()
	err = a.checkRoomFor(interest)
	if a.queue.Domain.Mode != model.Broadcast {
		err = newFailure(a.name+" stores its messages, so it needs a consumer: only a broadcast queue can be listened to", ErrRefused, ErrWrongMode)
	}
	if err != nil {
		a.leave()
		return nil, err
	}
	f := a.feedFor(interest)
	s := &Subscriber{feed: f, bufferBytes: int64(cmp.Or(options.BufferBytes, defaultLagBytes)), account: doorway.AccountOf(ctx)}
	seq := f.add(s)
	a.reportSoon()
	if confirmed := a.await(ctx, seq); confirmed && f.failure() == nil {
		f.start(s)
		return s, nil
	}
	if err = f.failure(); err == nil {
		err = a.notReached(ctx)
	}
	s.close()
	return nil, err
}

// Messages yields each message and gap, and blocks while there is none. Failures of the broker come as gaps,
// so an error is final: that of ctx, or a refusal. It ends without one at Close.
// Both take effect after the batch that is being yielded.
// One loop may run at a time; a later one goes on where the last left off.
func (s *Subscriber) Messages(ctx context.Context) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		defer context.AfterFunc(ctx, s.feed.wake)()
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

// step waits for the feed's next entry. It keeps no place but at, so a subscriber that stalls pins nothing after it.
func (s *Subscriber) step(ctx context.Context) (more bool, err error) {
	s.finishReading()
	for s.runs = nil; !s.closed.Load(); {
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
			if next.run[0].Gap != nil {
				s.lossesSeen.Store(next.after.losses)
			}
			return true, nil
		}
	}
	return false, nil
}

// beginReading keeps a step's block until the next step, or Close. A Close that came since the step was taken has missed it.
func (s *Subscriber) beginReading(block *budget.Block) {
	if s.account != nil {
		s.reading.Store(block)
		if s.closed.Load() {
			s.finishReading()
		}
	}
}

func (s *Subscriber) finishReading() {
	if s.account != nil {
		s.account.Drop(s.reading.Swap(nil))
	}
}

// Live reports whether the subscriber is up to date with every loss: the path to the primary is up,
// and Messages has yielded the gap for any message that is missing. A cache is bypassed while it is false.
func (s *Subscriber) Live() bool {
	at := s.at.Load()
	return s.feed.live.Load() && !at.skipped && s.lossesSeen.Load() == s.feed.losses.Load() && !s.closed.Load()
}

// Close ends the subscription. It does not block.
func (s *Subscriber) Close() error {
	a := s.feed.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	s.close()
	return nil
}

func (s *Subscriber) close() {
	if !s.closed.Swap(true) {
		s.feed.remove(s)
		s.finishReading()
		s.feed.attachment.leave()
	}
}

// receive fills e from a message of a broadcast, and returns the bytes that it keeps alive beside the encoded ones.
// A body that cannot be undone is a message lost, and so a gap.
func (e *Event) receive(encoded []byte, sent time.Time, c *Client) (inflated int) {
	if err := e.decode(encoded, storedAt{}); err != nil {
		*e = Event{Gap: &Gap{Reason: err.Error(), Live: true}}
		return 0
	}
	e.Time = sent
	if e.route != nil {
		e.route.client = c
	}
	return max(len(e.Body)-len(encoded), 0)
}
