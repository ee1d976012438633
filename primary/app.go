package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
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
	// pool is the state's Unsettled or, if dead is set, its Dead.
	pool    *offsets.Set
	dead    bool
	letters *app

	waiting offsets.Set
	delays  delays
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

	grace   grace
	turn    turn
	loading bool
	// ackRound and ackOp say where this app's acks gather.
	ackRound uint64
	ackOp    int
	// holdRound holds dispatch back until it is applied: so that a crashed consumer's messages keep their place,
	// and so that no epoch is used before it is in the log.
	holdRound uint64
}

func newApp(now time.Time, q *storedQueue, state *replica.App) *app {
	a := &app{queue: q, state: state, generation: state.Generation, pool: &state.Unsettled}
	a.waiting.CopyFrom(a.pool)
	if !state.Untried() {
		a.waiting.Remove(a.delayRetries(now, wire.Ranges{offsets.Everything}))
	}
	a.turn = turn{seat: state.Attendance.Active, epoch: state.Attendance.Epoch}
	a.grace.begin(q.partition.since, state.Attendance)
	a.sifted = max(state.Sifted, a.oldest())
	a.sieve = q.selectors.acquire(selectorKey{expression: state.Filter}, a.sifted)
	a.configure()
	return a
}

func (a *app) deadLetters() *app {
	if a.letters == nil {
		a.letters = &app{queue: a.queue, state: a.state, generation: a.generation, pool: &a.state.Dead, dead: true}
		a.letters.waiting.CopyFrom(a.letters.pool)
	}
	return a.letters
}

// sides yields the app, and its dead letters if they have been asked for.
func (a *app) sides(yield func(*app) bool) {
	if yield(a) && a.letters != nil {
		yield(a.letters)
	}
}

func (a *app) domain() *wire.Domain { return &a.queue.state.Domain }

// configure follows the domain's settings.
func (a *app) configure() {
	if ordered := a.domain().Ordered; !ordered {
		a.order = nil
	} else if a.order == nil {
		a.order = newKeyOrder(a.state)
	}
	a.unsort()
}

// refuseAll ends the app's consumers. What their groups hold or say from then on means nothing.
func (a *app) refuseAll(refusal wire.Refusal) {
	for side := range a.sides {
		for len(side.lanes) > 0 {
			class := side.lanes[len(side.lanes)-1].class
			for _, g := range class.Groups() {
				side.putBack(g.Holds(wire.Ranges{offsets.Everything}))
			}
			a.queue.ClassRemoved(class)
			class.RefuseWith(refusal)
		}
	}
}

// oldest is the lowest offset that the app may still need. Any message that is unsettled may become a dead letter.
func (a *app) oldest() uint64 {
	oldest := a.queue.state.Next
	if !a.state.Unsettled.Empty() {
		oldest = a.state.Unsettled.Min()
	}
	if a.dead && !a.pool.Empty() {
		oldest = min(oldest, a.pool.Min())
	}
	return oldest
}

func (a *app) add(op replica.Op) {
	op.App, op.Generation = a.state.ID, a.generation
	a.queue.add(op)
}

func (a *app) stored(added wire.Ranges) {
	if a.waiting.Add(added); a.order != nil {
		a.order.add(added)
	}
}

func (a *app) flush(now time.Time) (due time.Time) {
	due = a.endDelays(now)
	a.expire(now)
	if !a.dead {
		due = routing.Sooner(due, a.attend(now))
	}
	a.sift()
	a.readKeys()
	a.sortMore()
	if !a.grace.paused() && a.holdRound <= a.queue.partition.appliedRound {
		a.dispatch(now)
	}
	return due
}

// expire does not wait for the partition's sweep, so that nothing is delivered after its time:
// not even a message that comes back while its expiry is being committed.
func (a *app) expire(now time.Time) {
	through := a.queue.state.ExpiredBelow(a.state, now)
	if through == 0 {
		return
	}
	if a.withdraw(offsets.Below(through)); through > a.expired {
		a.expired = through
		a.add(replica.Op{Kind: replica.OpExpire, Through: through})
	}
}

// putBack makes messages wait again, unless they have been settled meanwhile.
func (a *app) putBack(returned wire.Ranges) {
	returned = a.pool.Among(returned)
	a.waiting.Add(returned)
	a.redelivered.Add(returned)
	a.tried.Remove(returned)
	a.sortLate(returned)
}

// withdraw stops messages from waiting, and returns those that did.
func (a *app) withdraw(wanted wire.Ranges) wire.Ranges {
	taken := a.waiting.Take(wanted)
	if len(taken) > 0 {
		for _, l := range a.lanes {
			l.ready[ordinary].Remove(taken)
			l.ready[urgent].Remove(taken)
		}
	}
	return taken
}

// forget is for messages that have left the pool. One may wait, if another holder gave it back while its ack was being committed.
func (a *app) forget(gone wire.Ranges) {
	a.withdraw(gone)
	a.delays.remove(gone)
	a.redelivered.Remove(gone)
	if a.tried.Remove(gone); a.order != nil {
		a.sortLate(a.waiting.Among(a.order.remove(gone)))
	}
}

// applied follows an operation on the app. The state may be ahead, by the other operations of the same entry.
func (a *app) applied(now time.Time, op replica.Op) {
	switch op.Kind {
	case replica.OpFail:
		a.putBack(op.Offsets.Subtract(a.delayRetries(now, op.Offsets)))
		if a.forget(op.Dead); a.letters != nil {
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
	if letters = a.pool.Among(letters); len(letters) == 0 {
		return
	}
	if a.stored(letters); a.order != nil {
		a.order.setAside(a.state, letters)
	}
	for _, l := range a.lanes {
		l.selector.cover(letters[0].First)
	}
	a.unsort()
}
