package routing

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// shelfLife is how long after a queue's last delivery its children are told to empty their shelves.
const shelfLife = 10 * time.Second

// shelfMirror is what a parent knows of a child's wire.Shelf.
type shelfMirror struct {
	batches map[uint64]shelvedBatch
	// order has the index of each batch, oldest first.
	order []uint64
}

type shelvedBatch struct {
	offsets wire.Ranges
	bytes   int
}

// useShelf leaves out of a frame the messages that the child has kept, and has it keep the others
// if it serves several apps, which may want them at different moments.
func (c *Child) useShelf(frame *wire.Deliver, wanted wire.Ranges) {
	kept, found := c.shelf.batches[frame.Index]
	frame.Carried = wanted.Subtract(kept.offsets)
	if len(c.apps) < 2 || len(frame.Carried) == 0 {
		return
	}
	size := frame.Parcel.Size(frame.Carried) + wire.ShelfOverhead*len(frame.Carried)
	if size > c.Branch.ShelfBytes {
		return
	}
	full := func() bool { return c.Branch.shelved+size > c.Branch.ShelfBytes }
	for full() && len(c.shelf.order) > 0 && c.shelf.order[0] != frame.Index {
		frame.Forget = append(frame.Forget, c.forgetOldest())
	}
	if full() {
		return
	}
	if len(c.shelf.order) == 0 {
		c.shelf.batches = map[uint64]shelvedBatch{}
		c.router.shelving++
	}
	if !found {
		c.shelf.order = append(c.shelf.order, frame.Index)
	}
	frame.Keep = true
	c.shelf.batches[frame.Index] = shelvedBatch{kept.offsets.Union(frame.Carried), kept.bytes + size}
	c.Branch.shelved += size
}

func (c *Child) forgetOldest() (index uint64) {
	index, c.shelf.order = c.shelf.order[0], c.shelf.order[1:]
	c.Branch.shelved -= c.shelf.batches[index].bytes
	delete(c.shelf.batches, index)
	if len(c.shelf.order) == 0 {
		c.shelf = shelfMirror{}
		c.router.shelving--
	}
	return index
}

func (c *Child) forgetAll() (indexes []uint64) {
	for len(c.shelf.order) > 0 {
		indexes = append(indexes, c.forgetOldest())
	}
	return indexes
}

// Tidy frees the memory of a queue that has gone quiet. It returns when to call it again, or the zero time.
func (r *Router) Tidy(now time.Time) time.Time {
	return Sooner(r.reserved.expire(now), r.emptyShelves(now))
}

func (r *Router) emptyShelves(now time.Time) time.Time {
	if r.shelving == 0 {
		return time.Time{}
	}
	if due := r.lastSend.Add(shelfLife); now.Before(due) {
		return due
	}
	for _, c := range r.children {
		if indexes := c.forgetAll(); len(indexes) > 0 {
			c.Send(&wire.Deliver{Channel: c.channel, Forget: indexes})
		}
	}
	return time.Time{}
}

// Sooner returns the earlier of two times, of which the zero time is never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
