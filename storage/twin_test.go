package storage_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ramify-mq/ramify/storage"
)

// state is all that a log holds, kept in the plainest way.
type state struct {
	entries    map[uint64]storage.Entry
	last       uint64
	hard       storage.HardState
	checkpoint storage.Checkpoint
}

// twin is a naive log that also knows what a crash may leave.
type twin struct {
	// possible lists every state since the last durable one, ending with the present.
	possible []state
	adopted  map[uint64]storage.Entry
	mayGo    map[uint64]bool // what Compact was allowed to drop
	// The tail begins between these two.
	minFirst, maxFirst uint64
}

func newTwin() *twin {
	return &twin{
		possible: []state{{entries: map[uint64]storage.Entry{}}},
		adopted:  map[uint64]storage.Entry{},
		mayGo:    map[uint64]bool{},
		minFirst: 1,
		maxFirst: 1,
	}
}

func (w *twin) now() state { return w.possible[len(w.possible)-1] }

func (w *twin) commit() uint64 { return max(w.now().hard.Commit, w.now().checkpoint.Index) }

func (w *twin) change(apply func(*state)) {
	next := w.now()
	next.entries = maps.Clone(next.entries)
	apply(&next)
	w.possible = append(w.possible, next)
}

func (w *twin) synced() { w.possible = []state{w.now()} }

func (s *state) cutAfter(last uint64) {
	maps.DeleteFunc(s.entries, func(index uint64, _ storage.Entry) bool { return index > last })
	s.last = last
}

func (w *twin) append(list []storage.Entry, hs storage.HardState) {
	if len(list) > 0 {
		w.change(func(s *state) { s.cutAfter(list[0].Index - 1) })
		w.change(func(s *state) { s.hard.Term, s.hard.Vote = hs.Term, hs.Vote })
	}
	for _, e := range list {
		w.change(func(s *state) { s.entries[e.Index], s.last = e, e.Index })
	}
	w.change(func(s *state) { s.hard = hs })
}

func (w *twin) install(cp storage.Checkpoint, hs storage.HardState) {
	w.change(func(s *state) {
		maps.Copy(s.entries, w.adopted)
		s.cutAfter(cp.Index)
		s.hard, s.checkpoint = hs, cp
	})
	clear(w.adopted)
	w.maxFirst = cp.Index + 1
}

// saveCheckpoint returns what to call once the checkpoint is known to be durable.
func (w *twin) saveCheckpoint(cp storage.Checkpoint) (saved func()) {
	before := len(w.possible)
	for _, s := range slices.Clone(w.possible) {
		s.checkpoint = cp
		w.possible = append(w.possible, s)
	}
	return func() { w.possible = w.possible[before:] }
}

func (w *twin) compact(below uint64, live []uint64) {
	below = min(below, w.now().checkpoint.Index+1)
	for index := range below {
		w.mayGo[index] = w.mayGo[index] || !slices.Contains(live, index)
	}
	w.maxFirst = max(w.maxFirst, below)
}

// recovered settles on the possible state that l is in.
func (w *twin) recovered(l *storage.Log) error {
	var differences []error
	for _, s := range slices.Backward(w.possible) {
		err := w.compare(l, s)
		if err == nil {
			w.possible = []state{s}
			clear(w.adopted)
			return nil
		}
		differences = append(differences, err)
	}
	return fmt.Errorf("the log is in no state that it has been in since its last sync:\n%w", errors.Join(differences...))
}

func (w *twin) compare(l *storage.Log, s state) error {
	first, last := l.Bounds()
	if last != s.last || first < w.minFirst || first > min(w.maxFirst, s.checkpoint.Index+1) {
		return fmt.Errorf("bounds are (%d, %d), want (%d to %d, %d)", first, last, w.minFirst, w.maxFirst, s.last)
	}
	s.hard.Commit = max(s.hard.Commit, s.checkpoint.Index)
	if got := l.HardState(); got != s.hard {
		return fmt.Errorf("hard state is %v, want %v", got, s.hard)
	}
	if got, err := l.Checkpoint(); err != nil || !sameCheckpoint(got, s.checkpoint) {
		return errors.Join(err, fmt.Errorf("checkpoint is at %d, want %d", got.Index, s.checkpoint.Index))
	}
	for index := range last + 3 {
		want, kept := s.entries[index]
		got, err := l.Read(index)
		if errors.Is(err, storage.ErrNotFound) && (!kept || w.mayGo[index] && index < first) {
			continue
		}
		if err != nil || !kept || !sameEntry(got, want) {
			return errors.Join(err, fmt.Errorf("entry %d has term %d, want %d", index, got.Term, want.Term))
		}
	}
	return compareTail(l, s)
}

func compareTail(l *storage.Log, s state) error {
	first, last := l.Bounds()
	for index := range last + 3 {
		want, kept := s.entries[index]
		if index == s.checkpoint.Index {
			want.Term, kept = s.checkpoint.Term, true
		}
		inTail := index+1 >= first && index <= last
		// The entry before the tail may be a hole, or one that an Install superseded.
		known := kept && (index >= first || index == s.checkpoint.Index)
		if term, ok := l.Term(index); ok != inTail || ok && known && term != want.Term {
			return fmt.Errorf("term of %d is (%d, %t), want (%d, %t)", index, term, ok, want.Term, inTail)
		}
	}
	if first > last {
		return nil
	}
	tail, err := l.ReadRange(first, last+1, math.MaxInt)
	if err != nil || uint64(len(tail)) != last-first+1 {
		return errors.Join(err, fmt.Errorf("the range %d to %d has %d entries", first, last, len(tail)))
	}
	for i, e := range tail {
		if !sameEntry(e, s.entries[first+uint64(i)]) {
			return fmt.Errorf("entry %d of the range differs", first+uint64(i))
		}
	}
	return nil
}
