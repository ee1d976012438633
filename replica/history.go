package replica

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// history counts the batches that every app has settled, and that are kept only for replay.
type history struct {
	bytes int64
	// purged has the messages of kept batches that may not be replayed.
	purged offsets.Set
	// droppedTime is when the newest of the dropped batches was stored.
	droppedTime int64
}

// HistoryBytes is the size of the batches that are kept for replay alone, and give way to a full disk. A stream's never do.
func (q *Queue) HistoryBytes() int64 {
	if q.Domain.Mode.Followed() {
		return 0
	}
	return q.history.bytes
}

// HistoryBytes is the size of the history of all the queues.
func (s *State) HistoryBytes() (bytes int64) {
	for _, q := range s.order {
		bytes += q.HistoryBytes()
	}
	return bytes
}

func (q *Queue) keepsHistory() bool {
	return q.Domain.Retain > 0 || q.Domain.RetainBytes > 0 || q.Domain.Mode.Followed()
}

func (q *Queue) worthKeeping(b *Batch) bool {
	return q.keepsHistory() && q.history.purged.Among(wire.Ranges{b.Offsets()}).Len() < int(b.count)
}

func (q *Queue) exceedsRetainBytes() bool {
	return q.Domain.RetainBytes > 0 && q.history.bytes > q.Domain.RetainBytes
}

// retentionEnded reports whether the oldest settled batch may be dropped. A pack stays until that is true of its last message.
func (q *Queue) retentionEnded(b *Batch, now int64) bool {
	tooMuch := q.exceedsRetainBytes() && (!b.Packed() || q.history.bytes-int64(b.bytes) >= q.Domain.RetainBytes)
	return !q.keepsHistory() || tooMuch || q.Domain.Retain > 0 && now-b.LastTime() > int64(q.Domain.Retain)
}

// trim drops history, oldest first: all whose retention has ended, and at least the operation's Bytes.
func (q *Queue) trim(op *Op, s *step) (done bool) {
	for from := uint64(0); q.history.bytes > 0; {
		b := q.batches.firstSettled(from)
		if b == nil || op.Bytes <= 0 && !q.retentionEnded(b, s.now) {
			break
		}
		if s.over() {
			return false
		}
		if op.Bytes > 0 && from == 0 {
			s.report(*op)
		}
		from = b.Offsets().End
		op.Bytes = max(op.Bytes-int64(b.bytes), 0)
		s.spend(1 + q.drop(b.Offsets()))
	}
	return true
}

// trimExcess keeps the history within its limit on bytes. It is a stage of each operation that may add to the history.
func (q *Queue) trimExcess(op *Op, s *step) (done bool) {
	return !q.exceedsRetainBytes() || q.trim(op, s)
}

// Kept returns the messages of a range that a seek, a new app or a peek can reach. Without retention they are only those
// that are held for some app, although their settled neighbours are still on disk. In a state queue they are the newest of each entry, deletes included.
func (q *Queue) Kept(within wire.Range) wire.Ranges { return q.kept(within, new(step)) }

func (q *Queue) kept(within wire.Range, s *step) wire.Ranges {
	if q.entries != nil {
		return q.entries.kept(within)
	}
	var onDisk wire.Ranges
	for b := range q.Batches(within.First) {
		if b.Offset >= within.End {
			break
		}
		onDisk = onDisk.Append(wire.Range{First: max(b.Offset, within.First), End: min(b.Offsets().End, within.End)})
		s.spend(1)
	}
	if q.keepsHistory() {
		return onDisk.Subtract(q.history.purged.Among(onDisk))
	}
	if apps := q.Holders(); len(apps) == 1 {
		return apps[0].held(onDisk)
	}
	// In a set, each app costs about the same however scattered its messages are.
	var unheld offsets.Set
	unheld.Add(onDisk)
	for apps := q.Holders(); len(apps) > 0 && !unheld.Empty(); apps = apps[1:] {
		s.spend(setCost)
		unheld.TakeAll(apps[0].Unsettled())
		unheld.TakeAll(&apps[0].Dead)
		unheld.TakeAll(apps[0].Scheduled())
	}
	return onDisk.Subtract(unheld.All())
}

// FirstKept returns the first message at or after an offset that is Kept, or Next.
func (q *Queue) FirstKept(from uint64) uint64 {
	for b := q.BatchAt(from); b != nil; b = q.BatchAt(from) {
		from = max(from, b.Offset)
		if kept := q.Kept(wire.Range{First: from, End: b.Offsets().End}); len(kept) > 0 {
			return kept[0].First
		}
		// A purge leaves any number of batches that are kept for their dead letters alone.
		from = max(b.Offsets().End, q.history.purged.EndOfRun(from))
	}
	return q.Next
}
