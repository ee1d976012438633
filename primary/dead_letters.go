package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// minLetterDelay is the least that a dead letter waits after a reject, or after a release that names no delay.
const minLetterDelay = time.Second

// deadLetters delivers an app's dead letters to the consumers that ask for them. Only an ack changes a dead letter.
// There are no attempts, key order, urgency or tenure here, and no wait for consumers that were cut off.
type deadLetters struct{ pool }

func newDeadLetters(a *app) *deadLetters {
	d := new(deadLetters)
	d.init(a.queue, a.state, a.generation, &a.state.Dead, d.stampOf)
	return d
}

// oldest is the lowest offset that may be delivered from here. Any message that is unsettled may yet become a dead letter.
func (d *deadLetters) oldest() uint64 {
	oldest := d.queue.oldestUnsettled(d.state)
	if !d.members.Empty() {
		oldest = min(oldest, d.members.Min())
	}
	return oldest
}

// flush delivers what it can, and returns when the next delay ends.
func (d *deadLetters) flush() (due time.Time) {
	d.beginFlush()
	due = d.endDelays()
	d.late.testMore(&d.pool)
	d.routes.assignMore(d.queue.state.Next)
	if mayDeliver := d.expire(); mayDeliver {
		d.dispatch(anyPriority)
	}
	return due
}

// stampOf shows the attempt that a message died of, and the reason.
func (d *deadLetters) stampOf(offset uint64, retry replica.Retry) wire.Stamp {
	return wire.Stamp{Failures: retry.Failures - 1, Reason: d.state.Reason(offset)}
}

func (d *deadLetters) consumersArrived(int32) {}

func (d *deadLetters) settle(g *routing.Group, s wire.Settlement, stray wire.Ranges) {
	switch s.Verdict {
	case wire.Ack:
		d.ack(g, s.Offsets, stray)
	case wire.Claim:
		d.claim(g, stray)
	case wire.Return, wire.Strand, wire.Crash:
		d.putBack(s.Offsets)
	case wire.Release, wire.Reject:
		d.postpone(s)
	}
}

// postpone offers dead letters again later, when their reader cannot deal with them. It logs nothing.
func (d *deadLetters) postpone(s wire.Settlement) {
	wait := min(s.Wait, maxDelay)
	if s.Verdict == wire.Reject || wait < 0 {
		wait = max(d.domain().RetryDelay, minLetterDelay)
	}
	for _, r := range d.members.Among(s.Offsets) {
		d.delays.add(r, d.queue.partition.time.Add(wait).UnixNano())
	}
}

// applied follows an operation that has made dead letters, or has ended or redriven some.
func (d *deadLetters) applied(op replica.Op) {
	if op.Kind == replica.OpFail {
		letters := d.members.Among(op.Dead)
		d.redelivered.Add(letters)
		d.late.admit(&d.pool, letters)
		return
	}
	d.forget(op.Dead)
	d.revoke(op.Dead, nil)
}
