package client

import (
	"context"
	"iter"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// Request puts a message in a queue of any mode, and returns the first reply. It waits through any failover.
//
// If ctx ends first the error is ErrOutcomeUnknown: the request stays in its queue and may still be worked on,
// and its reply is dropped. A broadcast that reaches nobody returns ErrNoSubscribers at once.
//
// Only a reply or ctx ends the wait, so give ctx a deadline. A request that is rejected, runs out of attempts or expires
// sends no reply: another app may still answer it, and a dead letter may be redriven. A worker reports a failure by replying.
func (c *Client) Request(ctx context.Context, queue string, request Message) (reply Message, err error) {
	for reply, err = range c.Replies(ctx, queue, request) {
		break
	}
	return reply, err
}

// Replies is Request for several replies: from each app of a fan-out queue, from each subscriber of a broadcast,
// or from a consumer that replies more than once. Each loop puts the request, and yields the replies as they come.
// A request that is delivered again and answered twice yields its replies once.
//
// The request is over when the loop is left, or at an error, which is final. For a broadcast the loop also ends,
// with no error, after as many replies as there were subscribers.
func (c *Client) Replies(ctx context.Context, queue string, request Message) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		err := c.conn.Replies(ctx, queue, request.forDriver(), func(received driver.Message) bool {
			var reply Message
			reply.fill(&received)
			return yield(reply, nil)
		})
		if err != nil {
			yield(Message{}, err)
		}
	}
}

// Reply sends a message to whoever made the request, and waits until it is stored. It does not settle the delivery:
// ack after it, so that a crash between the two loses nothing. The reply's ID and Urgent are ignored.
//
// If ctx ends first the error is that of [Producer.Put].
// A requester that has gone is no error. A message that is not a request gives ErrInvalid.
func (d *Delivery) Reply(ctx context.Context, reply Message) error {
	return d.handle.Reply(ctx, d.replyTo, reply.forDriver())
}

// Reply sends a message to whoever made the request, and waits until it is stored.
// If ctx ends first the error is that of [Producer.Put].
// A requester that has gone is no error. A gap, or a message that is not a request, gives ErrInvalid.
func (e *Event) Reply(ctx context.Context, reply Message) error {
	return e.replyTo.ReplyToBroadcast(ctx, reply.forDriver())
}
