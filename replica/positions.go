package replica

import (
	"fmt"
	"sort"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// clockAllowance is how far a position may lie in the future. Beyond that it is a mistake, which would skip a whole backlog.
const clockAllowance = time.Minute

// Packs gives the contents of a pack, or nil if they are not in memory. The state has only a pack's first and last time.
type Packs func(*Batch) *Contents

// storedFrom returns the offset of the first kept message that was stored at a time or later, or Next.
// If that message is in a pack that is not in memory, it returns the pack's first offset.
func (q *Queue) storedFrom(time int64, packs Packs) uint64 {
	b := q.batches.first(func(b *Batch) bool { return b.LastTime() >= time })
	if b == nil {
		return q.Next
	}
	if b.Time >= time {
		return b.Offset
	}
	contents := packs(b)
	if contents == nil {
		return b.Offset
	}
	pieces := contents.Pieces
	return max(b.Offset, pieces[sort.Search(len(pieces)-1, func(i int) bool { return pieces[i].Time >= time })].First)
}

// StoredAt is when a kept message was stored, by the partition's clock. In a pack that is not in memory it is an estimate.
func (q *Queue) StoredAt(offset uint64, packs Packs) int64 {
	b := q.BatchAt(offset)
	if !b.Packed() || offset <= b.Offset {
		return b.Time
	}
	if contents := packs(b); contents != nil {
		return contents.PieceAt(offset).Time
	}
	return b.Time + (b.LastTime()-b.Time)/int64(b.count-1)*int64(offset-b.Offset)
}

// Locate finds the offset of a position in a queue. It refuses one that is in discarded history, or beyond the queue's end.
func (s *State) Locate(q *Queue, position model.Position, now time.Time, packs Packs) (uint64, *model.Error) {
	oldest := q.FirstKept(0)
	switch {
	case position.Now:
		return q.Next, nil
	case position.Offset != nil && *position.Offset > q.Next:
		return 0, model.Errorf(model.CodeInvalid, "queue %s has no offset %d yet: its next message will have %d", q.Name, *position.Offset, q.Next)
	case position.Offset != nil:
		// A state queue has holes where messages were replaced, and nobody misses those.
		if next := q.FirstKept(*position.Offset); next != *position.Offset && q.entries == nil {
			return 0, s.discarded(q, fmt.Sprint("offset ", *position.Offset), next, packs)
		}
		return *position.Offset, nil
	case position.Ago <= 0 && position.Time.IsZero():
		return oldest, nil
	}
	today := time.Unix(0, s.Date(now.UnixNano()))
	date, at := position.Time, s.timeOf(position.Time)
	if position.Ago > 0 {
		date, at = today.Add(-position.Ago), nanoseconds(now.Add(-position.Ago))
	}
	if date.After(today.Add(clockAllowance)) {
		return q.Next, model.Errorf(model.CodeInvalid, "%s is in the future, since it is now %s: to skip all that is stored, use now",
			formatTime(date), formatTime(today.Truncate(time.Second)))
	}
	if q.history.droppedTime != 0 && at <= q.history.droppedTime && (oldest == q.Next || at < q.BatchAt(oldest).Time) {
		return 0, s.discarded(q, "what was stored at "+formatTime(date), oldest, packs)
	}
	return q.storedFrom(at, packs), nil
}

// discarded refuses a position in history that is no longer kept, and names the next offset that is.
func (s *State) discarded(q *Queue, what string, next uint64, packs Packs) *model.Error {
	kept := fmt.Sprintf("nothing is kept before offset %d, the next to be stored", next)
	after := " after it"
	if next == q.FirstKept(0) {
		after = ""
	}
	if next < q.Next {
		stored := time.Unix(0, s.Date(q.StoredAt(next, packs)))
		kept = fmt.Sprintf("the oldest that is kept%s is offset %d, stored at %s", after, next, formatTime(stored))
	}
	return model.Errorf(model.CodeConflict, "queue %s has discarded %s: %s. Use oldest, or keep more with --retain and --retain-bytes", q.Name, what, kept)
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
