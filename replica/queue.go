package replica

import (
	"iter"
	"slices"
	"sort"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Queue is one queue's part of the state.
type Queue struct {
	wire.Queue
	// Next is the offset of the next message.
	Next uint64
	// Apps ascend by ID.
	Apps []*App
	// Messages and Bytes count what is kept, settled or not.
	Messages, Bytes int64

	lastApp AppID
	// batches ascend. Dropped ones stay as holes until they are half of all.
	batches []Batch
	holes   int
	// historyBytes is the size of the kept batches that every app has settled.
	historyBytes int64
	producers    map[wire.ProducerID]*producer
}

// Batch is where some messages are in the log. A batch is kept or dropped whole.
type Batch struct {
	Index, Offset uint64
	Time          int64
	count, bytes  uint32
	// unsettled counts each message once for each app that has not settled it.
	unsettled uint32
	dropped   bool
}

// Offsets is the batch's messages.
func (b *Batch) Offsets() wire.Range {
	return wire.Range{First: b.Offset, End: b.Offset + uint64(b.count)}
}

// Bytes is the batch's size.
func (b *Batch) Bytes() int { return int(b.bytes) }

func newQueue(declared wire.Queue) *Queue {
	q := &Queue{Queue: declared}
	if q.Domain.Mode == wire.Priority {
		q.register(wire.DefaultApp, "")
	}
	return q
}

// Batches yields the kept batches that have an offset of from or later. They are valid until the next Apply.
func (q *Queue) Batches(from uint64) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		for i := q.search(from); i < len(q.batches); i++ {
			if b := &q.batches[i]; !b.dropped && !yield(b) {
				return
			}
		}
	}
}

// BatchAt returns the first kept batch that has this offset or a later one, or nil.
func (q *Queue) BatchAt(offset uint64) *Batch {
	for b := range q.Batches(offset) {
		return b
	}
	return nil
}

func (q *Queue) search(offset uint64) int {
	return sort.Search(len(q.batches), func(i int) bool { return q.batches[i].Offsets().End > offset })
}

func (q *Queue) store(index uint64, now int64, count, bytes int) wire.Range {
	b := Batch{Index: index, Offset: q.Next, Time: now, count: uint32(count), bytes: uint32(bytes), unsettled: uint32(count * len(q.Apps))}
	q.batches = append(q.batches, b)
	q.Next, q.Messages, q.Bytes = b.Offsets().End, q.Messages+int64(count), q.Bytes+int64(bytes)
	stored := wire.Ranges{b.Offsets()}
	for _, app := range q.Apps {
		app.Unsettled.Add(stored)
	}
	return b.Offsets()
}

// countSettled takes offsets that one app has just settled.
func (q *Queue) countSettled(offsets wire.Ranges, now int64) {
	for _, r := range offsets {
		for i := q.search(r.First); i < len(q.batches) && q.batches[i].Offset < r.End; i++ {
			b := &q.batches[i]
			b.unsettled -= uint32(min(r.End, b.Offsets().End) - max(r.First, b.Offset))
			if b.unsettled > 0 {
				continue
			}
			if q.historyBytes += int64(b.bytes); !q.keepsHistory() {
				q.drop(b)
			}
		}
	}
	if q.Domain.RetainBytes > 0 && q.historyBytes > q.Domain.RetainBytes {
		q.trimHistory(now)
	}
	q.closeHoles()
}

// purge leaves no batch with an unsettled message for an app that comes later.
func (q *Queue) purge(through uint64) {
	var purged wire.Ranges
	for b := range q.Batches(0) {
		if b.Offsets().End <= through && (b.unsettled > 0 || len(q.Apps) == 0) {
			purged = purged.Append(b.Offsets())
			q.historyBytes += int64(b.bytes)
			q.drop(b)
		}
	}
	for _, app := range q.Apps {
		app.settle(purged)
	}
	q.closeHoles()
}

func (q *Queue) keepsHistory() bool { return q.Domain.Retain > 0 || q.Domain.RetainBytes > 0 }

// historyToDrop returns the position, from or later, of the oldest settled batch if retention has ended for it, or -1.
func (q *Queue) historyToDrop(now int64, from int) int {
	tooMuch := !q.keepsHistory() || q.Domain.RetainBytes > 0 && q.historyBytes > q.Domain.RetainBytes
	for i := from; q.historyBytes > 0 && i < len(q.batches); i++ {
		b := &q.batches[i]
		tooOld := q.Domain.Retain > 0 && now-b.Time > int64(q.Domain.Retain)
		if !tooMuch && !tooOld {
			break
		}
		if !b.dropped && b.unsettled == 0 {
			return i
		}
	}
	return -1
}

func (q *Queue) trimHistory(now int64) {
	for i := q.historyToDrop(now, 0); i >= 0; i = q.historyToDrop(now, i) {
		q.drop(&q.batches[i])
	}
	q.closeHoles()
}

func (q *Queue) drop(b *Batch) {
	b.dropped = true
	q.holes++
	q.historyBytes -= int64(b.bytes)
	q.Messages, q.Bytes = q.Messages-int64(b.count), q.Bytes-int64(b.bytes)
}

func (q *Queue) closeHoles() {
	for len(q.batches) > 0 && q.batches[0].dropped {
		q.batches, q.holes = q.batches[1:], q.holes-1
	}
	if len(q.batches) == 0 {
		q.batches = nil
	} else if q.holes > len(q.batches)/2 {
		q.batches, q.holes = slices.Clone(slices.DeleteFunc(q.batches, func(b Batch) bool { return b.dropped })), 0
	}
}
