package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// maxDelay keeps a due time from overflowing.
	maxDelay = 10 * 365 * 24 * time.Hour
	// letterDelay is the least that a dead letter waits after a release that names no delay, or a reject.
	letterDelay = time.Second
)

func (a *app) settle(g *routing.Group, s wire.Settlement, stray wire.Ranges) {
	switch s.Verdict {
	case wire.Ack:
		// The work is done, so an ack counts even if it comes late, over a new path, or for a message that has died since.
		late := a.pool().Among(stray)
		a.revoke(late.Subtract(a.withdraw(late)).Subtract(a.delays.messages.Take(late)), g)
		a.ack(s.Offsets.Union(late).Union(a.state.Dead.Among(stray)).Union(a.state.Unsettled().Among(stray)))
	case wire.Claim:
		a.claim(g, stray)
	case wire.Try:
		a.tried.Add(s.Offsets)
	case wire.Return:
		a.putBack(s.Offsets)
	case wire.Strand:
		a.putBack(s.Offsets)
		a.stranded(g.Class.Interest, s.Wait, len(s.Offsets) > 0)
	case wire.Release, wire.Reject:
		a.release(s)
	case wire.Crash:
		a.crashed(s.Offsets)
	}
}

func (a *app) stranded(interest wire.Interest, silence time.Duration, holding bool) {
	if a.dead {
		return
	}
	a.grace.stranded(interest.Priority, silence, holding)
	if a.exclusive() && interest.ConsumerID == a.turn.consumerID || !a.exclusive() && a.order != nil && holding {
		a.grace.callRoll(silence)
	}
}

func (a *app) ack(done wire.Ranges) {
	p := a.queue.partition
	switch {
	case len(done) == 0:
	case a.ackRound > p.proposedRound:
		p.ops[a.ackOp].Offsets = p.ops[a.ackOp].Offsets.Union(done)
	default:
		a.add(replica.Op{Kind: replica.OpSettle, Offsets: done})
		a.ackRound, a.ackOp = a.queue.round, len(p.ops)-1
	}
}

// release charges the attempt that the verdict names. One that has been charged already is a repeat, and costs nothing.
func (a *app) release(s wire.Settlement) {
	op := replica.Op{Kind: replica.OpFail, Wait: min(s.Wait, maxDelay), Reason: s.Reason}
	if s.Verdict == wire.Reject {
		op.Cause, op.Wait = replica.Rejected, -1
	}
	if a.dead {
		a.keepDead(s.Offsets, op.Wait)
		return
	}
	for run := range a.state.Retries(s.Offsets) {
		if run.Value.Charges() == s.Charges {
			op.Offsets = op.Offsets.Append(run.Range)
		}
	}
	a.putBack(s.Offsets.Subtract(op.Offsets))
	a.fail(op)
}

// keepDead logs nothing: a dead letter that its reader cannot deal with stays as it is, and is offered again later.
func (a *app) keepDead(letters wire.Ranges, wait time.Duration) {
	if wait < 0 {
		wait = max(a.domain().RetryDelay, letterDelay)
	}
	for _, r := range a.pool().Among(letters) {
		a.delays.add(r, a.queue.partition.time.Add(wait).UnixNano())
	}
}

// crashed blames the suspect that the consumer's application had, alone. If it had none, it blames all but the suspects.
func (a *app) crashed(held wire.Ranges) {
	if a.dead {
		a.putBack(held)
		return
	}
	blamed := a.tried.Among(held)
	if len(blamed) == 0 {
		for run := range a.state.Retries(held) {
			if !run.Value.Suspect(a.domain()) {
				blamed = blamed.Append(run.Range)
			}
		}
	}
	a.putBack(held.Subtract(blamed))
	a.fail(replica.Op{Kind: replica.OpFail, Offsets: blamed, Cause: replica.Crashed, Reason: "its consumer crashed or was cut off"})
	a.holdRound = a.queue.round
}

func (a *app) fail(op replica.Op) {
	if len(op.Offsets) > 0 {
		a.tried.Remove(op.Offsets)
		a.add(op)
	}
}

// claim restores a consumer's holdings on its new path. A message that has been delivered only once in this term
// is taken from its holder, which is then the consumer's old path, or one that got it after the consumer did.
func (a *app) claim(g *routing.Group, claimed wire.Ranges) {
	wanted := claimed.Subtract(g.Holds(claimed))
	if a.exclusive() && g.Class.Interest.ConsumerID != a.turn.consumerID {
		g.Recall(wanted)
		return
	}
	won := a.withdraw(wanted)
	a.redelivered.Remove(won)
	others := wanted.Subtract(won)
	won = won.Union(a.revoke(others.Subtract(a.redelivered.Among(others)), g))
	g.Hold(won)
	g.Recall(wanted.Subtract(won))
}

// revoke takes messages from whichever other groups hold them, and returns those that were held.
func (a *app) revoke(wanted wire.Ranges, except *routing.Group) (taken wire.Ranges) {
	if len(wanted) == 0 {
		return nil
	}
	for _, l := range a.lanes {
		a.queue.Budget().Spend(work.Items(len(l.class.Groups())))
		for _, g := range l.class.Groups() {
			if g == except {
				continue
			}
			if held := g.Revoke(wanted); len(held) > 0 {
				a.tried.Remove(held)
				taken = taken.Union(held)
			}
		}
	}
	return taken
}
