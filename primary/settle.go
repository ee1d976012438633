package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// maxDelay keeps a due time from overflowing.
const maxDelay = 10 * 365 * 24 * time.Hour

// settle acts on a verdict. The settlement has the offsets that the group held, and stray the others that it named.
func (a *app) settle(g *routing.Group, s wire.Settlement, stray wire.Ranges) {
	a.catchUp()
	switch s.Verdict {
	case wire.Ack:
		a.ack(g, s.Offsets, stray)
	case wire.Claim:
		if a.attendance.mayHold(g.Class) {
			a.claim(g, stray)
		} else {
			g.Recall(stray.Subtract(g.Holds(stray)))
		}
	case wire.Try:
		a.tried.Add(s.Offsets)
	case wire.Return:
		a.putBack(s.Offsets)
	case wire.Strand:
		a.putBack(s.Offsets)
		a.attendance.stranded(g.Class, s.Wait, len(s.Offsets) > 0)
	case wire.Release, wire.Reject:
		a.release(s)
	case wire.Crash:
		a.crashed(s.Offsets)
	}
}

// release charges the attempt that a release or a reject names. If that attempt has been charged already,
// the verdict is a repeat, and the message goes back at no cost.
func (a *app) release(s wire.Settlement) {
	op := replica.Op{Kind: replica.OpFail, Wait: min(s.Wait, maxDelay), Reason: s.Reason}
	if s.Verdict == wire.Reject {
		op.Cause = replica.Rejected
		op.Wait = -1
	}
	for run := range a.state.Retries(s.Offsets) {
		if run.Value.Charges() == s.Charges {
			op.Offsets = op.Offsets.Append(run.Range)
		}
	}
	a.putBack(s.Offsets.Subtract(op.Offsets))
	a.charge(op)
}

// crashed decides which of a vanished consumer's messages pay an attempt for the crash. The others go back at no cost.
//
// A message that keeps crashing its consumers must become a dead letter, but its neighbours must not. So a message that
// has been in a crash and is running out of attempts becomes a suspect. A client gives its application a suspect only
// when the application has no other message, and tells the primary first, with a Try. If such a try was under way, that
// suspect alone is charged. If not, no suspect can have been the cause, and all the other messages are charged.
func (a *app) crashed(held wire.Ranges) {
	charged := a.tried.Among(held)
	if len(charged) == 0 {
		for run := range a.state.Retries(held) {
			if !run.Value.Suspect(a.domain()) {
				charged = charged.Append(run.Range)
			}
		}
	}
	a.putBack(held.Subtract(charged))
	a.charge(replica.Op{Kind: replica.OpFail, Offsets: charged, Cause: replica.Crashed, Reason: "its consumer crashed or was cut off"})
	a.holdRound = a.queue.round
}

// charge logs a failed attempt. When that is applied, the messages wait again, are delayed, or are dead.
func (a *app) charge(op replica.Op) {
	if len(op.Offsets) > 0 {
		a.tried.Remove(op.Offsets)
		a.log(op)
	}
}
