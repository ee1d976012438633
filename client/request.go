package client

import (
	"context"
	"iter"

	"github.com/ramify-mq/ramify/internal/model"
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
		if err := c.gatherReplies(ctx, queue, request, yield); err != nil {
			yield(Message{}, err)
		}
	}
}

func (c *Client) gatherReplies(ctx context.Context, queue string, request Message, yield func(Message, error) bool) error {
	name, _, err := model.ParseQueueName(queue)
	if err != nil {
		return publicError(err)
	}
	if err := c.checkGrant(name, toPut); err != nil {
		return err
	}
	replies, err := c.inbox.expect(ctx)
	if err != nil {
		return err
	}
	defer replies.end()
	request.route = &route{text: replies.address}
	receipt, err := c.producers.put(ctx, name, request)
	switch {
	case err != nil:
		return err
	case receipt.Duplicate:
		return refusal(model.CodeConflict, "%s has already had a message with the ID %.100q, so this request was not stored", name, request.ID)
	case receipt.Broadcast && receipt.Subscribers == 0:
		return newFailure("the request reached nobody: no subscriber of "+name+" matches it", ErrRefused, ErrNoSubscribers)
	}
	for got := 0; !receipt.Broadcast || got < receipt.Subscribers; got++ {
		reply, err := replies.next(ctx)
		if err != nil || !yield(reply, nil) {
			return err
		}
	}
	return nil
}
