package routing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Child is one channel from below.
type Child struct {
	Branch   *Branch
	Counters Counters
	// Slot is the place of the child's hop in the loop. Only the loop uses it.
	Slot Slot
	// Traffic, if set, has the counters of the queue's domain.
	Traffic *tally.Traffic
	// Client says that the channel ends at consumers, and not at a hop.
	Client bool
	// Name is that of the process at the far end, for views.
	Name  string
	meter meter

	router   *Router
	channel  wire.Channel
	position int
	closed   bool
	groups   map[wire.GroupID]*Group
	// apps counts the groups of each app.
	apps map[string]int
	// reported and confirmed are the numbers of the last reports that have come, and been confirmed.
	reported, confirmed uint64
	// backedUp is set while the channel waits for its link to drain, or for memory.
	backedUp bool
	// dropped says that broadcasts have been dropped, so that a Gap must be sent when the link has drained.
	dropped bool

	outbox     []addressed
	batchCache cacheMirror
	puts       putAccount
}

// Counters is what has gone down a channel.
type Counters struct {
	// Deliveries counts a message once for each group that it is for, or in a broadcast for each subscriber.
	Deliveries uint64
	// Bodies and Bytes count the copies of messages that were sent.
	Bodies, Bytes uint64
	// Dropped counts the deliveries of a broadcast that the link was too slow for.
	Dropped uint64
}

// meter has a channel's counters as they stood when the latest second with traffic began, and the second before it.
type meter struct {
	second             int64
	atStart, atEarlier Counters
}

func (m *meter) advance(now time.Time, counters Counters) {
	switch second := now.Unix(); second {
	case m.second:
	case m.second + 1:
		*m = meter{second, counters, m.atStart}
	default:
		*m = meter{second, counters, counters}
	}
}

// LastSecond is what went down the channel in the last whole second.
func (c *Child) LastSecond(now time.Time) Counters {
	m := c.meter
	m.advance(now, c.Counters)
	return Counters{m.atStart.Deliveries - m.atEarlier.Deliveries, m.atStart.Bodies - m.atEarlier.Bodies,
		m.atStart.Bytes - m.atEarlier.Bytes, m.atStart.Dropped - m.atEarlier.Dropped}
}

// Channel is the child's number for the channel.
func (c *Child) Channel() wire.Channel { return c.channel }

// Hop is what the child is attached to.
func (c *Child) Hop() Hop { return c.router.owner }

// Send passes a frame down, unless the channel has ended.
func (c *Child) Send(f wire.Frame) {
	if !c.closed {
		c.Branch.peer.Send(f)
	}
}

// Groups lists the child's groups, oldest first.
func (c *Child) Groups() []*Group {
	return slices.SortedFunc(maps.Values(c.groups), func(a, b *Group) int { return cmp.Compare(a.serial, b.serial) })
}

func (c *Child) refuse(group wire.GroupID, refusal wire.Refusal) {
	refusal.Group = group
	c.Send(&wire.Confirm{Channel: c.channel, Seq: c.confirmed, Refusals: []wire.Refusal{refusal}})
}

func (c *Child) addGroup(g *Group) {
	if c.groups == nil {
		c.groups = map[wire.GroupID]*Group{}
		c.apps = map[string]int{}
	}
	c.groups[g.id] = g
	c.apps[g.Class.Interest.App]++
}

func (c *Child) removeGroup(g *Group) {
	delete(c.groups, g.id)
	app := g.Class.Interest.App
	c.apps[app]--
	if c.apps[app] == 0 {
		delete(c.apps, app)
	}
}

func (c *Child) close() {
	c.closed = true
	if c.Branch.children[c.channel] == c {
		delete(c.Branch.children, c.channel)
	}
	c.forgetAll()
	c.StoppedPuts()
	c.Branch.credit.closeAccount(c)
}

// admits reports whether stored messages of a batch may be sent now. If not, the channel has no room until they may.
func (c *Child) admits(batch *budget.Block) bool {
	b := c.Branch
	switch {
	case b.full:
		c.setBackedUp(true)
		b.awaitDrain(c)
	case !b.Memory.Admits(batch):
		c.setBackedUp(true)
		b.Memory.WhenAdmits(batch, func() { b.Post(c.drained) })
	default:
		return true
	}
	return false
}

func (c *Child) setBackedUp(backedUp bool) {
	c.backedUp = backedUp
	for _, g := range c.Groups() {
		g.refresh()
	}
}

func (c *Child) drained() {
	if c.closed {
		return
	}
	if c.dropped {
		c.Send(&wire.Gap{Channel: c.channel, Reason: "a link on the way was too slow"})
	}
	c.dropped = false
	c.setBackedUp(false)
	c.router.owner.Wake()
}

// count adds a frame to the channel's counters, and to those of its domain.
func (c *Child) count(deliveries uint64, parcel wire.Parcel, carried wire.Ranges) {
	c.Counters.Deliveries += deliveries
	c.Counters.Bodies += uint64(carried.Len())
	bytes := uint64(parcel.Size(carried))
	c.Counters.Bytes += bytes
	if c.Traffic != nil {
		c.Traffic.SentBytes += bytes
		if c.Client {
			c.Traffic.Delivered += deliveries
		}
	}
}
