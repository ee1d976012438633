package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// app is where each of an app's unsettled messages is, in one generation. It is in exactly one place: waiting,
// held by one group, delayed, or named by an operation that is being committed.
// Another of these does the same for the app's dead letters, from when somebody asks for them.
type app struct {
	queue      *storedQueue
	state      *replica.App
	generation uint64
	dead       bool
	letters    *app

	// waiting lacks what the queue has stored from the offset seen on, until catchUp.
	waiting offsets.Set
	seen    uint64
	delays  delays
	// restored is the offset below which the delays and redrives in the log have been taken up, or none when all have.
	restored uint64
	// redelivered has the messages that came back in this term, on which an old holder has no claim.
	redelivered offsets.Set
	// tried has the held suspects that an application has been given.
	tried offsets.Set
	// expired is the offset below which expiry has been logged.
	expired uint64

	// sieve is the app's own filter, or nil. All that waits below sifted matches it.
	sieve  *selector
	sifted uint64
	// order is nil unless the domain is ordered.
	order *keyOrder

	// lanes descend by priority. All that waits below sorted, and that no key blocks, is in the lanes that should get it.
	lanes  []*lane
	sorted uint64
	clock  routing.Clock

	grace  grace
	turn   turn
	reader reader
	// ackRound and ackOp say where this app's acks gather.
	ackRound uint64
	ackOp    int
	// holdRound holds dispatch back until it is applied: so that a crashed consumer's messages keep their place,
	// and so that no epoch is used before it is in the log.
	holdRound uint64
}

func newApp(q *storedQueue, state *replica.App) *app {
	a := &app{queue: q, state: state, generation: state.Generation, seen: q.state.Next}
	a.waiting.CopyFrom(a.pool())
	a.turn = turn{consumerID: state.Attendance.Active, epoch: state.Attendance.Epoch}
	a.grace.begin(q.partition.since, state.Attendance)
	a.sifted = max(state.Sifted, a.oldest())
	a.sieve = q.selectors.acquire(selectorKey{expression: state.Filter}, a.sifted)
	a.configure()
	a.restore()
	return a
}

func (a *app) deadLetters() *app {
	if a.letters == nil {
		a.letters = &app{queue: a.queue, state: a.state, generation: a.generation, dead: true, restored: none}
		a.letters.waiting.CopyFrom(a.letters.pool())
	}
	return a.letters
}

// pool is the state's unsettled messages or, for that side, its dead letters.
func (a *app) pool() *offsets.Set {
	if a.dead {
		return &a.state.Dead
	}
	return a.state.Unsettled()
}

// sides yields the app, and its dead letters if they have been asked for.
func (a *app) sides(yield func(*app) bool) {
	if yield(a) && a.letters != nil {
		yield(a.letters)
	}
}

func (a *app) domain() *model.Domain { return &a.queue.state.Domain }

// configure follows the domain's settings.
func (a *app) configure() {
	if ordered := a.domain().Ordered; !ordered {
		a.order = nil
	} else if a.order == nil {
		a.catchUp()
		a.order, a.restored = newKeyOrder(a.state), 0
	}
	a.unsort()
}

// refuseAll ends the app's consumers. What their groups hold or say from then on means nothing.
func (a *app) refuseAll(refusal wire.Refusal) {
	for side := range a.sides {
		lanes := side.lanes
		side.lanes = nil
		for _, l := range slices.Backward(lanes) {
			for _, g := range l.class.Groups() {
				side.putBack(g.Holds(wire.Ranges{offsets.Everything}))
			}
			delete(a.queue.lanes, l.class)
			side.removeLane(l)
			l.class.RefuseWith(refusal)
		}
	}
}

// oldest is the lowest offset that the app may still need. Any message that is unsettled may become a dead letter.
func (a *app) oldest() uint64 {
	oldest := a.queue.state.Next
	if !a.state.Unsettled().Empty() {
		oldest = a.state.Unsettled().Min()
	}
	if a.dead && !a.pool().Empty() {
		oldest = min(oldest, a.pool().Min())
	}
	return oldest
}

func (a *app) add(op replica.Op) {
	op.App, op.Generation = a.state.ID, a.generation
	a.queue.add(op)
}

