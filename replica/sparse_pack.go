package replica

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// One live entry of a state queue must not keep a whole batch of replaced messages on the disk. So the primary rewrites the batches that are
// half replaced, and runs of small ones, as a sparse pack: one that has only the messages that are kept, at the offsets that they had.

const (
	// runReadBytes is the size of the entries at which a run stops growing.
	runReadBytes = 4 << 20
	// maxPackSpan bounds the offsets from the first message of a sparse pack to its last.
	maxPackSpan = 1 << 30
	// minWaste is the least that is worth a pack.
	minWaste = 1 << 10
	// maxBatchesSkipped bounds one search for a run.
	maxBatchesSkipped = 1 << 10
)

// Wasteful reports whether so much of a state queue's batches has been replaced that some may be worth packing.
func (q *Queue) Wasteful() bool {
	return q.entries != nil && q.Bytes-q.backlogBytes-q.entries.deleteBytes >= max(q.Bytes/4, minWaste)
}

// NextSparseRun is NextRun for a state queue. It returns an empty run unless a pack would merge at least so many batches,
// or free half of their bytes. Full says that the search should go on from next.
func (q *Queue) NextSparseRun(from uint64, before time.Time, fewest int) (run Run, next uint64) {
	var batches []*Batch
	var bytes, keptBytes, messages, skipped int
	next = from
	for b := range q.Batches(from) {
		if b.LastTime() >= before.UnixNano() {
			break
		}
		wanted := q.small(b) || b.keptBytes <= b.bytes/2
		run.Full = skipped == maxBatchesSkipped || len(batches) > 0 && (!wanted || bytes >= runReadBytes ||
			keptBytes+int(b.keptBytes) > packBytes || messages+int(b.holds) > packMessages || b.Offsets().End-batches[0].Offset > maxPackSpan)
		if run.Full {
			break
		}
		next = b.Offsets().End
		if !wanted {
			skipped++
			continue
		}
		batches = append(batches, b)
		bytes += b.Bytes()
		keptBytes += int(b.keptBytes)
		messages += int(b.holds)
	}
	run.Queue = q.ID
	if len(batches) >= max(fewest, 2) || keptBytes <= bytes/2 {
		for _, b := range batches {
			run.add(b, q.entries.kept(b.Offsets()))
		}
	}
	return run, next
}

// applySparsePack puts one batch in the place of those that a pack was made from, and counts them.
// Some of its messages may have been replaced since, and so may all.
func (q *Queue) applySparsePack(index uint64, p *pack) (replaced int) {
	span, pieces := p.span(), p.pieces()
	merged := Batch{Index: index, Offset: span.First, Time: pieces[0].Time, count: uint32(span.Len()), bytes: uint32(len(p.messages)),
		origin: &origin{lastTime: pieces[len(pieces)-1].Time}}
	var old wire.Range
	for b := range q.Batches(span.First) {
		if b.Offset >= span.End {
			break
		}
		if merged.holds == 0 {
			old.First = b.Offset
			merged.origin.firstPut = b.firstPut()
		}
		old.End = b.Offsets().End
		merged.holds += b.holds
		merged.keptBytes += b.keptBytes
	}
	if merged.holds == 0 || span.End > q.Next || len(q.entries.kept(old).Subtract(p.offsets)) > 0 {
		return 0
	}
	return q.replaceBatches(old, merged)
}
