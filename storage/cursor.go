package storage

import "math"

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
