package routing

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// maxRoom keeps the sum of many groups' room from overflowing.
const maxRoom = 1 << 36

// Group stands for the consumers on one channel that have the same interest.
type Group struct {
	Child *Child
	Class *Class

	id       wire.GroupID
	serial   uint64
	position int
	// addedAfter is the child's last numbered report before the one that added the group.
	addedAfter uint64
	demand     wire.Demand
	// sentMessages and sentBytes are totals, like those of the demand.
	sentMessages, sentBytes int64
	held                    offsets.Set
	// offered is the group's present part of Class.Room.
	offered Room

	// pass is the number of messages that each of its consumers has had, on the class's Clock.
	pass float64
	// heapAt is its place in Class.open, or -1.
	heapAt int
}

// Room is how much some consumers can take now.
type Room struct {
	// Weight is the number of them that are not full.
	Weight          int
	Messages, Bytes int64
}

// Consumers is the number of consumers, or subscribers, in the group.
func (g *Group) Consumers() int { return g.demand.Consumers }

// Held is the number of messages that the group holds.
func (g *Group) Held() int { return g.held.Len() }

// ID is the child's number for the group.
func (g *Group) ID() wire.GroupID { return g.id }

// Oldest is the lowest offset that the group holds, or nil.
func (g *Group) Oldest() *uint64 {
	if g.held.Empty() {
		return nil
	}
	return new(g.held.Min())
}

// Full reports whether the group's consumers have no room.
func (g *Group) Full() bool { return g.demand.Consumers > 0 && g.offered.Weight == 0 }

// Holds returns those of the offsets that the group holds.
func (g *Group) Holds(offsets wire.Ranges) wire.Ranges { return g.held.Among(offsets) }

// Hold makes the group the holder of messages that it has claimed.
func (g *Group) Hold(offsets wire.Ranges) {
	g.held.Add(offsets)
	if g.Class.router.relay {
		g.Class.held.Add(offsets)
	}
}

// take ends the holding of those of the offsets that the group holds, and returns them.
func (g *Group) take(offsets wire.Ranges) wire.Ranges {
	taken := g.held.Take(offsets)
	g.Class.held.Remove(taken)
	return taken
}

// Recall asks the group to give up messages. It holds them until it has answered.
func (g *Group) Recall(offsets wire.Ranges) {
	for len(offsets) > 0 {
		var part wire.Ranges
		part, offsets = offsets.Cut(wire.MaxRangesLen)
		g.Child.Send(&wire.Recall{Channel: g.Child.channel, Group: g.id, Offsets: part})
	}
}

// Revoke takes away, at once, those of the offsets that the group holds, and returns them.
func (g *Group) Revoke(offsets wire.Ranges) wire.Ranges {
	taken := g.take(offsets)
	g.Recall(taken)
	return taken
}

func (g *Group) setDemand(demand wire.Demand) {
	change := demand.Consumers - g.demand.Consumers
	g.Class.Consumers += change
	g.Class.Arrivals += uint64(max(change, 0))
	g.demand = demand
	g.refresh()
}

func (g *Group) room() Room {
	room := Room{
		Weight:   min(g.demand.Weight, g.demand.Consumers),
		Messages: min(g.demand.Messages-g.sentMessages, maxRoom),
		Bytes:    min(g.demand.Bytes-g.sentBytes, maxRoom),
	}
	if room.Weight == 0 || room.Messages <= 0 || room.Bytes <= 0 {
		return Room{}
	}
	return room
}

// refresh brings the class's sums and heap up to date with the group.
func (g *Group) refresh() {
	class := g.Class
	room := g.room()
	open := room.Weight > 0 && (class.router.relay || !g.Child.backedUp)
	if g.Child.backedUp {
		room = Room{}
	}
	class.Room.Weight += room.Weight - g.offered.Weight
	class.Room.Messages += room.Messages - g.offered.Messages
	class.Room.Bytes += room.Bytes - g.offered.Bytes
	g.offered = room

	switch {
	case open && g.heapAt < 0:
		// A group earns nothing by having been absent or full.
		g.pass = max(g.pass, class.Clock.now)
		class.open.Push(g)
	case open:
		class.open.Fix(g.heapAt)
	case g.heapAt >= 0:
		class.open.Remove(g.heapAt)
	}
	if !class.changed {
		class.changed = true
		class.router.changed = append(class.router.changed, class)
	}
}
