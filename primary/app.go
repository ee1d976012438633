package primary

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// sortStep bounds the messages that one turn sifts, or sorts into lanes, for one app.
const sortStep = 1 << 16

// app is where each of an app's unsettled messages is. It is in exactly one place: waiting, held by one group,
// delayed, or named by an operation that is being committed.
type app struct {
	queue   *storedQueue
	state   *replica.App
	waiting offsets.Set
	delayed delayHeap
	// redelivered has the messages that came back in this term, on which an old holder has no claim.
	redelivered offsets.Set

	// sieve is the app's own filter, or nil. All that waits below sifted matches it.
	sieve  *selector
	sifted uint64

	// lanes descend by priority. All that waits below sorted is in the lanes that should get it.
	lanes  []*lane
	sorted uint64
	clock  routing.Clock

	grace   grace
	loading bool
	// ackRound and ackOp say where this app's acks gather.
	ackRound uint64
	ackOp    int
	// crashRound holds dispatch back until a crashed consumer's messages wait again, so that they keep their place.
	crashRound uint64
}

// lane is one class of an app's consumers, and the messages that are theirs to take.
// A message is in every lane that matches it at the highest priority that does.
type lane struct {
	app      *app
	class    *routing.Class
	selector *selector
	// attended is whether the lane had consumers when the messages were sorted.
	attended bool
	arrivals uint64
	ready    offsets.Set
}

func (l *lane) priority() int32 { return l.class.Interest.Priority }

func newApp(now time.Time, q *storedQueue, state *replica.App) *app {
	a := &app{queue: q, state: state}
	a.waiting.CopyFrom(&state.Unsettled)
	a.delayRetries(now)
	a.grace.begin(q.partition.since, state.Attendance)
	a.sifted = max(state.Sifted, a.oldest())
	a.sieve = q.selectors.acquire(selectorKey{expression: state.Filter}, a.sifted)
	return a
}

// oldest is the lowest offset that the app may still need.
func (a *app) oldest() uint64 {
	if a.state.Unsettled.Empty() {
		return a.queue.state.Next
	}
	return a.state.Unsettled.Min()
}

func (a *app) add(op replica.Op) {
	op.App = a.state.ID
	a.queue.add(op)
}

func (a *app) addLane(class *routing.Class) *lane {
	class.Clock = &a.clock
	l := &lane{app: a, class: class}
	l.selector = a.queue.selectors.acquire(selectorKey{class.Interest.Topic, class.Interest.Filter}, a.oldest())
	at, _ := slices.BinarySearchFunc(a.lanes, l, func(a, b *lane) int { return cmp.Compare(b.priority(), a.priority()) })
	a.lanes = slices.Insert(a.lanes, at, l)
	a.laneChanged(l)
	return l
}

func (a *app) removeLane(l *lane) {
	a.lanes = slices.DeleteFunc(a.lanes, func(other *lane) bool { return other == l })
	a.queue.selectors.release(l.selector)
	if l.attended {
		a.unsort()
	}
}

func (a *app) laneChanged(l *lane) {
	if l.arrivals != l.class.Arrivals {
		l.arrivals = l.class.Arrivals
		a.grace.arrived(l.priority())
	}
	if attended := l.class.Consumers > 0; attended != l.attended {
		l.attended = attended
		a.unsort()
	}
}

// unsort starts the sorting again. It reads no message, since each selector remembers what it matched.
func (a *app) unsort() {
	if a.sorted > 0 {
		a.sorted = 0
		for _, l := range a.lanes {
			l.ready.Clear()
		}
	}
}

func (a *app) flush(now time.Time) (due time.Time) {
	due = routing.Sooner(a.endDelays(now), a.grace.tick(now))
	if attendance, changed := a.grace.attendance(a.lanes); changed {
		a.add(replica.Op{Kind: replica.OpAttend, Attendance: attendance})
	}
	a.sift()
	a.sortMore()
	if !a.grace.paused() && a.crashRound <= a.queue.partition.appliedRound {
		a.dispatch()
	}
	return due
}

// step returns the next waiting messages from *cursor up to end, and moves the cursor past them.
func (a *app) step(cursor *uint64, end uint64) wire.Ranges {
	if *cursor >= end {
		return nil
	}
	next := a.waiting.First(sortStep, wire.Range{First: *cursor, End: end})
	if *cursor = end; next.Len() == sortStep {
		*cursor = next[len(next)-1].End
		a.queue.Wake()
	}
	return next
}

// sift settles what the app's own filter does not match.
func (a *app) sift() {
	if a.sieve == nil {
		a.sifted = a.queue.state.Next
		return
	}
	next := a.step(&a.sifted, a.sieve.cursor)
	if unwanted := next.Subtract(a.sieve.matches.Among(next)); len(unwanted) > 0 {
		a.waiting.Remove(unwanted)
		a.add(replica.Op{Kind: replica.OpSift, Offsets: unwanted, Through: a.sifted})
	}
}

// sortMore sorts the messages that every lane's selector has seen.
func (a *app) sortMore() {
	end, attended := a.sifted, false
	for _, l := range a.lanes {
		if attended = attended || l.attended; l.attended && l.selector != nil {
			end = min(end, l.selector.cursor)
		}
	}
	if attended {
		a.sort(a.step(&a.sorted, end))
	}
}

func (a *app) sort(unsorted wire.Ranges) {
	var taken wire.Ranges
	for i, l := range a.lanes {
		if i > 0 && l.priority() != a.lanes[i-1].priority() {
			unsorted, taken = unsorted.Subtract(taken), nil
		}
		if len(unsorted) == 0 {
			return
		}
		if !l.attended {
			continue
		}
		matching := unsorted
		if l.selector != nil {
			matching = l.selector.matches.Among(unsorted)
		}
		if l.ready.Add(matching); len(matching) > 0 && l.priority() != a.lanes[len(a.lanes)-1].priority() {
			taken = taken.Union(matching)
		}
	}
}

// putBack makes messages wait again, unless they have been settled meanwhile.
func (a *app) putBack(returned wire.Ranges) {
	returned = a.state.Unsettled.Among(returned)
	a.waiting.Add(returned)
	a.redelivered.Add(returned)
	a.sort(returned.Subtract(wire.Ranges{{First: a.sorted, End: offsets.Everything.End}}))
}

// withdraw stops messages from waiting, and returns those that did.
func (a *app) withdraw(wanted wire.Ranges) wire.Ranges {
	taken := a.waiting.Take(wanted)
	if len(taken) > 0 {
		for _, l := range a.lanes {
			l.ready.Remove(taken)
		}
	}
	return taken
}
