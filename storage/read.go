package storage

import (
	"bytes"
	"errors"
)

// rangeReadAhead is the most that ReadRange takes in with one read of small entries.
const rangeReadAhead = 1 << 20

// Bounds returns the unbroken tail. It is empty when last is first-1.
func (l *Log) Bounds() (first, last uint64) {
	v := l.currentView()
	return v.manifest.first, v.last
}

// Term returns the term of an index from first-1 to last, without I/O.
func (l *Log) Term(index uint64) (uint64, bool) {
	v := l.currentView()
	return v.term(index)
}

func (v *view) term(index uint64) (uint64, bool) {
	switch {
	case index < v.manifest.first-1 || index > v.last:
		return 0, false
	case index < v.manifest.activeFirst:
		return v.manifest.terms.at(index), true
	}
	return v.terms.at(index), true
}

// HardState returns the latest hard state, synced or not. Its Commit is at
// least the checkpoint's index.
func (l *Log) HardState() HardState {
	v := l.currentView()
	v.hard.Commit = max(v.hard.Commit, v.manifest.checkpoint.index)
	return v.hard
}

// Bytes returns the total size of the log's files, apart from those that a
// call is in the middle of writing or deleting.
func (l *Log) Bytes() int64 {
	v := l.currentView()
	return v.manifest.diskBytes + v.activeBytes + v.adoptedBytes
}

// segmentFor returns the only segment that can hold index.
func (v *view) segmentFor(index uint64) (segment, bool) {
	m := v.manifest
	if index >= m.activeFirst {
		return segment{id: m.activeID, first: m.activeFirst, last: v.last, unsealed: &v.blocks}, index <= v.last
	}
	if i := searchSegments(m.sealed, index); i < len(m.sealed) && m.sealed[i].first <= index {
		return m.sealed[i], true
	}
	return segment{}, false
}

// readView runs read on the current view. A file that seems damaged may only
// have been deleted by a newer manifest, so then it runs again.
func readView[T any](l *Log, read func(*view) (T, error)) (result T, err error) {
	for !l.closing.Load() {
		v := l.currentView()
		result, err = read(&v)
		if !isCorrupt(err) || l.currentView().manifest == v.manifest {
			return result, err
		}
	}
	return result, ErrClosed
}

// Read returns any entry that is kept, in the tail or below it, or ErrNotFound.
func (l *Log) Read(index uint64) (Entry, error) {
	return readView(l, func(v *view) (Entry, error) {
		s, ok := v.segmentFor(index)
		if !ok {
			return Entry{}, ErrNotFound
		}
		return l.readEntry(s, index)
	})
}

// nearIndexes is how far apart two entries may be for one read to take both.
const nearIndexes = 32

// ReadEach gives visit the entry at each index, or false for one that is not kept, for as long as it returns true.
// Entries that ascend and are near each other cost far less than a Read each.
func (l *Log) ReadEach(indexes []uint64, visit func(e Entry, found bool) (more bool)) error {
	for len(indexes) > 0 {
		near := 1
		for near < len(indexes) && indexes[near-1] < indexes[near] && indexes[near]-indexes[near-1] <= nearIndexes {
			near++
		}
		var c *cursor
		for _, index := range indexes[:near] {
			e, err := readView(l, func(v *view) (Entry, error) {
				s, ok := v.segmentFor(index)
				if !ok {
					return Entry{}, ErrNotFound
				}
				if c == nil || c.segment.id != s.id || index > c.segment.last {
					c = l.cache.cursor(s, copyReadAhead)
					c.horizon = indexes[near-1]
				}
				return c.read(index)
			})
			if err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
			if !visit(e, err == nil) {
				return nil
			}
		}
		indexes = indexes[near:]
	}
	return nil
}

func (l *Log) readEntry(s segment, index uint64) (Entry, error) {
	return l.cache.cursor(s, 0).read(index)
}

func (c *cursor) read(index uint64) (Entry, error) {
	e, ok, err := c.seek(index)
	if err != nil {
		return Entry{}, err
	}
	if !ok || e.Index != index {
		return Entry{}, ErrNotFound
	}
	if len(e.Data) < len(c.buf)/2 {
		// A caller that caches a small entry must not keep its whole block alive.
		e.Data = bytes.Clone(e.Data)
	}
	return e, nil
}

// ReadRange returns the entries from lo up to but not including hi, as many as
// have at most maxBytes of data together, and at least one. It returns
// ErrNotFound if the range is empty or not wholly in the tail. The entries may
// share a buffer.
func (l *Log) ReadRange(lo, hi uint64, maxBytes int) ([]Entry, error) {
	return readView(l, func(v *view) ([]Entry, error) {
		if lo >= hi || lo < v.manifest.first || hi-1 > v.last {
			return nil, ErrNotFound
		}
		var entries []Entry
		var c *cursor
		room := max(maxBytes, 0)
		for index := lo; index < hi && room >= 0; index++ {
			if c == nil || index > c.segment.last {
				s, ok := v.segmentFor(index)
				if !ok {
					return nil, corruptf(l.dir, "no segment holds entry %d", index)
				}
				c = l.cache.cursor(s, 0)
				c.horizon = hi - 1
			}
			c.readAhead = int64(min(room, rangeReadAhead))
			e, ok, err := c.seek(index)
			if err != nil {
				return nil, err
			}
			if !ok || e.Index != index {
				return nil, corruptf(c.path(), "entry %d is missing", index)
			}
			room -= len(e.Data)
			if room >= 0 || len(entries) == 0 {
				entries = append(entries, e)
			}
		}
		return entries, nil
	})
}
