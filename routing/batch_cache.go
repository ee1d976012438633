package routing

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// cacheLife is how long after a queue's last delivery its children are told to empty their batch caches.
const cacheLife = 10 * time.Second

// cacheMirror is the parent's record of what is in a child's wire.BatchCache. The parent decides what is kept, so it is exact.
type cacheMirror struct {
	batches map[uint64]cachedBatch
	// order has the index of each batch, oldest first.
	order []uint64
}

type cachedBatch struct {
	offsets wire.Ranges
	bytes   int
}

// useCache leaves out of a frame the messages that the child has kept, and has it keep the others
// if it serves several apps, which may want them at different moments.
func (c *Child) useCache(frame *wire.Deliver, wanted wire.Ranges) {
	kept, found := c.batchCache.batches[frame.Index]
	frame.Carried = wanted.Subtract(kept.offsets)
	if len(c.apps) < 2 || len(frame.Carried) == 0 {
		return
	}
	size := frame.Parcel.Size(frame.Carried) + wire.BatchCacheOverhead*len(frame.Carried)
	if size > c.Branch.BatchCacheBytes {
		return
	}
	full := func() bool { return c.Branch.cached+size > c.Branch.BatchCacheBytes }
	for full() && len(c.batchCache.order) > 0 && c.batchCache.order[0] != frame.Index {
		frame.Forget = append(frame.Forget, c.forgetOldest())
	}
	if full() {
		return
	}
	if len(c.batchCache.order) == 0 {
		c.batchCache.batches = map[uint64]cachedBatch{}
		c.router.caching++
	}
	if !found {
		c.batchCache.order = append(c.batchCache.order, frame.Index)
	}
	frame.Keep = true
	c.batchCache.batches[frame.Index] = cachedBatch{kept.offsets.Union(frame.Carried), kept.bytes + size}
	c.Branch.cached += size
}

func (c *Child) forgetOldest() (index uint64) {
	index = c.batchCache.order[0]
	c.batchCache.order = c.batchCache.order[1:]
	c.Branch.cached -= c.batchCache.batches[index].bytes
	delete(c.batchCache.batches, index)
	if len(c.batchCache.order) == 0 {
		c.batchCache = cacheMirror{}
		c.router.caching--
	}
	return index
}

func (c *Child) forgetAll() (indexes []uint64) {
	for len(c.batchCache.order) > 0 {
		indexes = append(indexes, c.forgetOldest())
	}
	return indexes
}

// Tidy frees the memory of a queue that has gone quiet. It returns when to call it again, or the zero time.
func (r *Router) Tidy(now time.Time) time.Time {
	return Sooner(r.reserved.expire(now), r.emptyCaches(now))
}

func (r *Router) emptyCaches(now time.Time) time.Time {
	if r.caching == 0 {
		return time.Time{}
	}
	if due := r.lastSend.Add(cacheLife); now.Before(due) {
		return due
	}
	for _, c := range r.children {
		if indexes := c.forgetAll(); len(indexes) > 0 {
			c.Send(&wire.Deliver{Channel: c.channel, Forget: indexes})
		}
	}
	return time.Time{}
}

// Sooner returns the earlier of two times. The zero time stands for never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
