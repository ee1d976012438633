package routing

import (
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

// bulkBacklog is the backlog of a link at which readers that are behind must wait. It is low, because new messages queue behind theirs.
const bulkBacklog = 1 << 20

// TakesLive reports whether the link should be given new messages, which cannot wait for it. The block is their memory, or nil.
func (c *Child) TakesLive(block *budget.Block) bool {
	b := c.Branch
	return b.peer.Backlog() < max(dropBacklog, b.DropBacklog) && (block == nil || b.Memory.Accepts(block))
}

// TakesBulk reports whether the link should be given old messages, which can. If not, the child is BackedUp until its hop is woken.
func (c *Child) TakesBulk(block *budget.Block) bool {
	switch {
	case c.backedUp:
		return false
	case c.Branch.peer.Backlog() >= bulkBacklog:
		c.setBackedUp(true)
		c.Branch.awaitDrain(c)
		return false
	}
	return block == nil || c.admits(block)
}

// BackedUp reports whether the channel waits for its link to drain, or for memory.
func (c *Child) BackedUp() bool { return c.backedUp }

// SendSpan sends messages of a stream or a state queue, and counts them.
func (c *Child) SendSpan(now time.Time, span *wire.Span, deliveries int) {
	c.meter.advance(now, c.Counters)
	c.count(uint64(deliveries), span.Parcel, span.Carried)
	c.Send(span)
}

// Closed reports whether the channel has ended.
func (c *Child) Closed() bool { return c.closed }
