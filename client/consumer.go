package client

import (
	"context"
	"iter"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// ConsumerOptions says which messages a Consumer wants, and how many at a time.
type ConsumerOptions struct {
	_ extensible

	// App is required for a fan-out queue, where each app gets every message once. It is registered when first named,
	// starts at the oldest message that is kept, and from then on has its messages held for it.
	App string
	// AppFilter is set when the app is registered: what does not match it is not held for the app.
	// A later consumer gives the same one, or none.
	AppFilter string
	// Topic is a pattern, and Filter an expression. A message must match both. They discard nothing:
	// a message that no consumer matches waits.
	Topic, Filter string
	// Priority decides among the consumers that match: the highest gets everything, and equals share evenly.
	Priority int
	// Window and WindowBytes bound what the consumer holds, prefetched or taken and not yet settled.
	// 0 means 1,000 messages and 32 MiB; the limits are 1,048,576 and 1 GiB. One message may exceed the bytes.
	Window, WindowBytes int
	// Limit, unless 0, is the number of messages after which Messages and Run end. No more are fetched.
	Limit int
	// Dead takes the app's dead letters in place of its messages. An ack ends one; after any other verdict it stays dead.
	Dead bool
}

// Consumer takes the messages of a priority or fan-out queue, and settles them. It prefetches up to its window from the moment
// that it is opened, so close or pause one that is not read. Any number of goroutines may take from one.
type Consumer struct {
	_     extensible
	inner *driver.Consumer
}

// Consumer attaches to a queue, and makes it if it is new. It blocks until the queue's primary knows of the consumer,
// or until ctx ends, which gives ErrUnreachable. A broadcast queue gives ErrWrongMode.
func (c *Client) Consumer(ctx context.Context, queue string, options ConsumerOptions) (*Consumer, error) {
	inner, err := c.conn.Consumer(ctx, queue, leaf.ConsumerOptions{App: options.App, AppFilter: options.AppFilter, Topic: options.Topic, Filter: options.Filter,
		Priority: options.Priority, Window: options.Window, WindowBytes: options.WindowBytes, Limit: options.Limit, Dead: options.Dead})
	if err != nil {
		return nil, err
	}
	return &Consumer{inner: inner}, nil
}

// Messages yields each delivery, and blocks while there is none. Failures of the broker are hidden, so an error is
// final: that of ctx, or a refusal. It ends without one at Close and at the Limit. Leaving the loop settles nothing,
// and another loop goes on from there. Loops that run at the same time share the messages.
func (s *Consumer) Messages(ctx context.Context) iter.Seq2[*Delivery, error] {
	return driver.Messages(ctx, s.inner, (*Delivery).fill)
}

// Run calls handler for each delivery, from as many goroutines as there are workers, and blocks as Messages does.
// A nil error acks the message and any other releases it, with the error's text as the reason, unless the handler has settled it.
//
// A handler's context ends with ctx, and with the cause ErrNotHeld when its message is taken away: by the ack timeout,
// a purge, a seek or expiry, or because the client has been cut off for so long that others may have it.
// A handler that fails after ctx has ended costs no attempt. Run returns when every handler has: with nil after Close
// or at the Limit, and otherwise with the error of ctx or a refusal. It leaves the consumer open, and recovers no panic.
func (s *Consumer) Run(ctx context.Context, workers int, handler func(context.Context, *Delivery) error) error {
	return driver.Run(ctx, s.inner, workers, (*Delivery).fill, handler)
}

// Prefetched counts the messages that Messages would yield without waiting for a delivery, or for others to be settled.
func (s *Consumer) Prefetched() int { return s.inner.Available() }

// Live reports whether the path to the queue's primary is up.
func (s *Consumer) Live() bool { return s.inner.Live() }

// SetPriority changes the consumer's priority, and blocks until the primary knows. If ctx ends first the change goes on,
// and the error is ErrUnreachable. What the consumer has prefetched goes back at no cost, and what the application has taken
// stays its own to settle.
func (s *Consumer) SetPriority(ctx context.Context, priority int) error {
	return s.inner.Change(ctx, func(o *leaf.ConsumerOptions) { o.Priority = priority })
}

// SetFilter changes the consumer's topic pattern and filter. If they are refused it goes on with those it had.
// It blocks as SetPriority does.
func (s *Consumer) SetFilter(ctx context.Context, topic, filter string) error {
	return s.inner.Change(ctx, func(o *leaf.ConsumerOptions) { o.Topic, o.Filter = topic, filter })
}

// SetWindow changes the consumer's Window and WindowBytes, and does not block. A smaller one takes nothing back.
func (s *Consumer) SetWindow(messages, bytes int) error { return s.inner.SetWindow(messages, bytes) }

// Pause makes the consumer count as absent, so that its messages go to others, or wait. Messages and Run yield nothing meanwhile.
// It blocks, and gives back what is prefetched, as SetPriority does.
func (s *Consumer) Pause(ctx context.Context) error { return s.inner.SetPaused(ctx, true) }

// Resume ends a pause. It blocks as SetPriority does.
func (s *Consumer) Resume(ctx context.Context) error { return s.inner.SetPaused(ctx, false) }

// Close gives back, at no cost, all that is not settled, and waits until the consumer's verdicts are committed.
// If that takes more than 10 s it returns ErrOutcomeUnknown. It ends Messages and Run, and cancels handlers without
// waiting for them: to let them finish, Pause first, and close when they have.
func (s *Consumer) Close() error { return s.inner.Close() }

// Delivery is a message that a consumer holds until it settles it, from any goroutine. Only the first settling counts, and
// none does once the message has been taken away. Only AckWait and Reply block: a verdict is sent, and sent again through
// any failover, until it is committed, and [Consumer.Close] waits for that.
//
// Only a consumer can make a Delivery. Pass its pointer on, and never a copy; its Message may be copied.
type Delivery struct {
	Message
	// Offset is the message's place in its queue, from 0.
	Offset uint64
	// Time is when it was stored.
	Time time.Time
	// Attempt counts from 1. It rises with each release, each ack timeout, and each crash of a consumer that held the message.
	// For a dead letter it is the attempt that it died of.
	Attempt int
	// Epoch is set in an exclusive domain. It rises whenever another consumer becomes the active one, so a store that
	// refuses writes from an epoch below the highest it has seen is safe from a consumer that was cut off and still works.
	Epoch uint64
	// Reason is why a dead letter is dead.
	Reason string

	handle driver.Handle
}

func (d *Delivery) fill(from driver.Delivery) {
	d.Message.fill(&from.Message)
	d.Offset = from.Offset
	d.Time = from.Time
	d.Attempt = from.Attempt
	d.Epoch = from.Epoch
	d.Reason = from.Reason
	d.handle = from.Handle
}

// Ack says that the message is done.
func (d *Delivery) Ack() { d.handle.Ack() }

// AckWait is Ack, and blocks until the ack is committed; no primary that knows of that delivers it again. It returns ErrNotHeld
// if the message has been taken back. If ctx ends first the ack goes on, and the error is ErrOutcomeUnknown.
func (d *Delivery) AckWait(ctx context.Context) error { return d.handle.AckWait(ctx) }

// Release gives the message back for another attempt, after the domain's retry delay, which doubles with each attempt
// up to 10 minutes. If that was its last attempt it is dead.
func (d *Delivery) Release() { d.ReleaseBecause("") }

// ReleaseBecause is Release with a reason, which the dead letter keeps if this was the last attempt. It is cut to 1 KiB.
func (d *Delivery) ReleaseBecause(reason string) { d.handle.Release(-1, reason) }

// ReleaseAfter is Release with a delay of the caller's choice.
func (d *Delivery) ReleaseAfter(delay time.Duration) { d.handle.Release(max(delay, 0), "") }

// Reject makes the message a dead letter at once. The reason is cut to 1 KiB. A requester is not told: reply to it first.
func (d *Delivery) Reject(reason string) { d.handle.Reject(reason) }

// Return gives the message back untried: it can be delivered again at once, and has cost no attempt.
func (d *Delivery) Return() { d.handle.Return() }

// Extend starts the message's ack timeout again, and reports whether the consumer still holds it.
func (d *Delivery) Extend() bool { return d.handle.Extend() }
