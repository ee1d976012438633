package driver

import (
	"cmp"
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Delivery is a message that a consumer has taken. Its fields are those of client.Delivery.
type Delivery struct {
	Message
	Handle
	Offset  uint64
	Time    time.Time
	Attempt int
	Epoch   uint64
	Reason  string
}

// read fills the delivery from its handle. It reports false if the message cannot be decoded, and has been rejected for that.
func (d *Delivery) read() bool {
	a, h := d.consumer.attachment, d.holding
	d.Offset = h.Offset
	d.Time = time.Unix(0, h.Slab.Time)
	d.Attempt = int(h.Slab.Failures) + 1
	d.Epoch = h.Slab.Epoch
	d.Reason = h.Slab.Reason
	err := d.Decode(h.Encoded, Origin{a.name, d.Offset, d.Time})
	if !d.NotBefore.IsZero() && time.Until(d.NotBefore) > 0 {
		// An operator has made it due early, or this host's clock is behind. A program that passes it on must not schedule it again.
		d.NotBefore = time.Now().Round(0)
	}
	if err == nil {
		return true
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return !h.Discard(err.Error())
}

// Forget frees the delivery's contents. It can still be settled.
func (d *Delivery) Forget() {
	d.consumer.attachment.mu.Lock()
	defer d.consumer.attachment.mu.Unlock()
	d.Message = Message{}
	d.holding.Encoded = nil
}

// Handle settles one message. Only the first verdict counts, and none does once the message has been taken away.
type Handle struct {
	consumer *Consumer
	holding  *leaf.Holding
}

// Ack says that the message is done.
func (h Handle) Ack() { h.settle(leaf.Verdict{Kind: wire.Ack}) }

// Release gives the message back for another attempt after a wait. If that is negative, the domain's retry delay applies.
// A dead letter keeps the reason, if this was its last attempt.
func (h Handle) Release(wait time.Duration, reason string) {
	h.settle(leaf.Verdict{Kind: wire.Release, Wait: max(wait, -1), Reason: reason})
}

// Reject makes the message a dead letter.
func (h Handle) Reject(reason string) { h.settle(leaf.Verdict{Kind: wire.Reject, Reason: reason}) }

// Return gives the message back untried, which costs no attempt.
func (h Handle) Return() { h.settle(leaf.Verdict{Kind: wire.Return}) }

func (h Handle) settle(verdict leaf.Verdict) {
	h.consumer.attachment.mu.Lock()
	defer h.consumer.attachment.mu.Unlock()
	h.holding.Settle(verdict)
}

// Extend starts the message's ack timeout again, and reports whether the consumer still holds it.
func (h Handle) Extend() bool {
	h.consumer.attachment.mu.Lock()
	defer h.consumer.attachment.mu.Unlock()
	return h.holding.Extend()
}

// AckWait is Ack, and blocks until the ack is committed or ctx ends. It returns ErrNotHeld if the message has been taken away.
func (h Handle) AckWait(ctx context.Context) error {
	h.consumer.attachment.mu.Lock()
	defer h.consumer.attachment.mu.Unlock()
	h.holding.Settle(leaf.Verdict{Kind: wire.Ack})
	if !h.holding.Acked() {
		return leaf.ErrNotHeld
	}
	return h.awaitCommit(ctx, h.holding.VerdictSeq())
}

// awaitCommit waits for the report that has the message's verdict. It releases the attachment's mutex meanwhile.
func (h Handle) awaitCommit(ctx context.Context, seq uint64) error {
	if a := h.consumer.attachment; !h.holding.Void() {
		a.core.Report()
		a.await(ctx, seq)
	}
	switch {
	case h.holding.Committed(seq):
		return nil
	case h.holding.Void():
		return leaf.ErrNotHeld
	}
	cause := cmp.Or(h.consumer.core.Failure(), ctx.Err(), leaf.ErrClosed)
	return leaf.Unknown(ctx.Err(), "the verdict was not confirmed: %v", leaf.InPlainWords(cause))
}
