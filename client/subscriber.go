package client

import (
	"context"
	"iter"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// ListenOptions says which messages of a broadcast, a stream or a state queue a Subscriber wants.
type ListenOptions struct {
	_ extensible

	// Topic is a pattern, and Filter an expression. A message must match both. For a state queue, Filter may use only $topic and $key.
	Topic, Filter string
	// BufferBytes is about how much may wait for the subscriber in this process. Beyond it a subscriber of a broadcast loses what waits,
	// and gets a gap. Any other loses nothing, and is sent it again. 0 means 32 MiB. The subscribers of one client share that memory.
	BufferBytes int

	// The rest is for a stream or a state queue.

	// From is where to start, such as After a cursor. Without it a stream starts now, and a state queue with all its entries.
	From Position
	// Coherent makes [Producer.WaitApplied] wait for this subscriber while it is live. A message counts as applied
	// when the body of the loop over Messages has returned for it.
	Coherent bool
	// Snapshot ends Messages once the subscriber has caught up. Without From, a stream then starts with its oldest message.
	Snapshot bool
	// OnLive, if set, is told each change of [Subscriber.Live], beginning with the first true. Messages calls it between events.
	OnLive func(live bool)
}

// Event is a message or, if Gap is not nil, a gap. It is read-only: subscribers share it.
type Event struct {
	_ extensible

	Message
	// Time is when the primary stored the message or, in a broadcast, sent it.
	Time time.Time
	Gap  *Gap
	// Offset is the message's number in a stream or a state queue.
	Offset uint64

	cursor driver.EventCursor
}

func (e *Event) fill(from *driver.Event) {
	e.Message.fill(&from.Message)
	e.Time, e.Offset, e.cursor = from.Time, from.Offset, from.Cursor
	if from.Gap != nil {
		e.Gap = &Gap{Reason: from.Gap.Reason, Live: from.Gap.Live}
	}
}

// Cursor means "after this message, in this very queue". Save it, and give it to [After] to go on from there.
// It is empty for a gap, and in a broadcast.
func (e *Event) Cursor() string { return e.cursor.After(e.Offset) }

// Gap says that messages may be missing at this place. A cache is cleared at every gap.
// In a state queue, forget every entry: all that exist follow.
type Gap struct {
	_ keyed

	Reason string `json:"reason"`
	// Live is false while the path to the primary of a broadcast is down. Another gap follows when it is up again.
	Live bool `json:"live"`
}

// String is a line for a log.
func (g Gap) String() string {
	if g.Live {
		return "gap: " + g.Reason + "; messages may be missing here"
	}
	return "gap: " + g.Reason + "; waiting for the primary"
}

// Subscriber follows a broadcast, a stream or a state queue. All subscribers see its messages in one order.
//
// Those of a broadcast get each message at most once, and a gap for every failure. The others keep their own place, and resume
// by themselves at any server with no gap and no repeat. They get a gap only if the queue has discarded that place.
//
// Live, Cursor and Close may be called from any goroutine while Messages runs.
type Subscriber struct {
	_     extensible
	inner driver.Subscriber[Event]
}

// Listen subscribes to a queue, and makes it if it is new. It blocks until the subscriber has its place, or until ctx ends,
// which gives ErrUnreachable. It misses nothing that is put from then on. A priority or fan-out queue gives ErrWrongMode.
func (c *Client) Listen(ctx context.Context, queue string, options ListenOptions) (*Subscriber, error) {
	return c.listen(ctx, queue, options.forDriver())
}

func (o *ListenOptions) forDriver() driver.ListenOptions {
	return driver.ListenOptions{Topic: o.Topic, Filter: o.Filter, BufferBytes: o.BufferBytes,
		From: o.From.forSubscriber(), Coherent: o.Coherent, Snapshot: o.Snapshot, OnLive: o.OnLive}
}

func (c *Client) listen(ctx context.Context, queue string, wanted driver.ListenOptions) (*Subscriber, error) {
	inner, err := driver.ListenAs(ctx, c.conn, queue, wanted, (*Event).fill)
	if err != nil {
		return nil, err
	}
	return &Subscriber{inner: inner}, nil
}

// Messages yields each message and gap, and blocks while there is none. It goes on through failures of the broker,
// so an error is final: that of ctx, or a refusal. It ends without one at Close, and at the end of a Snapshot.
// Close and ctx take effect after the batch that is being yielded.
// One loop may run at a time; a later one goes on where the last left off.
func (s *Subscriber) Messages(ctx context.Context) iter.Seq2[*Event, error] {
	return s.inner.Messages(ctx)
}

// Live reports whether the subscriber is up to date. A cache is bypassed while it is false.
//
//   - For a broadcast: the path to the primary is up, and Messages has yielded the gap for any message that is missing.
//   - For a stream or a state queue: the path is up, and Messages has yielded all that was stored while it was not.
//   - For a coherent subscriber: it has applied every message for which a writer's wait has returned.
func (s *Subscriber) Live() bool { return s.inner.Live() }

// Cursor is the place after all that Messages has yielded. It also advances through what the filter leaves out,
// so it is worth saving even if no message comes. While the loop is in the middle of a large batch, it may be up to
// 31 messages behind, and never ahead: in the loop's body, use [Event.Cursor]. It is empty for a broadcast.
func (s *Subscriber) Cursor() string { return s.inner.Cursor() }

// Mode is that of the subscriber's queue.
func (s *Subscriber) Mode() Mode { return Mode(s.inner.Mode()) }

// Close ends the subscription. It does not block, and writers stop waiting for a coherent subscriber at once.
func (s *Subscriber) Close() error { return s.inner.Close() }