// catchUp takes up what the queue has stored since the app was last looked at. It must come before any use of waiting.
func (a *app) catchUp() {
	if next := a.queue.state.Next; !a.dead && a.seen < next {
		a.stored(a.pool().Among(wire.Ranges{{First: a.seen, End: next}}))
		a.seen = next
	}
}

func (a *app) stored(added wire.Ranges) {
	a.waiting.Add(added)
	if a.order != nil {
		a.order.add(added)
	}
}

// flush is the app's turn. Each part of it takes one step even if the budget is spent, so that none starves another.
func (a *app) flush(now time.Time) (due time.Time) {
	a.queue.Budget().Spend(work.Items(2 + 3*len(a.lanes)))
	a.reader.resume(a.queue.partition)
	a.catchUp()
	if !a.dead {
		due = a.attend(now)
	}
	if !a.restore() {
		a.queue.revisit()
		return due
	}
	due = routing.Sooner(due, a.endDelays())
	a.sift()
	a.readKeys()
	a.sortMore()
	a.expire()
	if !a.grace.paused() && a.holdRound <= a.queue.partition.appliedRound {
		a.dispatch(now)
	}
	return due
}

// expire does not wait for the partition's sweep, so that nothing is delivered after its time:
// not even a message that comes back while its expiry is being committed.
func (a *app) expire() {
	p := a.queue.partition
	if len(a.lanes) == 0 {
		return
	}
	through := a.queue.state.ExpiredBelow(a.state, p.time, p.packs(a.queue.Budget()))
	if through == 0 {
		return
	}
	a.withdrawBelow(through)
	if through > a.expired {
		a.expired = through
		a.add(replica.Op{Kind: replica.OpExpire, Through: through})
	}
}

// putBack makes messages wait again, unless they have been settled meanwhile.
func (a *app) putBack(returned wire.Ranges) {
	a.catchUp()
	returned = a.pool().Among(returned)
	a.waiting.Add(returned)
	a.redelivered.Add(returned)
	a.tried.Remove(returned)
	a.sortLate(returned)
}

// withdraw stops messages from waiting, and returns those that did.
func (a *app) withdraw(wanted wire.Ranges) wire.Ranges {
	a.catchUp()
	taken := a.waiting.Take(wanted)
	a.takeFromLanes(taken)
	return taken
}

// withdrawBelow is withdraw for all before an offset, however many runs that is.
func (a *app) withdrawBelow(end uint64) {
	if !a.waiting.Empty() && a.waiting.Min() < end {
		gone := wire.Ranges{{First: a.waiting.Min(), End: end}}
		a.waiting.Remove(gone)
		a.takeFromLanes(gone)
	}
}

// forget is for messages that have left the pool. One may wait, if another holder gave it back while its ack was being committed.
func (a *app) forget(gone wire.Ranges) {
	a.withdraw(gone)
	a.delays.remove(gone)
	a.redelivered.Remove(gone)
	a.tried.Remove(gone)
	if a.order != nil {
		a.sortLate(a.waiting.Among(a.order.remove(gone)))
	}
}

// applied follows an operation on the app. The state may be ahead, by the other operations of the same entry.
func (a *app) applied(op replica.Op) {
	a.catchUp()
	switch op.Kind {
	case replica.OpFail:
		a.putBack(op.Offsets.Subtract(a.delayRetries(op.Offsets)))
		a.forget(op.Dead)
		if a.letters != nil {
			a.letters.putBack(op.Dead)
		}
		return
	case replica.OpSettle, replica.OpSift:
		a.forget(op.Offsets)
	case replica.OpPurge, replica.OpExpire:
		a.forget(op.Offsets)
		a.revoke(op.Offsets, nil)
	case replica.OpRedrive:
		a.revive(op.Dead)
	}
	if a.letters != nil {
		a.letters.forget(op.Dead)
		a.letters.revoke(op.Dead, nil)
	}
}

// revive takes dead letters back. They may be older than anything that the selectors remember.
func (a *app) revive(letters wire.Ranges) {
	letters = a.pool().Among(letters)
	if len(letters) == 0 {
		return
	}
	a.stored(letters)
	if a.order != nil {
		a.order.setAside(a.state, letters)
	}
	for _, l := range a.lanes {
		a.queue.selectors.cover(l.selector, letters[0].First)
	}
	a.unsort()
}
