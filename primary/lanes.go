package primary

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

// sortStep bounds the messages that one turn sifts, or sorts into lanes, for one app.
const sortStep = 1 << 16

const (
	// maxSortWork bounds one pass over an app's lanes, as far as that can be cut.
	maxSortWork = 4 * work.Millisecond
	// sortWork is what it costs to put one message into one lane.
	sortWork = 25
)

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
	expression, _ := filter.Resolve(class.Interest.Filter) // It was checked when the class was added.
	l.selector = a.queue.selectors.acquire(selectorKey{class.Interest.Topic, expression}, a.oldest())
	at, _ := slices.BinarySearchFunc(a.lanes, l, func(a, b *lane) int { return cmp.Compare(b.priority(), a.priority()) })
	a.lanes = slices.Insert(a.lanes, at, l)
	a.laneChanged(l)
	return l
}

func (a *app) removeLane(l *lane) {
	if at := slices.Index(a.lanes, l); at >= 0 {
		a.lanes = slices.Delete(a.lanes, at, at+1)
	}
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

// takeFromLanes is for messages that no longer wait.
func (a *app) takeFromLanes(gone wire.Ranges) {
	if work.Items(len(gone)*len(a.lanes)) > maxSortWork && len(gone) > 1 {
		a.unsort()
		return
	}
	for i := 0; i < len(a.lanes) && len(gone) > 0; i++ {
		a.lanes[i].ready[ordinary].Remove(gone)
		a.lanes[i].ready[urgent].Remove(gone)
	}
}

// passOver moves a cursor past the next waiting messages, which were looked for up to end.
func (a *app) passOver(cursor *uint64, next wire.Ranges, end uint64, all bool) {
	if all {
		*cursor = end
		return
	}
	*cursor = next[len(next)-1].End
	a.queue.revisit()
}

// sift settles what the app's own filter does not match.
func (a *app) sift() {
	if a.sieve == nil {
		a.sifted = a.queue.state.Next
		return
	}
	end := a.sieve.cursor()
	if a.sifted >= end {
		return
	}
	next := a.waiting.First(sortStep, wire.Range{First: a.sifted, End: end})
	a.passOver(&a.sifted, next, end, next.Len() < sortStep)
	a.queue.Budget().Spend(work.Units(2 * sortWork * next.Len()))
	if unwanted := next.Subtract(a.sieve.matches.Among(next)); len(unwanted) > 0 {
		a.waiting.Remove(unwanted)
		a.add(replica.Op{Kind: replica.OpSift, Offsets: unwanted, Through: a.sifted})
	}
}

// sortMore sorts some of the messages that every serving lane's selector has seen.
func (a *app) sortMore() {
	end, served := a.sifted, false
	for _, l := range a.lanes {
		served = served || l.serving()
		if l.serving() && l.selector != nil {
			end = min(end, l.selector.cursor())
		}
	}
	if !served || a.sorted >= end {
		return
	}
	next := a.waiting.First(sortStep, wire.Range{First: a.sorted, End: end})
	all, cost := next.Len() < sortStep, a.sortingWork(next)
	for ; cost > maxSortWork && next.Len() > 1; cost = a.sortingWork(next) {
		next, _ = next.Cut(max(next.Len()/int(1+cost/maxSortWork), 1))
		all = false
	}
	a.passOver(&a.sorted, next, end, all)
	a.queue.Budget().Spend(cost)
	a.sort(next)
}

// sortingWork is the most that it can cost to sort some messages.
func (a *app) sortingWork(messages wire.Ranges) (cost work.Units) {
	if len(messages) == 0 {
		return 0
	}
	count, span := messages.Len(), wire.Range{First: messages[0].First, End: messages[len(messages)-1].End}
	// Counting each selector's matches is worth its own cost only where they could be many.
	few := work.Units(sortWork*count*len(a.lanes)) < maxSortWork/4
	for _, l := range a.lanes {
		switch {
		case l.selector == nil:
			cost += work.Items(len(messages))
		case few:
			cost += work.Units(sortWork * count)
		default:
			cost += work.Units(sortWork * min(count, l.selector.matches.Count(span)))
		}
	}
	return cost
}

// sortLate sorts those of some waiting messages that sortMore has already passed. If they are too many, it leaves them to that.
func (a *app) sortLate(waiting wire.Ranges) {
	passed := waiting.Subtract(wire.Ranges{offsets.From(a.sorted)})
	cost := a.sortingWork(passed)
	if cost > maxSortWork && passed.Len() > 1 {
		a.unsort()
		a.queue.revisit()
		return
	}
	a.queue.Budget().Spend(cost)
	a.sort(passed)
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
		l.ready[urgency].Add(matching)
		if len(matching) > 0 && l.priority() != a.lanes[len(a.lanes)-1].priority() && !a.domain().Spill {
			taken = taken.Union(matching)
		}
	}
}
