package primary

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

const (
	// assignStep bounds the messages that one turn scans with an app's filter, or assigns to the routes of one pool.
	assignStep = 1 << 16
	// maxAssignWork bounds one pass over a pool's routes, unless that is for a single message.
	maxAssignWork = 4 * work.Millisecond
	// assignWork is what it costs to assign one message to one route.
	assignWork = 25
)

// route is one class of consumers in a pool, with the waiting messages that it may take.
type route struct {
	owner routeOwner
	table *routeTable
	class *routing.Class
	// selector is nil if the class wants every message.
	selector *selector
	// attended says whether the class had consumers at the last refresh, and arrivals is its Arrivals then.
	attended bool
	arrivals uint64
	// ready has the messages that are assigned to the route, by urgency.
	ready [2]offsets.Set
}

// routeOwner is an app, or its dead letters.
type routeOwner interface {
	settle(g *routing.Group, s wire.Settlement, stray wire.Ranges)
	consumersArrived(priority int32)
}

type urgency int

const (
	ordinary urgency = iota
	urgent
)

func (r *route) priority() int32 { return r.class.Interest.Priority }

func (r *route) consumerID() wire.ConsumerID { return r.class.Interest.ConsumerID }

// serving reports whether messages are assigned to the route.
func (r *route) serving() bool { return r.attended && (!r.table.exclusive || r.table.active == r) }

func (r *route) held() (held int) {
	for _, g := range r.class.Groups() {
		held += g.Held()
	}
	return held
}

// refresh follows a change in the number of the class's consumers.
func (r *route) refresh() {
	if r.arrivals != r.class.Arrivals {
		r.arrivals = r.class.Arrivals
		r.owner.consumersArrived(r.priority())
	}
	if attended := r.class.Consumers > 0; attended != r.attended {
		r.attended = attended
		r.table.reset()
	}
}

// routeTable assigns a pool's waiting messages to routes. A message is assigned to every serving route that matches it,
// at the highest priority that has such a route or, if the domain spills, at every priority.
type routeTable struct {
	queue   *storedQueue
	waiting *offsets.Set
	// list descends by priority.
	list []*route
	// assigned is the offset below which every waiting message that is not blocked has been assigned.
	assigned uint64
	// clock is shared by all the classes, so that they share evenly with each other.
	clock routing.Clock

	// blocked, unless nil, has the messages that key order holds back.
	blocked *offsets.Set
	// urgentFirst lets the queue's urgent messages overtake the others.
	urgentFirst bool
	// If exclusive is set, only the active route serves, and none does while that is nil.
	exclusive bool
	active    *route
}

// add makes a route for a class, which may need messages from the offset oldest on.
func (t *routeTable) add(owner routeOwner, class *routing.Class, oldest uint64) {
	class.Clock = &t.clock
	r := &route{owner: owner, table: t, class: class}
	expression, _ := filter.Resolve(class.Interest.Filter) // It was checked when the class was added.
	r.selector = t.queue.selectors.acquire(selectorKey{class.Interest.Topic, expression}, oldest)
	at, _ := slices.BinarySearchFunc(t.list, r, func(a, b *route) int { return cmp.Compare(b.priority(), a.priority()) })
	t.list = slices.Insert(t.list, at, r)
	t.queue.routes[class] = r
	r.refresh()
}

func (t *routeTable) remove(r *route) {
	if at := slices.Index(t.list, r); at >= 0 {
		t.list = slices.Delete(t.list, at, at+1)
	}
	delete(t.queue.routes, r.class)
	t.queue.selectors.release(r.selector)
	if r.attended {
		t.reset()
	}
}

// count sums the consumers of all the routes, and the messages that they hold.
func (t *routeTable) count() (consumers, held int) {
	for _, r := range t.list {
		consumers += r.class.Consumers
		held += r.held()
	}
	return consumers, held
}

// reset drops all assignments. Making them again reads no message, since each selector remembers what it has matched.
func (t *routeTable) reset() {
	if t.assigned > 0 {
		t.assigned = 0
		for _, r := range t.list {
			r.ready[ordinary].Clear()
			r.ready[urgent].Clear()
		}
	}
}

