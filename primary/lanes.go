package primary

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// sortStep bounds the messages that one turn sifts, or sorts into lanes, for one app.
const sortStep = 1 << 16

// lane is one class of an app's consumers, and the messages that are theirs to take. A message is in every
// serving lane that matches it at the highest priority that does or, if the domain spills, at any.
type lane struct {
	app      *app
	class    *routing.Class
	selector *selector
	// attended is whether the lane had consumers when the messages were sorted.
	attended bool
	arrivals uint64
	ready    [2]offsets.Set
}

type urgency int

const (
	ordinary urgency = iota
	urgent
)

func (l *lane) priority() int32 { return l.class.Interest.Priority }

func (l *lane) serving() bool { return l.attended && (!l.app.exclusive() || l.app.turn.lane == l) }

func (l *lane) held() (held int) {
	for _, g := range l.class.Groups() {
		held += g.Held()
	}
	return held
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
			l.ready[ordinary].Clear()
			l.ready[urgent].Clear()
		}
	}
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

// sortMore sorts the messages that every serving lane's selector has seen.
func (a *app) sortMore() {
	end, served := a.sifted, false
	for _, l := range a.lanes {
		if served = served || l.serving(); l.serving() && l.selector != nil {
			end = min(end, l.selector.cursor)
		}
	}
	if served {
		a.sort(a.step(&a.sorted, end))
	}
}

// sortLate sorts those of some waiting messages that sortMore has already passed.
func (a *app) sortLate(waiting wire.Ranges) {
	a.sort(waiting.Subtract(wire.Ranges{offsets.From(a.sorted)}))
}

func (a *app) sort(unsorted wire.Ranges) {
	if a.order != nil {
		unsorted = unsorted.Subtract(a.order.blocked.Among(unsorted))
	}
	if a.heedsUrgency() {
		first := a.queue.state.Urgent.Among(unsorted)
		a.sortAs(urgent, first)
		unsorted = unsorted.Subtract(first)
	}
	a.sortAs(ordinary, unsorted)
}

// heedsUrgency is false in an ordered domain, which may have urgent messages from before it was.
func (a *app) heedsUrgency() bool { return a.order == nil && !a.dead && !a.queue.state.Urgent.Empty() }

func (a *app) sortAs(urgency urgency, unsorted wire.Ranges) {
	var taken wire.Ranges
	for i, l := range a.lanes {
		if i > 0 && l.priority() != a.lanes[i-1].priority() {
			unsorted, taken = unsorted.Subtract(taken), nil
		}
		if len(unsorted) == 0 {
			return
		}
		if !l.serving() {
			continue
		}
		matching := unsorted
		if l.selector != nil {
			matching = l.selector.matches.Among(unsorted)
		}
		if l.ready[urgency].Add(matching); len(matching) > 0 && l.priority() != a.lanes[len(a.lanes)-1].priority() && !a.domain().Spill {
			taken = taken.Union(matching)
		}
	}
}
