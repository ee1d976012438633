package storage

import (
	"bytes"
	"errors"
	"math"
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

// copyReadAhead is how much is read at a time when entries are being copied.
const copyReadAhead = 128 << 10

// cursor reads one segment forward and checks every record that it passes.
// It holds no descriptor between calls. Buffers are never reused, so the
// entries that it returns stay valid.
type cursor struct {
	cache   *segmentCache
	segment segment
	// One read takes in further blocks while they fit in readAhead bytes and
	// begin at or below horizon.
	readAhead int64
	horizon   uint64

	blocks    *blockIndex
	block     int   // the position of the block being read
	offset    int64 // of the next record
	current   Entry
	buf       []byte
	bufOffset int64
}

func (c *segmentCache) cursor(s segment, readAhead int64) *cursor {
	return &cursor{cache: c, segment: s, readAhead: readAhead, horizon: math.MaxUint64}
}

// seek returns the first entry at or above index, or false if the segment has
// none. Successive calls must not go back.
func (c *cursor) seek(index uint64) (Entry, bool, error) {
	if index > c.segment.last {
		return Entry{}, false, nil
	}
	if c.blocks == nil {
		blocks, err := c.cache.index(c.segment)
		if err != nil {
			return Entry{}, false, err
		}
		c.blocks = blocks
	}
	if next := c.block + 1; next < c.blocks.len() && c.blocks.at(next).first <= index {
		c.block = c.blocks.find(index)
	}
	for c.current.Index < index {
		if c.block == c.blocks.len() {
			return Entry{}, false, nil
		}
		if err := c.step(); err != nil {
			return Entry{}, false, err
		}
	}
	return c.current, c.current.Index <= c.segment.last, nil
}

// step reads the next record.
func (c *cursor) step() error {
	b := c.blocks.at(c.block)
	c.offset = max(c.offset, b.offset)
	if b.end > c.bufOffset+int64(len(c.buf)) {
		if err := c.fill(b); err != nil {
			return err
		}
	}
	r, ok := decodeRecord(c.buf[c.offset-c.bufOffset : b.end-c.bufOffset])
	if !ok || c.offset == b.offset && r.entry.Index != b.first {
		return corruptf(c.path(), "the record at byte %d fails its check", c.offset)
	}
	if r.typ == entryRecord {
		c.current = r.entry
	}
	c.offset += r.size
	if c.offset == b.end {
		c.block++
	}
	return nil
}

func (c *cursor) fill(b block) (err error) {
	end := b.end
	for i := c.block + 1; i < c.blocks.len(); i++ {
		next := c.blocks.at(i)
		if next.end-b.offset > c.readAhead || next.first > c.horizon {
			break
		}
		end = next.end
	}
	c.bufOffset = b.offset
	c.buf, err = c.cache.read(c.segment.id, b.offset, end)
	return err
}

func (c *cursor) path() string { return segmentPath(c.cache.dir, c.segment.id) }
