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
	a.filterScan.cursor = max(state.FilteredTo, q.oldestUnsettled(state))
	a.filterScan.selector = q.selectors.acquire(selectorKey{expression: state.Filter}, a.filterScan.cursor)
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
	if a.dead != nil {
		return a.dead.oldest()
	}
	return a.queue.oldestUnsettled(a.state)
}

// catchUp takes up what the queue has stored since the app was last looked at.
func (a *app) catchUp() {
	if next := a.queue.state.Next; a.seen < next {
		a.add(a.state.Unsettled().Among(wire.Ranges{{First: a.seen, End: next}}))
		a.seen = next
	}
}

func (a *app) add(messages wire.Ranges) {
	a.waiting.Add(messages)
	if a.order != nil {
		a.order.add(messages)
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
	a.filterScan.step(&a.pool)
	if a.order != nil {
		a.order.readMore(&a.pool)
	}
	a.routes.assignMore(a.filterScan.cursor)
	a.expire()
	if grace := &a.attendance.grace; !grace.paused() && a.holdRound <= a.queue.partition.rounds.applied {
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
		a.order.setAside(a.state, wire.Ranges{part})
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
	case replica.OpPurge, replica.OpExpire:
		a.ended(op.Offsets)
		a.revoke(op.Offsets, nil)
	case replica.OpRedrive:
		a.redriven(op.Dead)
	}
	if a.dead != nil {
		a.dead.applied(op)
	}
}

// ended forgets messages that are no longer unsettled, and lets the next of each of their keys go.
func (a *app) ended(gone wire.Ranges) {
	a.forget(gone)
	if a.order != nil {
		unblocked := a.order.remove(gone)
		a.routes.assignLate(a.waiting.Among(unblocked))
	}
}

// redriven takes dead letters back. They may be older than anything that the selectors remember.
func (a *app) redriven(letters wire.Ranges) {
	letters = a.members.Among(letters)
	if len(letters) == 0 {
		return
	}
	a.add(letters)
	if a.order != nil {
		a.order.setAside(a.state, letters)
	}
	for _, r := range a.routes.list {
		a.queue.selectors.cover(r.selector, letters[0].First)
	}
	a.routes.reset()
}

// appFilterScan settles the messages that an app's own filter does not match, so that they never pile up for the app.
type appFilterScan struct {
	// selector is nil if the app wants every message.
	selector *selector
	// cursor is the offset below which every waiting message matches.
	cursor uint64
}

// step scans a bounded number of the waiting messages that the selector has seen.
func (s *appFilterScan) step(p *pool) {
	if s.selector == nil {
		s.cursor = p.queue.state.Next
		return
	}
	end := s.selector.cursor()
	if s.cursor >= end {
		return
	}
	next := p.waiting.First(assignStep, wire.Range{First: s.cursor, End: end})
	s.cursor = end
	if next.Len() == assignStep {
		s.cursor = next[len(next)-1].End
		p.queue.revisit()
	}
	p.queue.Budget().Spend(work.Units(2 * assignWork * next.Len()))
	if unwanted := next.Subtract(s.selector.matches.Among(next)); len(unwanted) > 0 {
		p.waiting.Remove(unwanted)
		p.log(replica.Op{Kind: replica.OpFilterOut, Offsets: unwanted, Through: s.cursor})
	}
}