// unassign takes messages that no longer wait out of all routes. If that would be too much work, it resets the table.
func (t *routeTable) unassign(gone wire.Ranges) {
	if work.Items(len(gone)*len(t.list)) > maxAssignWork && len(gone) > 1 {
		t.reset()
		return
	}
	for i := 0; i < len(t.list) && len(gone) > 0; i++ {
		t.list[i].ready[ordinary].Remove(gone)
		t.list[i].ready[urgent].Remove(gone)
	}
}

// unassignAll is unassign for a set, which may have any number of runs.
func (t *routeTable) unassignAll(gone *offsets.Set) {
	for _, r := range t.list {
		r.ready[ordinary].TakeAll(gone)
		r.ready[urgent].TakeAll(gone)
	}
	t.queue.Budget().Spend(work.Units(len(t.list)) * work.Microsecond)
}

// assignMore assigns a bounded number of the waiting messages below end, as far as every serving route's selector has seen them.
func (t *routeTable) assignMore(end uint64) {
	served := false
	for _, r := range t.list {
		served = served || r.serving()
		if r.serving() && r.selector != nil {
			end = min(end, r.selector.cursor())
		}
	}
	if !served || t.assigned >= end {
		return
	}
	next := t.waiting.First(assignStep, wire.Range{First: t.assigned, End: end})
	more := next.Len() == assignStep
	cost := t.costOf(next)
	for cost > maxAssignWork && next.Len() > 1 {
		next, _ = next.Cut(max(next.Len()/int(1+cost/maxAssignWork), 1))
		cost = t.costOf(next)
		more = true
	}
	t.assigned = end
	if more {
		t.assigned = next[len(next)-1].End
		t.queue.revisit()
	}
	t.queue.Budget().Spend(cost)
	t.assign(next)
}

// assignLate assigns messages that have come back or been unblocked, as far as assignMore has passed them already.
// If that would be too much work, it resets the table.
func (t *routeTable) assignLate(waiting wire.Ranges) {
	passed := waiting.Subtract(wire.Ranges{offsets.From(t.assigned)})
	cost := t.costOf(passed)
	if cost > maxAssignWork && passed.Len() > 1 {
		t.reset()
		t.queue.revisit()
		return
	}
	t.queue.Budget().Spend(cost)
	t.assign(passed)
}

// costOf is the most work that it can take to assign some messages.
func (t *routeTable) costOf(messages wire.Ranges) (cost work.Units) {
	if len(messages) == 0 {
		return 0
	}
	count := messages.Len()
	span := wire.Range{First: messages[0].First, End: messages[len(messages)-1].End}
	// Counting each selector's matches has a cost of its own, which is worth paying only if there could be many.
	few := work.Units(assignWork*count*len(t.list)) < maxAssignWork/4
	for _, r := range t.list {
		switch {
		case r.selector == nil:
			cost += work.Items(len(messages))
		case few:
			cost += work.Units(assignWork * count)
		default:
			cost += work.Units(assignWork * min(count, r.selector.matches.Count(span)))
		}
	}
	return cost
}

func (t *routeTable) hasUrgent() bool { return t.urgentFirst && !t.queue.state.Urgent.Empty() }

func (t *routeTable) assign(messages wire.Ranges) {
	if t.blocked != nil {
		messages = messages.Subtract(t.blocked.Among(messages))
	}
	if t.hasUrgent() {
		first := t.queue.state.Urgent.Among(messages)
		t.assignAs(urgent, first)
		messages = messages.Subtract(first)
	}
	t.assignAs(ordinary, messages)
}

// assignAs goes down the priorities. Unless the domain spills, each is offered only what no higher one has matched.
func (t *routeTable) assignAs(urgency urgency, offered wire.Ranges) {
	var taken wire.Ranges
	for i, r := range t.list {
		if i > 0 && r.priority() != t.list[i-1].priority() {
			offered = offered.Subtract(taken)
			taken = nil
		}
		if len(offered) == 0 {
			return
		}
		if !r.serving() {
			continue
		}
		matching := offered
		if r.selector != nil {
			matching = r.selector.matches.Among(offered)
		}
		r.ready[urgency].Add(matching)
		isLowest := r.priority() == t.list[len(t.list)-1].priority()
		if len(matching) > 0 && !isLowest && !t.queue.state.Domain.Spill {
			taken = taken.Union(matching)
		}
	}
}
