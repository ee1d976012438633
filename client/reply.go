package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/model"
)

// route is a message's ReplyTo field, which is two words.
//
//	in a request: | reply queue | request's number |
//	in a reply:   | request's number | mark |
//
// Two replies to one request have the same mark only if the second repeats the first.
type route struct {
	text string
	// client is set in a message of a broadcast, which has no other way to its own.
	client *Client
	// replies counts those that one delivery has made.
	replies atomic.Int64
}

// asRequest believes only an address that names a reply queue, since any producer may have written it.
func (r *route) asRequest() (queue, number string, ok bool) {
	if r == nil {
		return "", "", false
	}
	const longestNumber = len("18446744073709551615")
	queue, number, _ = strings.Cut(r.text, " ")
	return queue, number, model.IsReplyQueue(queue) && len(number) <= longestNumber
}

// IsRequest reports whether a message that was received can be replied to.
// It still can after it has been put in another queue as it is.
func (m *Message) IsRequest() bool {
	_, _, ok := m.route.asRequest()
	return ok
}

var errNotARequest = refusal(model.CodeInvalid, "the message is not a request, so it has nobody to reply to")

// Reply sends a message to whoever made the request, and waits until it is stored. It does not settle the delivery:
// ack after it, so that a crash between the two loses nothing. The reply's ID and Urgent are ignored.
//
// If ctx ends first the error is that of [Producer.Put].
// A requester that has gone is no error. A message that is not a request gives ErrInvalid.
func (d *Delivery) Reply(ctx context.Context, reply Message) error {
	if !d.IsRequest() {
		return errNotARequest
	}
	s := d.slab.consumer
	nth := d.route.replies.Add(1)
	err := s.attachment.client.reply(ctx, d.route, fmt.Sprintf("%s/%s#%d", s.attachment.name, s.replierName(), nth), reply)
	if err != nil {
		// The caller's next try is this reply again.
		d.route.replies.CompareAndSwap(nth, nth-1)
	}
	return err
}

// replierName is the same for all the consumers that may get the same request.
func (s *Consumer) replierName() string {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	return cmp.Or(s.options.App, model.DefaultApp)
}

// Reply sends a message to whoever made the request, and waits until it is stored.
// If ctx ends first the error is that of [Producer.Put].
// A requester that has gone is no error. A gap, or a message that is not a request, gives ErrInvalid.
func (e *Event) Reply(ctx context.Context, reply Message) error {
	if !e.IsRequest() {
		return errNotARequest
	}
	// A broadcast is never delivered again, so no reply repeats another.
	return e.route.client.reply(ctx, e.route, rand.Text(), reply)
}

func (c *Client) reply(ctx context.Context, request *route, mark string, reply Message) error {
	queue, number, _ := request.asRequest()
	// Requests share the queue, so a reply's own ID could only hide the reply to another, and its urgency reorder it.
	reply.ID, reply.Urgent, reply.route = "", false, &route{text: number + " " + mark}
	_, err := c.producers.put(ctx, queue, reply)
	if errors.Is(err, ErrNotFound) || errors.Is(err, errQueueRemoved) {
		return nil
	}
	return err
}
