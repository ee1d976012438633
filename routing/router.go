// Package routing keeps what the children of a hop want and hold, chooses among equal consumers,
// and builds the frames that go down. The primary and every relay use the same code, so the result does not
// depend on the shape of the tree. It does no I/O and reads no clock; one loop owns all of it.
//
// Start with [Hop], which is what a primary or a relay implements, and [Router.Apply], which takes a child's report.
// A [Router] has a [Child] for each channel, a [Group] for each interest on a channel, and a [Class] for all the groups
// with one interest. [Group.Give] addresses messages, and [Router.Send] makes the frames. [PutCredit] is for the way up.
//
// It is a part of the broker and no API for other programs.
package routing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// Router has the children of one hop of one queue, with their groups and classes.
type Router struct {
	owner Hop
	// relay is set at an inner hop. That places messages even on a link that is backed up, since returning them would reorder them.
	relay    bool
	children []*Child
	classes  map[wire.Interest]*Class
	changed  []*Class
	serial   uint64

	// unconfirmed has the reports that have asked for a Confirm, oldest first. Those from the index awaited on have no barrier yet.
	unconfirmed []unconfirmed
	awaited     int

	// sending has the children that have been addressed since the last Send.
	sending []*Child
	// caching counts the children that have something in their batch cache.
	caching  int
	lastSend time.Time
	reserved reservation
	// stopping is nil until StopPuts, and then has the children that have yet to answer.
	stopping map[*Child]struct{}
}

type unconfirmed struct {
	child        *Child
	seq, barrier uint64
}

// NewRoot makes the router of a primary.
func NewRoot(owner Hop) *Router { return &Router{owner: owner, classes: map[wire.Interest]*Class{}} }

// NewRelay makes the router of a replica or a proxy.
func NewRelay(owner Hop) *Router {
	r := NewRoot(owner)
	r.relay = true
	return r
}

// Children lists the open channels. The list is valid until one is attached or detached.
func (r *Router) Children() []*Child { return r.children }

// Consumers counts the consumers in the whole tree below.
func (r *Router) Consumers() (count int) {
	for _, class := range r.classes {
		count += class.Consumers
	}
	return count
}

// Attach adds a channel.
func (r *Router) Attach(branch *Branch, channel wire.Channel) *Child {
	c := &Child{Branch: branch, channel: channel, router: r, position: len(r.children)}
	r.children = append(r.children, c)
	branch.children[channel] = c
	return c
}

// Detach returns a function that removes a channel, and passes a verdict on what its groups hold.
// The function stops when the owner's budget is spent, so it must be called until it reports that it is done.
func (r *Router) Detach(c *Child, verdict wire.Verdict, silence time.Duration) func() (done bool) {
	var left []wire.GroupID
	return func() bool {
		if c.closed {
			return true
		}
		if left == nil {
			left = slices.Sorted(maps.Keys(c.groups))
		}
		done := takeSome(r, &left, func(id wire.GroupID) { r.remove(c.groups[id], verdict, silence) })
		if done {
			r.children = SwapOut(r.children, c.position, func(moved *Child) { moved.position = c.position })
			c.close()
		}
		return done
	}
}

// takeSome handles the first of a list, as many as the owner's budget allows and at least one, and leaves the rest in it.
func takeSome[T any](r *Router, list *[]T, handle func(T)) (done bool) {
	for i, item := range *list {
		if i > 0 && r.owner.Budget().Spent() {
			*list = (*list)[i:]
			return false
		}
		r.owner.Budget().Spend(work.Microsecond)
		handle(item)
	}
	*list = nil
	return true
}

// SwapOut removes an item from a list whose order does not matter. The last item takes its place, and is given to moved.
func SwapOut[T any](list []T, at int, moved func(T)) []T {
	last := len(list) - 1
	list[at] = list[last]
	moved(list[at])
	return slices.Delete(list, last, last+1)
}

// Close ends every channel for a reason, and tells the owner nothing.
func (r *Router) Close(reason *model.Error) {
	for _, c := range r.children {
		c.Branch.peer.Send(&wire.Closed{Channel: c.channel, Error: reason})
		c.close()
	}
	r.children = nil
	r.reserved.end()
}

// Apply takes a child's report, as far as the owner's budget goes, and leaves the rest in it. Until it is done,
// nothing may be dispatched and no later report applied. An error is a breach of the protocol.
func (r *Router) Apply(c *Child, report *wire.Report) (done bool, err error) {
	if c.closed {
		return true, nil
	}
	admit := func(added wire.NewGroup) { err = cmp.Or(err, r.admit(c, added)) }
	demand := func(demand wire.Demand) {
		if g := c.groups[demand.Group]; g != nil {
			g.setDemand(demand)
		}
	}
	settle := func(s wire.Settlement) {
		if g := c.groups[s.Group]; g != nil {
			r.owner.Budget().Spend(work.Items(4 * len(s.Offsets)))
			r.settle(g, s)
		}
	}
	remove := func(id wire.GroupID) { r.remove(c.groups[id], wire.Return, 0) }
	if !takeSome(r, &report.Added, admit) || err != nil {
		return err != nil, err
	}
	if !takeSome(r, &report.Demands, demand) || !takeSome(r, &report.Settlements, settle) || !takeSome(r, &report.Removed, remove) {
		return false, nil
	}
	if report.Seq != 0 {
		c.reported = report.Seq
		r.unconfirmed = append(r.unconfirmed, unconfirmed{child: c, seq: report.Seq})
	}
	return true, nil
}

