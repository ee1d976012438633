package redis

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/budget"
)

// charge counts a piece against the budget, and in the door's total. Shared bytes count once, for as long as any outbox has them.
func (o *outbox) charge(p piece) {
	size := p.ownCost()
	o.account.Add(size)
	if o.account.Hold(p.shared) {
		size += p.shared.Size()
	}
	o.all.Add(int64(size))
}

func (o *outbox) refund(pieces []piece) {
	own, shared := 0, 0
	for _, p := range pieces {
		own += p.ownCost()
		if o.account.Drop(p.shared) {
			shared += p.shared.Size()
		}
	}
	o.account.Release(own)
	o.all.Add(-int64(own + shared))
}

func (p piece) ownCost() int {
	if p.shared != nil {
		return pieceCost
	}
	return p.cost()
}

// makeRoom is called before anything is added to an outbox. Patterns can multiply a message faster than the budget finds
// out who has stopped reading. So when the budget is spent, and much of it by this door, makeRoom cuts off the connections
// that are furthest behind. It frees an eighth of what the door holds, so that it seldom has to search.
func (d *Door) makeRoom() {
	if !d.overfull() {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.overfull() {
		return
	}
	type laggard struct {
		*conn
		waiting int
	}
	var laggards []laggard
	for c := range d.conns {
		if waiting := c.out.waiting(); waiting > 0 {
			laggards = append(laggards, laggard{c, waiting})
		}
	}
	slices.SortFunc(laggards, func(a, b laggard) int { return b.waiting - a.waiting })
	enough := d.unsent.Load() / 8 * 7
	for _, l := range laggards {
		if d.unsent.Load() <= enough {
			return
		}
		l.evict()
	}
}

func (d *Door) overfull() bool {
	unsent := d.unsent.Load()
	return unsent > d.SafeOutgoingBytes && unsent > d.Memory.Limit()/4 && d.Memory.Spent()
}

// evict cuts a connection off for the memory that waits for it.
func (c *conn) evict() {
	if c.out.drop() {
		c.tooSlow()
	} else {
		// It was cut off just now, or caught up too late.
		c.cut()
	}
}

// openOutbox returns what to call when the connection has ended.
func (c *conn) openOutbox() (closeOutbox func()) {
	d, o := c.door, &c.out
	*o = outbox{limit: d.OutgoingBytes, all: &d.unsent, overflow: c.tooSlow, wake: make(chan struct{}, 1)}
	o.account = d.Memory.Reader(budget.DoorsOut, c.evict)
	return func() {
		o.drop()
		o.account.Close()
	}
}
