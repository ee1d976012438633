package routing

import (
	"iter"

	"github.com/ramify-mq/ramify/internal/heap"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Class is the set of a hop's groups that have the same interest. To the hop's parent it is one group.
type Class struct {
	Interest wire.Interest
	// Consumers and Room are sums over the groups. Arrivals counts every consumer that ever joined.
	Consumers int
	Room      Room
	Arrivals  uint64
	// Clock may be replaced in ClassAdded. Classes that share one share evenly with each other.
	Clock *Clock

	router *Router
	groups []*Group
	// open has the groups that have room, with the next to be served on top.
	open heap.Heap[*Group]
	// changed says that the class is in the router's list of changed ones.
	changed bool
	refusal wire.Refusal
	// held is, at a relay, all that the groups hold.
	held offsets.Set
}

// Clock is the virtual time by which groups share evenly, as in stride scheduling. Each group has a pass, and the one
// with the lowest is served next. Its pass then rises by the number of messages that each of its consumers got.
// The clock is the pass of the group that was served last, and a group that has been absent or full starts again from there.
type Clock struct{ now float64 }

// Groups lists the class's groups. The list is valid until one is added or removed.
func (c *Class) Groups() []*Group { return c.groups }

// Refuse tells the class's consumers why they get nothing. Later ones make a new class, since the reason may pass.
func (c *Class) Refuse(reason *model.Error) { c.RefuseWith(wire.Refusal{Error: reason}) }

// RefuseWith is Refuse with a whole refusal, whose Group it ignores.
func (c *Class) RefuseWith(refusal wire.Refusal) {
	c.refusal = refusal
	c.router.closeClass(c)
	for _, g := range c.groups {
		g.Child.refuse(g.id, refusal)
	}
}

// Holders yields, at a relay, each group that holds some of the offsets, and which. It costs nothing if none does.
func (c *Class) Holders(wanted wire.Ranges) iter.Seq2[*Group, wire.Ranges] {
	return func(yield func(*Group, wire.Ranges) bool) {
		left := c.held.Among(wanted)
		for i := 0; i < len(c.groups) && len(left) > 0; i++ {
			held := c.groups[i].held.Among(left)
			left = left.Subtract(held)
			if len(held) > 0 && !yield(c.groups[i], held) {
				return
			}
		}
	}
}

// Next returns the group to be served next, or nil if none has room.
func (c *Class) Next() *Group {
	if len(c.open) == 0 {
		return nil
	}
	return c.open[0]
}

// Before reports whether g is to be served before other.
func (g *Group) Before(other *Group) bool {
	return g.pass < other.pass || g.pass == other.pass && g.serial < other.serial
}

// SetPlace is for the heap of the groups that have room.
func (g *Group) SetPlace(index int) { g.heapAt = index }

// Share is the most that the group should be given at once, out of a burst of messages for consumers of that total weight.
// It never exceeds an even part, so a burst is spread over all that are idle.
func (g *Group) Share(burst, weight int) int {
	room := g.room()
	each := max(1, burst/max(weight, room.Weight))
	return int(min(int64(each)*int64(room.Weight), room.Messages))
}

// Give makes the group the holder of as many of the offsets as fit its bytes, and returns those.
// The group must have room, and there may be no more offsets than its Share.
// At a root it returns none if the link or the memory is full. The group then has no room until its hop is woken.
func (g *Group) Give(source *Source, offsets wire.Ranges, stamp wire.Stamp) wire.Ranges {
	g.Class.router.reserved.end()
	if !g.Class.router.relay && !g.Child.admits(source.memory()) {
		return nil
	}
	room := g.room()
	count := source.Parcel.Fit(offsets, room.Bytes)
	given, _ := offsets.Cut(count)
	g.sentMessages += int64(count)
	g.sentBytes += int64(source.Parcel.Size(given))
	g.Hold(given)
	g.Child.address(source, wire.Target{Group: g.id, Offsets: given, Stamp: stamp}, count)

	g.Class.Clock.now = max(g.Class.Clock.now, g.pass)
	g.pass += float64(count) / float64(room.Weight)
	g.refresh()
	return given
}

// Place shares messages among the class's groups, and returns those that none has room for.
func (c *Class) Place(source *Source, offsets wire.Ranges, stamp wire.Stamp) (left wire.Ranges) {
	for burst := offsets.Len(); burst > 0 && len(c.open) > 0; {
		g := c.Next()
		share, _ := offsets.Cut(g.Share(burst, c.Room.Weight))
		given := g.Give(source, share, stamp).Len()
		_, offsets = offsets.Cut(given)
		burst -= given
	}
	return offsets
}

// Spread sends messages of a broadcast to every group of the class that the primary has confirmed.
// A message that comes before the confirm was sent before the primary knew the group, whose subscribers may have had it on another path.
func (c *Class) Spread(source *Source, offsets wire.Ranges) {
	count := offsets.Len()
	for _, g := range c.groups {
		if g.demand.Consumers > 0 && g.Child.confirmed > g.addedAfter {
			g.Child.address(source, wire.Target{Group: g.id, Offsets: offsets}, count*g.demand.Consumers)
		}
	}
}
