package client

import (
	"context"
	"iter"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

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

func (e *Event) fill(from driver.Event) {
	e.Message.fill(&from.Message)
	e.Time = from.Time
	if from.Gap != nil {
		e.Gap = &Gap{Reason: from.Gap.Reason, Live: from.Gap.Live}
	}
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
	_     extensible
	inner *driver.Subscriber[Event]
}

// Listen subscribes to a broadcast queue, and makes it if it is new. It blocks until the queue's primary knows of
// the subscriber, or until ctx ends, which gives ErrUnreachable. The subscriber gets what is put from then on.
// A queue of another mode gives ErrWrongMode.
func (c *Client) Listen(ctx context.Context, queue string, options ListenOptions) (*Subscriber, error) {
	wanted := driver.ListenOptions{Topic: options.Topic, Filter: options.Filter, BufferBytes: options.BufferBytes}
	inner, err := driver.ListenAs(ctx, c.conn, queue, wanted, (*Event).fill)
	if err != nil {
		return nil, err
	}
	return &Subscriber{inner: inner}, nil
}

// Messages yields each message and gap, and blocks while there is none. Failures of the broker come as gaps,
// so an error is final: that of ctx, or a refusal. It ends without one at Close.
// Both take effect after the batch that is being yielded.
// One loop may run at a time; a later one goes on where the last left off.
func (s *Subscriber) Messages(ctx context.Context) iter.Seq2[*Event, error] {
	return s.inner.Messages(ctx)
}

// Live reports whether the subscriber is up to date with every loss: the path to the primary is up,
// and Messages has yielded the gap for any message that is missing. A cache is bypassed while it is false.
func (s *Subscriber) Live() bool { return s.inner.Live() }

// Close ends the subscription. It does not block.
func (s *Subscriber) Close() error { return s.inner.Close() }
