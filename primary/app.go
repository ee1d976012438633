package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// app delivers the unsettled messages of one generation of an app. A message passes through its parts in this order:
// the app filter scan, the key order, the route table and dispatch. settle.go has what the app does with verdicts.
type app struct {
	pool
	// seen is the offset from which the pool lacks what the queue has stored. A put thus costs nothing for each app,
	// but catchUp must come before any use of the pool.
	seen uint64
	// restored is the offset below which the delays and redrives in the log have been taken up, or none when all have.
	restored uint64
	// holdRound stops dispatch until that round is applied. This keeps a crashed consumer's messages ahead of newer ones,
	// and keeps an epoch from being used before it is in the log.
	holdRound uint64

	filterScan appFilterScan
	// order is nil unless the domain is ordered.
	order      *keyOrder
	attendance attendance
	// dead is nil until a consumer asks for the dead letters.
	dead *deadLetters
}

func newApp(q *storedQueue, state *replica.App) *app {
	a := &app{seen: q.state.Next}
	a.init(q, state, state.Generation, state.Unsettled(), a.stampOf)
	a.attendance = newAttendance(&a.routes, q.partition.since, state.Attendance)
	a.filterScan.begin(q, state)
	a.configure()
	a.restore()
	return a
}

// configure follows the domain's settings.
func (a *app) configure() {
	if ordered := a.domain().Ordered; !ordered {
		a.order = nil
		a.routes.blocked = nil
	} else if a.order == nil {
		a.catchUp()
		a.order = newKeyOrder(a.state)
		a.routes.blocked = &a.order.blocked
		a.restored = 0
	}
	// An ordered domain may have urgent messages from before it was ordered. They must not overtake their keys.
	a.routes.urgentFirst = a.order == nil
	a.routes.exclusive = a.domain().Exclusive
	a.routes.reset()
	if a.dead != nil {
		a.dead.routes.reset()
	}
}

// addRoute admits a class, to the app's messages or to its dead letters.
func (a *app) addRoute(class *routing.Class) {
	if !class.Interest.Dead {
		a.routes.add(a, class, a.queue.oldestUnsettled(a.state))
		return
	}
	if a.dead == nil {
		a.dead = newDeadLetters(a)
	}
	a.dead.routes.add(a.dead, class, a.dead.oldest())
}

func (a *app) consumersArrived(priority int32) { a.attendance.grace.arrived(priority) }

// endConsumers refuses all the app's consumers, and those of its dead letters.
func (a *app) endConsumers(refusal wire.Refusal) {
	a.catchUp()
	a.refuseAll(refusal)
	if a.dead != nil {
		a.dead.refuseAll(refusal)
	}
}

// oldest is the lowest offset that the app, or a reader of its dead letters, may still need.
func (a *app) oldest() uint64 {
	oldest := a.queue.oldestUnsettled(a.state)
	if a.dead != nil {
		oldest = a.dead.oldest()
	}
	if a.filterScan.selector != nil {
		oldest = min(oldest, a.filterScan.cursor)
	}
	return oldest
}

// catchUp takes up what the queue has stored since the app was last looked at.
func (a *app) catchUp() {
	if next := a.queue.state.Next; a.seen < next {
		stored := a.state.Unsettled().Among(wire.Ranges{{First: a.seen, End: next}})
		a.seen = next
		a.waiting.Add(stored)
		if a.order != nil {
			a.order.add(stored)
		}
	}
}

// flush does the app's work for one turn, and returns when it next has some that no event will announce.
// Each part takes one step even if the budget is spent, so that none starves another.
func (a *app) flush(now time.Time) (due time.Time) {
	a.beginFlush()
	a.catchUp()
	due = a.attendance.grace.tick(now)
	if newEpoch := a.attendance.update(a.log); newEpoch {
		a.holdRound = a.queue.round
	}
	if restored := a.restore(); !restored {
		a.queue.revisit()
		return due
	}
	due = routing.Sooner(due, a.endDelays())
	a.filterScan.step(a)
	a.late.testMore(&a.pool)
	if a.order != nil {
		a.order.readMore(&a.pool)
	}
	a.routes.assignMore(a.filterScan.cursor)
	mayDeliver := a.expire()
	if grace := &a.attendance.grace; mayDeliver && !grace.paused() && a.holdRound <= a.queue.partition.rounds.applied {
		a.dispatch(grace.lowestPriority())
	}
	return due
}

// restore takes up some of the delays and redrives that earlier terms have logged, and reports whether none is left.
func (a *app) restore() (done bool) {
	if a.restored == none || a.state.Untried() {
		a.restored = none
		return true
	}
	part := wire.Range{First: a.restored, End: none}
	budget := a.queue.Budget()
	for run := range a.state.Retries(wire.Ranges{part}) {
		budget.Spend(work.Items(5))
		if budget.Spent() {
			part.End = run.End
			break
		}
	}
	delayed := a.delays.addRetries(a.state, a.waiting.Among(wire.Ranges{part}), a.queue.partition.time)
	a.withdraw(delayed)
	if a.order != nil {
		a.order.setAside(wire.Ranges{part})
	}
	a.restored = part.End
	return a.restored == none
}

func (a *app) stampOf(_ uint64, retry replica.Retry) wire.Stamp {
	stamp := wire.Stamp{Failures: retry.Failures, Charges: retry.Charges(), Suspect: retry.Suspect(a.domain())}
	if a.routes.exclusive {
		stamp.Epoch = a.attendance.tenure.epoch
	}
	return stamp
}

// applied follows an operation on the app. The state may be ahead of it, by the other operations of the same entry.
func (a *app) applied(op replica.Op) {
	a.catchUp()
	switch op.Kind {
	case replica.OpFail:
		delayed := a.delays.addRetries(a.state, op.Offsets, a.queue.partition.time)
		a.putBack(op.Offsets.Subtract(delayed))
		a.ended(op.Dead)
	case replica.OpSettle, replica.OpFilterOut:
		a.ended(op.Offsets)
	case replica.OpPurge, replica.OpPurgeNamed, replica.OpExpire, replica.OpExpireAged:
		a.ended(op.Offsets)
		a.revoke(op.Offsets, nil)
	case replica.OpRedrive, replica.OpRedriveNamed:
		a.joinLate(op.Dead)
	case replica.OpDue, replica.OpRetry:
		a.joinLate(op.Offsets)
		a.putBack(a.delays.messages.Take(op.Undelayed))
	}
	if a.dead != nil {
		a.dead.applied(op)
	}
}

// ended forgets messages that are no longer unsettled, and lets the next of each of their keys go.
func (a *app) ended(gone wire.Ranges) {
	a.forget(gone)
	a.filterScan.unwanted.Remove(gone)
	if a.order != nil {
		unblocked := a.order.remove(gone)
		a.routes.assignLate(a.waiting.Among(unblocked))
	}
}

// joinLate takes messages that have been redriven or have come due. Each goes behind the others of its key.
func (a *app) joinLate(messages wire.Ranges) {
	messages = a.members.Among(messages.Subtract(a.filterScan.unwanted.Among(messages)))
	if a.order != nil {
		a.order.add(messages)
		a.order.setAside(messages)
	}
	a.late.admit(&a.pool, messages)
}
