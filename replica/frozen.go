package replica

import (
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
)

// Frozen is the state as it was after one entry, for a checkpoint that is written outside the loop.
// It copies a few queues in each turn, and any queue that is about to change just before the change. The large parts
// of a queue are shared with the live state, which copies such a part when it next changes it.
type Frozen struct {
	live *State
	// copy has the queues that are taken: those below next, and those in early.
	copy  State
	next  model.QueueID
	early map[model.QueueID]bool
	// spared has batches that the state may have dropped, and that a backup has yet to read.
	spared [][]Batch
}

// Freeze begins a frozen copy. Call Take until that is whole.
func (s *State) Freeze() *Frozen {
	f := &Frozen{live: s, early: map[model.QueueID]bool{}, copy: State{level: s.level, stepSize: s.stepSize, now: s.now, dates: s.dates,
		trimmedAt: s.trimmedAt, retired: maps.Clone(s.retired), changes: slices.Clone(s.changes)}}
	f.copy.deleted.CopyFrom(&s.deleted)
	s.freezing = append(s.freezing, f)
	return f
}

// takeEarly copies a queue that is about to change. If the queue is about to be made, it notes that the copy must not have it.
func (f *Frozen) takeEarly(id model.QueueID) {
	if id < f.next || f.early[id] {
		return
	}
	f.early[id] = true
	if q := f.live.queues[id]; q != nil {
		f.copy.order = append(f.copy.order, q.freeze())
	}
}

// Take copies more queues, and reports whether it has them all. From then on the copy may go to another goroutine.
func (f *Frozen) Take(budget *work.Budget) (whole bool) {
	for _, q := range f.live.QueuesFrom(f.next) {
		if budget.Spent() {
			f.next = q.ID
			return false
		}
		if !f.early[q.ID] {
			f.copy.order = append(f.copy.order, q.freeze())
			budget.Spend(work.Units(1+len(q.Apps))*work.Microsecond + work.Items(len(q.batches.pages)))
		}
	}
	f.live.freezing = slices.DeleteFunc(f.live.freezing, func(other *Frozen) bool { return other == f })
	f.live, f.early = nil, nil
	return true
}

// WriteCheckpoint writes the copy, which must be whole.
func (f *Frozen) WriteCheckpoint(w io.Writer) error {
	slices.SortFunc(f.copy.order, func(a, b *Queue) int { return cmp.Compare(a.ID, b.ID) })
	return f.copy.writeCheckpoint(w)
}

// Level is State.Level for the copy.
func (f *Frozen) Level() model.Level { return f.copy.level }

// Spare adds the entries of some batches to Live. The list must never change.
func (f *Frozen) Spare(batches []Batch) { f.spared = append(f.spared, batches) }

// Live is State.Live for the copy, with the entries that are spared.
func (f *Frozen) Live() []uint64 {
	live := f.copy.Live()
	for _, b := range slices.Concat(f.spared...) {
		live = append(live, b.Index)
	}
	slices.Sort(live)
	return slices.Compact(live)
}

// Extent is State.Extent for the copy.
func (f *Frozen) Extent() (last uint64, bytes int64) { return f.copy.Extent() }

// freeze copies what a checkpoint has of a queue.
func (q *Queue) freeze() *Queue {
	frozen := &Queue{Queue: q.Queue, Next: q.Next, Bytes: q.Bytes, Expired: q.Expired, lastApp: q.lastApp, generation: q.generation,
		batches: q.batches.freeze(), producers: q.producers.freeze(), entries: q.entries.freeze(),
		schedule: schedule{q.schedule.delayed.Freeze(), q.schedule.dated.Freeze()}, returns: q.returns,
		// IDs are only added at the end and cut from the start, so those that are there never change.
		ids:     messageIDs{order: q.ids.order},
		pending: pending{ops: slices.Clone(q.pending.ops), progress: q.pending.progress}}
	frozen.Urgent.CopyFrom(&q.Urgent)
	frozen.history.purged.CopyFrom(&q.history.purged)
	frozen.history.droppedTime = q.history.droppedTime
	for _, app := range q.Apps {
		frozen.Apps = append(frozen.Apps, app.freeze(frozen))
	}
	for _, app := range q.standIn {
		frozen.standIn = append(frozen.standIn, app.freeze(frozen))
	}
	if app := q.pending.outsider; app != nil {
		frozen.pending.outsider = app.freeze(nil)
	}
	return frozen
}

func (a *App) freeze(queue *Queue) *App {
	frozen := *a
	frozen.queue = queue
	frozen.retries = a.retries.Freeze()
	frozen.unsettled.CopyFrom(&a.unsettled)
	frozen.Dead.CopyFrom(&a.Dead)
	frozen.scheduled.CopyFrom(&a.scheduled)
	frozen.restarted, frozen.died = a.restarted.Freeze(), a.died.Freeze()
	frozen.reasons = reasons{byID: maps.Clone(a.reasons.byID), last: a.reasons.last}
	return &frozen
}
