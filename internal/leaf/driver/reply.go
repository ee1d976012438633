package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

// ReplyTo ties a request and its replies together. On the wire it is two words.
//
//	in a request: | reply queue | request's number |
//	in a reply:   | request's number | mark |
//
// Two replies to one request have the same mark only if the second repeats the first.
type ReplyTo struct {
	text string
	// conn is set in a message of a broadcast, which has no consumer to reply through.
	conn *Conn
	// replies counts those that one delivery has made.
	replies atomic.Int64
}

var errNotARequest = leaf.Refusal(model.CodeInvalid, "the message is not a request, so it has nobody to reply to")

// IsRequest reports whether the message can be replied to. Any producer may have written the field,
// so only one that names a reply queue is believed. The receiver may be nil.
func (r *ReplyTo) IsRequest() bool {
	if r == nil {
		return false
	}
	const longestNumber = len("18446744073709551615")
	queue, number, _ := strings.Cut(r.text, " ")
	return model.IsReplyQueue(queue) && len(number) <= longestNumber
}

// NewReplyTo takes the two words from a user of a door.
func NewReplyTo(text string) *ReplyTo { return &ReplyTo{text: text} }

// String is the two words. The receiver may be nil.
func (r *ReplyTo) String() string {
	if r == nil {
		return ""
	}
	return r.text
}

// Queue is the reply queue of a request.
func (r *ReplyTo) Queue() string {
	queue, _, _ := strings.Cut(r.text, " ")
	return queue
}

// Reply answers a request under a mark of the caller's choice, and waits until the reply is stored. The owner is as for Borrow.
func (c *Conn) Reply(ctx context.Context, owner any, to *ReplyTo, mark string, reply Message) error {
	if !to.IsRequest() {
		return errNotARequest
	}
	return to.send(ctx, c, owner, mark, reply)
}

// Replies puts a request, and gives each reply to yield until that returns false. For a broadcast it also returns
// after as many replies as there were subscribers.
func (c *Conn) Replies(ctx context.Context, queue string, request Message, yield func(Message) bool) error {
	name, err := c.checkGrant(queue, "", toPut)
	if err != nil {
		return err
	}
	replies, err := c.inbox.expect(ctx)
	if err != nil {
		return err
	}
	defer replies.end()
	request.ReplyTo = &ReplyTo{text: replies.address}
	receipt, err := c.put(ctx, nil, name, &request)
	switch {
	case err != nil:
		return err
	case receipt.Duplicate:
		return leaf.Refusal(model.CodeConflict, "%s has already had a message with the ID %.100q, so this request was not stored", name, request.ID)
	case receipt.Broadcast && receipt.Subscribers == 0:
		return leaf.NewError("the request reached nobody: no subscriber of "+name+" matches it", leaf.ErrRefused, leaf.ErrNoSubscribers)
	}
	for got := 0; !receipt.Broadcast || got < receipt.Subscribers; got++ {
		reply, err := replies.next(ctx)
		if err != nil || !yield(reply) {
			return err
		}
	}
	return nil
}

// Reply answers a request that the handle's consumer was delivered, and waits until the reply is stored.
// Its mark names the queue, the app and the count of replies, so any consumer that gets the request again repeats it.
func (h Handle) Reply(ctx context.Context, to *ReplyTo, reply Message) error {
	if !to.IsRequest() {
		return errNotARequest
	}
	a := h.consumer.attachment
	a.mu.Lock()
	app := cmp.Or(h.consumer.core.Options().App, model.DefaultApp)
	a.mu.Unlock()
	nth := to.replies.Add(1)
	err := to.send(ctx, a.conn, nil, fmt.Sprintf("%s/%s#%d", a.name, app, nth), reply)
	if err != nil {
		// The caller's next try is this reply again.
		to.replies.CompareAndSwap(nth, nth-1)
	}
	return err
}

// ReplyToBroadcast is [Handle.Reply] for a request that came as an event. That is never delivered again, so no reply repeats another.
func (r *ReplyTo) ReplyToBroadcast(ctx context.Context, reply Message) error {
	if !r.IsRequest() {
		return errNotARequest
	}
	return r.send(ctx, r.conn, nil, rand.Text(), reply)
}

// send puts a reply. A requester that has gone is no error.
func (r *ReplyTo) send(ctx context.Context, c *Conn, owner any, mark string, reply Message) error {
	queue, number, _ := strings.Cut(r.text, " ")
	reply.ReplyTo = &ReplyTo{text: number + " " + mark}
	// Requests share the queue, so a reply's own ID could only hide the reply to another, and its urgency reorder it.
	reply.ID = ""
	reply.Urgent = false
	_, err := c.put(ctx, owner, queue, &reply)
	if errors.Is(err, leaf.ErrNotFound) || errors.Is(err, errQueueRemoved) {
		return nil
	}
	return err
}
