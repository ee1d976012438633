package routing

import (
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// stallBacklog is the backlog of a link at which its consumers stop adding credit.
	stallBacklog = 4 << 20
	// dropBacklog is the backlog of a link at which broadcasts to it are dropped until it has drained.
	dropBacklog = 16 << 20
)

// Peer is a link, seen from a loop.
type Peer interface {
	Send(wire.Frame)
	// Backlog is the number of payload bytes that wait to be written.
	Backlog() int
	// WhenDrained calls notify in the loop when the present backlog is written.
	WhenDrained(notify func())
	// Fail ends the link.
	Fail(reason error)
}

// Branch is one link from below, as one partition sees it.
type Branch struct {
	peer Peer
	// HasEntry, if set, reports whether the child has that entry of the log, or has been sent it.
	HasEntry func(index uint64) bool
	// Memory, if set, is the link's account for unsent frames. Post must then be set too, and brings an event into the loop.
	Memory *budget.Account
	Post   func(event func())
	// BatchCacheBytes bounds what all the link's channels together may be told to keep.
	BatchCacheBytes int
	// DropBacklog takes the place of dropBacklog, if it is more.
	DropBacklog int

	credit   *PutCredit
	children map[wire.Channel]*Child
	// backedUp has the children that wait for the link to drain.
	backedUp []*Child
	// full is set when a delivery brings the link's backlog to stallBacklog, and cleared when the link has drained.
	full bool
	// cached is the part of BatchCacheBytes that is in use.
	cached int
}

// NewBranch makes a branch whose puts draw on a partition's credit.
func NewBranch(peer Peer, credit *PutCredit) *Branch {
	return &Branch{peer: peer, BatchCacheBytes: wire.MaxBatchCacheBytes, credit: credit, children: map[wire.Channel]*Child{}}
}

// Peer is the branch's link.
func (b *Branch) Peer() Peer { return b.peer }

// Child finds an open channel.
func (b *Branch) Child(channel wire.Channel) *Child { return b.children[channel] }

// Children lists the open channels in the order of their numbers.
func (b *Branch) Children() (children []*Child) {
	for _, channel := range slices.Sorted(maps.Keys(b.children)) {
		children = append(children, b.children[channel])
	}
	return children
}

func (b *Branch) awaitDrain(c *Child) {
	b.backedUp = append(b.backedUp, c)
	if len(b.backedUp) == 1 {
		b.peer.WhenDrained(b.drained)
	}
}

func (b *Branch) drained() {
	children := b.backedUp
	b.backedUp = nil
	b.full = false
	// The first child has just filled the link. If it went first again, the others might never be served.
	for _, c := range children[1:] {
		c.drained()
	}
	children[0].drained()
}
