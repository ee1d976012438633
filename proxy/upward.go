package proxy

import (
	"math"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// upwardDemand is the relay as its parent sees it: one group for each class.
type upwardDemand struct {
	byClass map[*routing.Class]*upwardGroup
	byID    map[wire.GroupID]*upwardGroup
	lastID  wire.GroupID
	lastSeq uint64
	// mostBytes, unless 0, bounds the credit of each group. While withheld is set, no group has any.
	mostBytes int64
	withheld  bool
	// next gathers the report of this turn.
	next wire.Report
}

// upwardGroup is one class of the relay, as a group of its parent. Credit is a total, so it counts all that it has received.
type upwardGroup struct {
	class *routing.Class
	// reported is the last demand that was sent.
	reported                        wire.Demand
	receivedMessages, receivedBytes int64
}

// ClassAdded declares a group to the parent.
func (r *Relay) ClassAdded(class *routing.Class) {
	d := &r.demand
	if d.byClass == nil {
		d.byClass = map[*routing.Class]*upwardGroup{}
		d.byID = map[wire.GroupID]*upwardGroup{}
	}
	d.lastID++
	g := &upwardGroup{class: class, reported: wire.Demand{Group: d.lastID}}
	d.byClass[class] = g
	d.byID[d.lastID] = g
	d.next.Added = append(d.next.Added, wire.NewGroup{Group: d.lastID, Interest: class.Interest})
}

// ClassRemoved withdraws a group. The parent takes back what is still on its way to it.
func (r *Relay) ClassRemoved(class *routing.Class) {
	d := &r.demand
	id := d.byClass[class].reported.Group
	delete(d.byClass, class)
	delete(d.byID, id)
	d.next.Removed = append(d.next.Removed, id)
}

// Settled adds a child's verdict to the report that the next Flush sends up.
func (r *Relay) Settled(g *routing.Group, s wire.Settlement, stray wire.Ranges) {
	switch s.Verdict {
	case wire.Claim:
		// The consumer's old channel may linger here, and its end must not give these messages up.
		for other, held := range g.Class.Holders(stray) {
			if other != g {
				other.Revoke(held)
			}
		}
		g.Hold(stray)
		s.Offsets = stray
	case wire.Ack:
		s.Offsets = s.Offsets.Union(stray)
	}
	if len(s.Offsets) > 0 || s.Verdict == wire.Strand {
		s.Group = r.demand.byClass[g.Class].reported.Group
		r.demand.next.Settle(s)
	}
}

// giveBack returns messages that no child has room for. The same report lowers the credit, so that they are not sent again at once.
func (d *upwardDemand) giveBack(g *upwardGroup, offsets wire.Ranges) {
	d.next.Settle(wire.Settlement{Group: g.reported.Group, Verdict: wire.Return, Offsets: offsets})
	d.update(g)
}

// offer is the part of a class's room that the relay has memory for.
func (d *upwardDemand) offer(g *upwardGroup) routing.Room {
	if d.withheld {
		return routing.Room{}
	}
	room := g.class.Room
	if d.mostBytes == 0 || room.Bytes <= d.mostBytes {
		return room
	}
	room.Bytes = d.mostBytes
	// Topping it up after each delivery would cost a report each time.
	if left := g.reported.Bytes - g.receivedBytes; left >= d.mostBytes/2 {
		room.Bytes = left
	}
	return room
}

func (d *upwardDemand) update(g *upwardGroup) {
	room := d.offer(g)
	demand := wire.Demand{
		Group:     g.reported.Group,
		Consumers: min(g.class.Consumers, math.MaxInt32),
		Weight:    min(room.Weight, math.MaxInt32),
		Messages:  min(g.receivedMessages+room.Messages, wire.MaxCredit),
		Bytes:     min(g.receivedBytes+room.Bytes, wire.MaxCredit),
	}
	if demand != g.reported {
		g.reported = demand
		d.next.Demands = append(d.next.Demands, demand)
	}
}

// report sends the parent all that has gathered in this turn.
func (d *upwardDemand) report(router *routing.Router, up *uplink) {
	for class := range router.Changed {
		d.update(d.byClass[class])
	}
	// The children's reports wait for the parent to confirm this one. Relay.forward then confirms them with Router.Pass.
	if router.NeedsBarrier() {
		d.lastSeq++
		d.next.Seq = d.lastSeq
		router.Await(d.lastSeq)
	}
	if d.next.Empty() {
		return
	}
	d.next.Channel = up.channel
	for _, part := range d.next.Split() {
		up.parent.Send(part)
	}
	d.next = wire.Report{}
}
