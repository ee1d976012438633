package client

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// PeekOptions chooses the messages of a Peek. The zero value is all that the queue keeps, settled or not.
type PeekOptions struct {
	_ extensible

	// From may not be an offset that has been discarded. A time may: the peek then starts with the oldest that is kept.
	From Position
	// Limit, unless 0, is the most messages that are wanted.
	Limit int
	// Topic and Filter are as for a consumer.
	Topic, Filter string
	// App chooses the messages that this app has not settled, due or not.
	App string
	// Dead chooses its dead letters instead. In a fan-out queue it needs App.
	Dead bool
	// Scheduled chooses the messages that are not due yet instead, of App or of any.
	Scheduled bool
	// Timeout, unless 0, ends the peek with ErrUnreachable when the broker has given no answer for so long.
	Timeout time.Duration
}

// Peeked is a message that was looked at, and not taken.
type Peeked struct {
	_ extensible

	Message
	Offset uint64
	// Time is when it was stored.
	Time time.Time
	// Attempts counts those that it has cost the app of the peek, and Reason is why a dead letter is dead.
	// A message whose compression cannot be undone has no Body, and a Reason that says so.
	Attempts int
	Reason   string
}

// Peek yields a queue's messages in their stored order, up to the end that the queue had when it began. It changes
// nothing, does not make the queue, and goes on through any failover. A message that is dropped before the peek
// has come to it is left out. A client's token allows it. It blocks for each page of messages, and if ctx ends
// meanwhile the error is ErrUnreachable. An error is always final.
func (c *Client) Peek(ctx context.Context, queue string, options PeekOptions) iter.Seq2[*Peeked, error] {
	return func(yield func(*Peeked, error) bool) {
		name, _, err := model.ParseQueueName(queue)
		from, badPosition := options.From.stored()
		if err := cmp.Or(leaf.FromModel(err), badPosition); err != nil {
			yield(nil, err)
			return
		}
		ask := wire.Peek{Queue: queue, From: from, App: options.App, Dead: options.Dead, Scheduled: options.Scheduled,
			Topic: options.Topic, Filter: options.Filter, Limit: options.Limit}
		var encoded []byte
		for ask.Cursor == nil || ask.Cursor.Next < ask.Cursor.End {
			pieces, err := c.peekPage(ctx, &ask, options.Timeout)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, piece := range pieces {
				if piece.Skip == 0 {
					encoded = piece.Bytes
				} else {
					encoded = append(encoded, piece.Bytes...)
				}
				if len(encoded) < piece.Size {
					continue
				}
				if !yield(peeked(name, piece, encoded), nil) || ask.Limit == 1 {
					return
				}
				ask.Limit = max(ask.Limit-1, 0)
			}
		}
	}
}

// peekPage asks for the next page, and moves the cursor past it.
func (c *Client) peekPage(ctx context.Context, ask *wire.Peek, timeout time.Duration) ([]wire.PeekPiece, error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	page, err := call[wire.PeekPage](ctx, c, wire.MethodQueuePeek, ask)
	if err != nil {
		return nil, err
	}
	if ask.Scheduled && !page.Scheduled {
		return nil, leaf.Refusal(model.CodeVersion, "a node of the cluster is too old to know scheduled messages: upgrade those that \"ramify status\" names")
	}
	ask.Cursor = &page.Cursor
	pieces, err := wire.DecodePeekPieces(page.Pieces)
	if err != nil {
		return nil, driver.Unreadable(wire.MethodQueuePeek, err)
	}
	return pieces, nil
}

// peeked decodes a message, given its last piece.
func peeked(queue string, last wire.PeekPiece, encoded []byte) *Peeked {
	m := &Peeked{Offset: last.Offset, Time: time.Unix(0, last.Time), Attempts: int(last.Failures), Reason: last.Reason}
	var decoded driver.Message
	err := decoded.Decode(encoded, driver.Origin{Queue: queue, Offset: m.Offset, Time: m.Time})
	m.fill(&decoded)
	// A message that cannot be read must not end the peek, or it would hide those behind it.
	if err != nil {
		m.Reason = fmt.Sprint("its body cannot be read: ", err)
	}
	return m
}
