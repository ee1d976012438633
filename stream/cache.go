package stream

import (
	"container/list"
	"time"

	"github.com/tidwall/btree"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// maxChunksVisited bounds the chunks that one page is made of, or that one question looks at.
const maxChunksVisited = 1024

// cache has the parts of one queue that a hop has in memory, and knows which offsets they cover.
type cache struct {
	all        *Caches
	queue      model.QueueID
	founding   model.Founding
	generation uint64
	inUse      bool

	// head is the next offset that the hop expects. floor is as in a wire.Span, and never above head.
	head, floor uint64
	// chunks lie below the head and do not overlap. Each is under its last offset.
	chunks btree.Map[uint64, *chunk]
	bytes  int
	// entries is nil for a stream.
	entries *entries

	// hits counts the pages that readers were given from memory, and misses those that had to be loaded.
	hits, misses uint64
}

// chunk is a span in a cache.
type chunk struct {
	*wire.Span
	cache  *cache
	bytes  int
	usedAt time.Time
	use    *list.Element
}

// chunkBytes is about the memory that a span takes.
func chunkBytes(span *wire.Span) int {
	return 640 + span.Parcel.Memory() + 4*span.Carried.Len() + 80*len(span.Carried) + 16*len(span.Times)
}

func newCache(all *Caches, opened *wire.Opened) *cache {
	c := &cache{all: all, queue: opened.Queue.ID, founding: opened.Founding, generation: opened.Queue.Generation}
	if opened.Queue.Domain.Mode == model.State {
		c.entries = new(entries)
	}
	return c
}

func (c *cache) isState() bool { return c.entries != nil }

// oldest is where a reader starts that wants all that is kept.
func (c *cache) oldest() wire.Place {
	if c.isState() {
		return wire.Place{Since: c.head}
	}
	return wire.Place{Next: c.floor}
}

// hasDiscarded reports whether a reader at a place would miss something that it needs.
func (c *cache) hasDiscarded(place wire.Place) bool {
	if c.isState() {
		return max(place.Next, place.Since) < c.floor
	}
	return place.Next < c.floor
}

func (c *cache) raiseFloor(floor uint64) {
	c.floor = max(c.floor, min(floor, c.head))
	for k := c.from(0); k != nil && !c.isState() && k.Covers.End <= c.floor; k = c.from(0) {
		c.drop(k)
	}
}

// skipTo moves the head over a hole. Any entry of a state queue may have been replaced in it, so all of those are dropped.
func (c *cache) skipTo(head uint64) {
	c.head = head
	if c.isState() {
		c.clear()
	}
}

// forgetBeyond empties a cache that is ahead of the true head. That takes a cluster which has lost what it had confirmed.
func (c *cache) forgetBeyond(head uint64) {
	if c.head > head {
		c.clear()
		c.head, c.floor = head, 0
	}
}

// append adds the span that begins at the head.
func (c *cache) append(now time.Time, span *wire.Span, budget *work.Budget) {
	c.head = span.Covers.End
	c.insert(now, span, budget)
}

// canTake reports whether a span that was loaded is as good as one that is as of the head.
func (c *cache) canTake(span *wire.Span, asOf uint64) bool {
	// A delete that came after asOf and lies below the floor may be in no chunk, so the span could bring its entry back.
	if span.Floor > c.head || c.isState() && (asOf > c.head || asOf < c.floor) {
		return false
	}
	// The messages since then tell which of the span's have been replaced, if the cache has them all.
	for visits := 0; c.isState() && asOf < c.head; visits++ {
		k := c.at(asOf)
		if k == nil || visits == maxChunksVisited {
			return false
		}
		asOf = k.Covers.End
	}
	return true
}

// insert adds a span, as far as it lies in the hole in which it begins.
func (c *cache) insert(now time.Time, span *wire.Span, budget *work.Budget) {
	c.raiseFloor(span.Floor)
	part := *span
	part.Targets = nil
	part.Covers.End = min(part.Covers.End, c.holeAt(part.Covers.First).End)
	if part.Covers.First == part.Covers.End {
		return
	}
	part.Carried = within(part.Carried, part.Covers)
	if c.isState() {
		c.charge(c.entries.add(&part))
		budget.Spend(work.Items(2 * part.Carried.Len()))
	}
	c.link(now, &part)
	budget.Spend(work.Microsecond)
}

func (c *cache) link(now time.Time, span *wire.Span) *chunk {
	k := &chunk{Span: span, cache: c, bytes: chunkBytes(span), usedAt: now}
	k.use = c.all.byUse.PushFront(k)
	c.chunks.Set(k.Covers.End-1, k)
	c.charge(k.bytes)
	return k
}

func (c *cache) unlink(k *chunk) {
	c.all.byUse.Remove(k.use)
	c.chunks.Delete(k.Covers.End - 1)
	c.charge(-k.bytes)
}

func (c *cache) charge(bytes int) {
	c.bytes += bytes
	c.all.charge(bytes)
}

func (c *cache) drop(k *chunk) {
	c.unlink(k)
	if c.isState() {
		c.charge(-c.entries.remove(k.Span))
	}
	c.forgetIfUnused()
}

func (c *cache) clear() {
	for k := c.from(0); k != nil; k = c.from(0) {
		c.unlink(k)
	}
	if c.isState() {
		*c.entries = entries{}
		c.charge(-c.bytes)
	}
}

func (c *cache) close() {
	c.inUse = false
	c.forgetIfUnused()
}

func (c *cache) forgetIfUnused() {
	if !c.inUse && c.chunks.Len() == 0 {
		delete(c.all.byQueue, c.queue)
	}
}

// from returns the first chunk that covers an offset or a later one, or nil.
func (c *cache) from(offset uint64) (found *chunk) {
	c.chunks.Ascend(offset, func(_ uint64, k *chunk) bool {
		found = k
		return false
	})
	return found
}

// at returns the chunk that covers an offset, or nil.
func (c *cache) at(offset uint64) *chunk {
	if k := c.from(offset); k != nil && k.Covers.First <= offset {
		return k
	}
	return nil
}

// holeAt returns the offsets from one on that the cache lacks, up to the next that it has or the head.
func (c *cache) holeAt(offset uint64) wire.Range {
	end := c.head
	if k := c.from(offset); k != nil {
		end = k.Covers.First
	}
	return wire.Range{First: offset, End: max(end, offset)}
}

// kept returns the messages of a chunk that have not been replaced.
func (c *cache) kept(k *chunk) wire.Ranges {
	if c.isState() {
		return c.entries.newest.Among(k.Carried)
	}
	return k.Carried
}

func (c *cache) deletesAmong(messages wire.Ranges) wire.Ranges {
	if c.isState() {
		return c.entries.deletes.Among(messages)
	}
	return nil
}

// page returns what the cache has from an offset on, as far as one page goes. It returns nil if the cache lacks that offset.
func (c *cache) page(now time.Time, offset uint64, budget *work.Budget) *wire.Span {
	k := c.at(offset)
	if k == nil {
		return nil
	}
	k = c.merge(now, k, budget)
	k.usedAt = now
	c.all.byUse.MoveToFront(k.use)
	page := *k.Span
	page.Covers.First = offset
	page.Carried = from(c.kept(k), offset)
	budget.Spend(work.Microsecond + work.Items(len(page.Carried)))
	return &page
}

// merge joins a small chunk with those that follow it, as far as they fit one page, and leaves out what has been replaced.
// New messages often come one at a time, and a frame for each would make catching up slow.
func (c *cache) merge(now time.Time, first *chunk, budget *work.Budget) *chunk {
	var parts []*chunk
	var kept []wire.Ranges
	count, bytes := 0, 0
	for k := first; k != nil && len(parts) < maxChunksVisited; k = c.at(k.Covers.End) {
		own := c.kept(k)
		size := k.Parcel.Size(own)
		if count+own.Len() > wire.MaxBatchMessages || bytes+size > pageBytes {
			break
		}
		parts, kept = append(parts, k), append(kept, own)
		count += own.Len()
		bytes += size
		if k == first && (count > wire.MaxBatchMessages/2 || bytes > pageBytes/2) {
			break
		}
	}
	if len(parts) < 2 {
		return first
	}
	b := pageBuilder{data: make([]byte, 0, bytes)}
	covers := first.Covers
	for i, k := range parts {
		if b.full() {
			break
		}
		covers.End = k.Covers.End
		for offset, encoded := range k.Parcel.Messages(kept[i]) {
			b.add(offset, k.DateOf(offset), encoded)
		}
		c.unlink(k)
	}
	budget.Spend(work.Items(8*len(parts) + count/2))
	return c.link(now, b.finish(covers))
}
