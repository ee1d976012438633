package offsets

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Timetable gives some offsets a time, which is never 0, and finds them by offset or by time.
// Neighbours with one time cost one entry. The zero Timetable is empty, and takes only a pointer. Only Freeze may copy it.
type Timetable struct{ entries *timed }

// timed has the same offsets three times over.
type timed struct {
	members  Set
	byOffset Map[int64]
	// byTime has runs that do not touch unless their times differ. It is nil in a frozen copy.
	byTime *btree.BTreeG[Run[int64]]
}

func earlier(a, b Run[int64]) bool { return a.Value < b.Value || a.Value == b.Value && a.End < b.End }

func newTimed() *timed {
	return &timed{byTime: btree.NewBTreeGOptions(earlier, btree.Options{NoLocks: true})}
}

// Empty reports whether no offset has a time.
func (t *Timetable) Empty() bool { return t.entries == nil }

// Members is the offsets that have a time. The caller must not change the set, which is valid until the table changes.
func (t *Timetable) Members() *Set {
	if t.Empty() {
		return new(Set)
	}
	return &t.entries.members
}

// Among returns those of some offsets that have a time.
func (t *Timetable) Among(offsets wire.Ranges) wire.Ranges {
	if t.Empty() {
		return nil
	}
	return t.entries.members.Among(offsets)
}

// At returns the time of an offset, or 0.
func (t *Timetable) At(offset uint64) int64 {
	if t.Empty() {
		return 0
	}
	return t.entries.byOffset.At(offset)
}

// Runs cuts offsets into runs of one time, which is 0 for those that have none. The table must not change meanwhile.
func (t *Timetable) Runs(offsets wire.Ranges) iter.Seq[Run[int64]] {
	if t.Empty() {
		return new(Map[int64]).Runs(offsets)
	}
	return t.entries.byOffset.Runs(offsets)
}

// Earliest returns the first time of all, if there is any.
func (t *Timetable) Earliest() (time int64, found bool) {
	if t.Empty() {
		return 0, false
	}
	run, _ := t.entries.byTime.Min()
	return run.Value, true
}

// Before returns the offsets whose time is before one. If there are more than limit, it returns the earliest.
func (t *Timetable) Before(time int64, limit int) (found wire.Ranges) {
	if t.Empty() {
		return nil
	}
	var runs []wire.Range
	t.entries.byTime.Scan(func(run Run[int64]) bool {
		if run.Value >= time || limit == 0 {
			return false
		}
		run.End = run.First + uint64(min(run.Len(), limit))
		limit -= run.Len()
		runs = append(runs, run.Range)
		return true
	})
	slices.SortFunc(runs, func(a, b wire.Range) int { return cmp.Compare(a.First, b.First) })
	for _, run := range runs {
		found = found.Append(run)
	}
	return found
}

// Nth returns the time of the offset that is the nth earliest, counting from 1, if there are so many.
func (t *Timetable) Nth(n int) (time int64, found bool) {
	if t.Empty() {
		return 0, false
	}
	t.entries.byTime.Scan(func(run Run[int64]) bool {
		n -= run.Len()
		time = run.Value
		return n > 0
	})
	return time, n <= 0
}

// Set gives some offsets a time, in place of any that they had.
func (t *Timetable) Set(r wire.Range, time int64) {
	t.Remove(wire.Ranges{r})
	if t.Empty() {
		t.entries = newTimed()
	}
	t.entries.byOffset.Set(r, time)
	t.entries.index(Run[int64]{r, time})
}

// index adds a run that byOffset has to the other two, and joins it to its neighbours of the same time.
// It asks byOffset first, since that is far quicker than byTime to find no neighbour.
func (e *timed) index(run Run[int64]) {
	e.members.Add(wire.Ranges{run.Range})
	if run.First > 0 && e.byOffset.At(run.First-1) == run.Value {
		before, _ := e.byTime.Delete(Run[int64]{wire.Range{End: run.First}, run.Value})
		run.First = before.First
	}
	if e.byOffset.At(run.End) == run.Value && e.members.Has(run.End) {
		run.End = e.reaching(run.End, run.Value).End
	}
	e.byTime.Set(run)
}

// reaching finds the run that has an offset, given its time.
func (e *timed) reaching(offset uint64, time int64) (run Run[int64]) {
	e.byTime.Ascend(Run[int64]{wire.Range{End: offset + 1}, time}, func(next Run[int64]) bool {
		run = next
		return false
	})
	return run
}

// Remove takes the times from some offsets, and counts the runs that had one.
func (t *Timetable) Remove(offsets wire.Ranges) (runs int) {
	offsets = t.Among(offsets)
	if len(offsets) == 0 {
		return 0
	}
	e := t.entries
	for gone := range e.byOffset.Runs(offsets) {
		runs++
		whole, endsHere := e.byTime.Delete(gone)
		if !endsHere {
			whole = e.reaching(gone.First, gone.Value)
			e.byTime.Set(Run[int64]{wire.Range{First: gone.End, End: whole.End}, whole.Value})
		}
		if whole.First < gone.First {
			e.byTime.Set(Run[int64]{wire.Range{First: whole.First, End: gone.First}, whole.Value})
		}
	}
	for _, r := range offsets {
		e.byOffset.Set(r, 0)
	}
	e.members.Remove(offsets)
	if e.members.Empty() {
		t.entries = nil
	}
	return runs
}

// Freeze returns a copy that another goroutine may read, by offset only, while the table changes.
func (t *Timetable) Freeze() Timetable {
	if t.Empty() {
		return Timetable{}
	}
	frozen := &timed{byOffset: t.entries.byOffset.Freeze()}
	frozen.members.CopyFrom(&t.entries.members)
	return Timetable{frozen}
}

// Encode writes the table as a Map, with each time as a step from the one before.
func (t *Timetable) Encode(e *wire.Encoder) {
	times := new(Map[int64])
	if !t.Empty() {
		times = &t.entries.byOffset
	}
	times.Encode(e, func(e *wire.Encoder, before, time int64) { e.Int(time - before) })
}

// Decode reads what Encode wrote.
func (t *Timetable) Decode(d *wire.Decoder) {
	var times Map[int64]
	times.Decode(d, func(d *wire.Decoder, before int64) int64 { return before + d.Int() })
	t.entries = nil
	if d.Err() != nil || times.Empty() {
		return
	}
	t.entries = newTimed()
	t.entries.byOffset = times
	for run := range times.Runs(Below(math.MaxUint64)) {
		if run.Value != 0 {
			t.entries.index(run)
		}
	}
}