func (r *Router) admit(c *Child, added wire.NewGroup) error {
	switch {
	case c.groups[added.Group] != nil:
		return wire.ErrMalformed
	case len(c.groups) >= wire.MaxGroups:
		c.refuse(added.Group, wire.Refusal{Error: model.Errorf(model.CodeLimit,
			"one link has %d consumers or different filters of this queue, which is the limit: use another client or proxy", wire.MaxGroups)})
	default:
		r.add(c, added)
	}
	return nil
}

func (r *Router) add(c *Child, added wire.NewGroup) {
	class, known := r.classes[added.Interest]
	if !known {
		class = &Class{Interest: added.Interest, Clock: new(Clock), router: r}
		r.classes[added.Interest] = class
		r.owner.ClassAdded(class)
	}
	r.serial++
	g := &Group{Child: c, Class: class, id: added.Group, serial: r.serial, position: len(class.groups), addedAfter: c.reported, heapAt: -1}
	class.groups = append(class.groups, g)
	c.addGroup(g)
	if class.refusal.Error != nil {
		c.refuse(g.id, class.refusal)
	}
}

// settle ends the holding of the messages that a verdict names, unless it is a Try or a Claim, and tells the owner.
func (r *Router) settle(g *Group, s wire.Settlement) {
	named := s.Offsets
	switch {
	case s.Verdict == wire.Try:
		s.Offsets = g.Holds(named)
	case s.Verdict != wire.Claim:
		s.Offsets = g.take(named)
	case g.held.Len()+named.Len() > wire.MaxRangesLen:
		g.Recall(named)
		return
	default:
		s.Offsets = nil
	}
	r.owner.Settled(g, s, named.Subtract(s.Offsets))
}

// remove ends a group, which is nil if it has ended already.
func (r *Router) remove(g *Group, verdict wire.Verdict, silence time.Duration) {
	if g == nil {
		return
	}
	if held := g.held.All(); len(held) > 0 || verdict == wire.Strand {
		g.take(held)
		r.owner.Settled(g, wire.Settlement{Verdict: verdict, Offsets: held, Wait: silence}, nil)
	}
	g.setDemand(wire.Demand{})
	g.Child.removeGroup(g)
	class := g.Class
	class.groups = SwapOut(class.groups, g.position, func(moved *Group) { moved.position = g.position })
	if len(class.groups) == 0 {
		r.closeClass(class)
		r.owner.ClassRemoved(class)
	}
}

// Evict ends a group against its will. What it holds goes back at no cost.
func (r *Router) Evict(g *Group, reason *model.Error) {
	g.Child.refuse(g.id, wire.Refusal{Error: reason})
	r.remove(g, wire.Return, 0)
}

// closeClass lets no more groups join a class.
func (r *Router) closeClass(class *Class) {
	if r.classes[class.Interest] == class {
		delete(r.classes, class.Interest)
	}
}

// Changed yields, once, each class whose consumers or credit have changed since it was last called.
func (r *Router) Changed(yield func(*Class) bool) {
	for i, class := range r.changed {
		class.changed = false
		if len(class.groups) > 0 && !yield(class) {
			r.changed = r.changed[i+1:]
			return
		}
	}
	clear(r.changed)
	r.changed = r.changed[:0]
}

// NeedsBarrier reports whether a child has asked for a Confirm since the last Await.
func (r *Router) NeedsBarrier() bool { return r.awaited < len(r.unconfirmed) }

// Await gives a barrier to the reports that have come since the last call, and they are confirmed when it is passed.
// A barrier is a number of the hop's choosing, such as that of a round. It must not be lower than an earlier one.
func (r *Router) Await(barrier uint64) {
	for ; r.awaited < len(r.unconfirmed); r.awaited++ {
		r.unconfirmed[r.awaited].barrier = barrier
	}
}

// Pass confirms the reports that waited for this barrier or an earlier one.
func (r *Router) Pass(barrier uint64) {
	passed := 0
	for ; passed < r.awaited && r.unconfirmed[passed].barrier <= barrier; passed++ {
		u := r.unconfirmed[passed]
		u.child.confirmed = u.seq
	}
	for _, u := range r.unconfirmed[:passed] {
		if u.child.confirmed == u.seq {
			u.child.Send(&wire.Confirm{Channel: u.child.channel, Seq: u.seq})
		}
	}
	r.unconfirmed = slices.Delete(r.unconfirmed, 0, passed)
	r.awaited -= passed
}

// StopPuts asks every child to stop putting, once. Each must have been sent Opened, and none may be attached afterwards.
func (r *Router) StopPuts() {
	if r.Stopping() {
		return
	}
	r.stopping = map[*Child]struct{}{}
	for _, c := range r.children {
		r.stopping[c] = struct{}{}
		c.Send(&wire.StopPuts{Channel: c.channel})
	}
}

// Stopping reports whether StopPuts has been called.
func (r *Router) Stopping() bool { return r.stopping != nil }

// PutsStopped reports whether every child has answered StopPuts, or has left.
func (r *Router) PutsStopped() bool { return r.Stopping() && len(r.stopping) == 0 }

// StoppedPuts takes the child's answer to StopPuts.
func (c *Child) StoppedPuts() { delete(c.router.stopping, c) }
