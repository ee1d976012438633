package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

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
