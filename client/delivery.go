package client

import (
	"cmp"
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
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

	slab    *slab
	encoded []byte
	state   deliveryState
	// handedOn says that the ack timeout leaves it with its consumer.
	handedOn bool
	// charged says that it counts in its slab's memory. size is that of encoded, which may be freed before it is settled.
	charged bool
	size    int32
	// takenAt is when the ack timeout began to run, from when the consumer was opened, and worker who has the message, if it is one of Run's.
	takenAt time.Duration
	worker  *worker
}

type deliveryState uint8

const (
	prefetched deliveryState = iota
	taken
	acked
	// judged is released or rejected.
	judged
	// lost is any other end of the holding.
	lost
)

func (d *Delivery) held() bool { return d.state <= taken }

// Ack says that the message is done.
func (d *Delivery) Ack() { d.settle(verdict{kind: wire.Ack}) }

// AckWait is Ack, and blocks until the ack is committed; no primary that knows of that delivers it again. It returns ErrNotHeld
// if the message has been taken back. If ctx ends first the ack goes on, and the error is ErrOutcomeUnknown.
func (d *Delivery) AckWait(ctx context.Context) error {
	d.Ack()
	a := d.slab.consumer.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if d.state != acked {
		return ErrNotHeld
	}
	return d.awaitCommit(ctx, d.slab.group.verdicts.lastVerdictSeq)
}

// awaitCommit waits for the report that has the delivery's verdict. It releases the mutex meanwhile.
func (d *Delivery) awaitCommit(ctx context.Context, seq uint64) error {
	s, g := d.slab.consumer, d.slab.group
	if a := s.attachment; !g.void {
		a.reportNow()
		a.await(ctx, seq)
	}
	// The report of that number may have gone without this group, if it ended first.
	switch {
	case g.verdicts.confirmedSeq >= seq:
		return nil
	case g.void:
		return ErrNotHeld
	}
	return unknown(ctx.Err(), "the verdict was not confirmed: %v", inPlainWords(cmp.Or(s.err, ctx.Err(), ErrClosed)))
}

// Release gives the message back for another attempt, after the domain's retry delay, which doubles with each attempt
// up to 10 minutes. If that was its last attempt it is dead.
func (d *Delivery) Release() { d.ReleaseBecause("") }

// ReleaseBecause is Release with a reason, which the dead letter keeps if this was the last attempt. It is cut to 1 KiB.
func (d *Delivery) ReleaseBecause(reason string) {
	d.settle(verdict{kind: wire.Release, wait: -1, reason: reason})
}

// ReleaseAfter is Release with a delay of the caller's choice.
func (d *Delivery) ReleaseAfter(delay time.Duration) {
	d.settle(verdict{kind: wire.Release, wait: max(delay, 0)})
}

// Reject makes the message a dead letter at once. The reason is cut to 1 KiB. A requester is not told: reply to it first.
func (d *Delivery) Reject(reason string) { d.settle(verdict{kind: wire.Reject, reason: reason}) }

// Return gives the message back untried: it can be delivered again at once, and has cost no attempt.
func (d *Delivery) Return() { d.settle(verdict{kind: wire.Return}) }

// Extend starts the message's ack timeout again, and reports whether the consumer still holds it.
func (d *Delivery) Extend() bool {
	a := d.slab.consumer.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	d.takenAt = time.Since(d.slab.consumer.opened)
	return d.held()
}

// handOn is doorway.HandOn.
func (d *Delivery) handOn() {
	a := d.slab.consumer.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	d.handedOn = true
}

func (d *Delivery) settle(said verdict) {
	a := d.slab.consumer.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	d.end(said)
}

func (d *Delivery) end(said verdict) {
	if !d.held() {
		return
	}
	s, g := d.slab.consumer, d.slab.group
	a, h := s.attachment, &s.holdings
	if h.freedMessages == 0 || len(s.groups) > 1 {
		g.touch()
		s.current().touch()
	}
	if d == s.trial.suspect {
		s.trial.seq = g.touch()
	}
	state := lost
	g.verdicts.add(d, said)
	if lasts(said.kind) {
		state, g.verdicts.lastVerdictSeq = judged, a.reporter.sentSeq+1
	}
	if said.kind == wire.Ack {
		state = acked
	}
	d.drop(state)
	// Credit must not wait for a commit when that would leave the consumer with nothing to do.
	h.freedMessages, h.freedBytes = h.freedMessages+1, h.freedBytes+int(d.size)
	if 4*h.freedMessages >= s.options.Window || 4*h.freedBytes >= s.options.WindowBytes {
		a.reportNow()
	} else {
		a.reportSoon()
	}
}
