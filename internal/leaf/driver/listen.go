package driver

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const defaultLagBytes = 32 << 20

// ListenOptions says which messages a Subscriber wants. The fields down to OnLive are those of client.ListenOptions, which describes them.
type ListenOptions struct {
	Topic, Filter      string
	BufferBytes        int
	From               From
	Coherent, Snapshot bool
	OnLive             func(live bool)
	// Account, if set, is charged for all that the subscriber has yet to read. When the account is behind, that is given up.
	Account *budget.Account
	// Token is that of whoever listens, if the connection acts for others. It is needed to find a time in a queue.
	Token string
	// Scope stands for the topics that the listener's token is granted in the queue, and is empty if it has them all.
	// The cursors of a state queue carry it, and one with another scope gives a gap.
	Scope string
	// OnlyState refuses a queue of any other mode.
	OnlyState bool
}

// From is where a subscriber starts: after a cursor, at a position or, if it has neither, where its queue's mode says.
type From struct {
	Cursor   *string
	Position *model.Position
}

// Subscriber follows a broadcast, a stream or a state queue, and gets each event as an E. client.Subscriber describes its methods.
type Subscriber[E any] interface {
	Messages(ctx context.Context) iter.Seq2[*E, error]
	Live() bool
	// Cursor is empty for a broadcast.
	Cursor() string
	Mode() model.Mode
	Close() error
}

// Listen subscribes to a queue, and makes it if it is new. It blocks until the subscriber has its place, or until ctx ends.
func (c *Conn) Listen(ctx context.Context, queue string, options ListenOptions) (Subscriber[Event], error) {
	return ListenAs(ctx, c, queue, options, copyEvent)
}

// ListenAs is Listen for a caller with a type of its own for events. fill makes one of an Event, once for all subscribers.
// All subscribers of a connection must use the same type.
func ListenAs[E any](ctx context.Context, c *Conn, queue string, options ListenOptions, fill func(*E, *Event)) (Subscriber[E], error) {
	if options.BufferBytes < 0 {
		return nil, leaf.Refusal(model.CodeInvalid, "BufferBytes may not be negative")
	}
	options.BufferBytes = cmp.Or(options.BufferBytes, defaultLagBytes)
	from, err := c.beginListening(&options)
	if err != nil {
		return nil, err
	}
	s, err := attach(ctx, c, queue, "", toGet, func(a *attachment) (_ *Subscriber[E], err error) {
		var s Subscriber[E]
		switch mode := a.core.Queue().Domain.Mode; {
		case options.OnlyState && mode != model.State:
			err = leaf.NewError(a.name+" is a "+string(mode)+" queue, and only a state queue has entries for a table", leaf.ErrRefused, leaf.ErrWrongMode)
		case mode == model.Broadcast:
			s, err = listenToBroadcast(ctx, a, options, fill)
		case mode.Followed():
			var start wire.Start
			if start, err = a.findStart(ctx, &options, &from); err == nil {
				s, err = listenToStream(ctx, a, options, start, from, fill)
			}
		default:
			err = a.needsConsumer()
		}
		return &s, err
	})
	if err != nil {
		return nil, err
	}
	return *s, nil
}

// beginListening reads the cursor of the options, if they have one.
func (c *Conn) beginListening(options *ListenOptions) (from leaf.Cursor, err error) {
	if options.Coherent {
		c.hadLease.Store(true)
	}
	if options.From.Cursor == nil {
		return from, nil
	}
	return leaf.ParseCursor(*options.From.Cursor)
}

func (a *attachment) needsConsumer() error {
	return leaf.NewError(a.name+" keeps its messages until they are acked, so it needs a consumer: only a broadcast, a stream or state can be listened to",
		leaf.ErrRefused, leaf.ErrWrongMode)
}

// findStart says how a subscriber starts, and puts an offset in from. It releases the mutex while it asks the primary for a time.
func (a *attachment) findStart(ctx context.Context, options *ListenOptions, from *leaf.Cursor) (start wire.Start, err error) {
	switch at := options.From.Position; {
	case options.From.Cursor != nil:
	case at == nil && a.core.Queue().Domain.Mode == model.Stream && !options.Snapshot, at != nil && at.Now:
		return wire.StartNow, nil
	case at == nil || *at == model.Position{}:
		return wire.StartOldest, nil
	case at.Offset != nil:
		from.Next = *at.Offset
	default:
		a.mu.Unlock()
		defer a.mu.Lock()
		from.Next, err = a.conn.locate(ctx, wire.Peek{Queue: a.name, From: *at, Limit: 1}, options.Token)
	}
	return wire.StartAt, err
}

// locate returns the offset at which a peek would begin.
func (c *Conn) locate(ctx context.Context, peek wire.Peek, token string) (uint64, error) {
	body, _ := json.Marshal(peek) // It always has this form.
	answer, err := c.Exchange(ctx, wire.Call{Method: wire.MethodQueuePeek, Token: token, Body: body})
	if err != nil {
		return 0, err
	}
	var page wire.PeekPage
	if err := json.Unmarshal(answer, &page); err != nil {
		return 0, Unreadable(wire.MethodQueuePeek, err)
	}
	pieces, err := wire.DecodePeekPieces(page.Pieces)
	switch {
	case err != nil:
		return 0, Unreadable(wire.MethodQueuePeek, err)
	case len(pieces) > 0:
		return pieces[0].Offset, nil
	}
	return page.Cursor.Next, nil
}
