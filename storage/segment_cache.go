package storage

import (
	"slices"
	"sync"
	"sync/atomic"
)

// cachedSegments bounds the descriptors and indexes that a log keeps for reads.
const cachedSegments = 8

// openSegment is a segment file that is open for reading.
type openSegment struct {
	id     uint64
	file   File
	blocks atomic.Pointer[blockIndex] // loaded at the first read after sealing
	users  atomic.Int32               // the cache counts as one
}

// release does nothing for nil.
func (o *openSegment) release() {
	if o != nil && o.users.Add(-1) == 0 {
		_ = o.file.Close()
	}
}

// segmentCache keeps the most recently read segments open.
type segmentCache struct {
	fs  FS
	dir string

	mu     sync.Mutex     // never held during I/O
	recent []*openSegment // least recent first
	// evictions counts the calls of evict. By it acquire notices that the file which it was opening
	// may have been deleted, and does not cache a descriptor that would keep its space in use.
	evictions uint64
	closed    bool
}

// acquire returns an open segment, which the caller must release.
func (c *segmentCache) acquire(id uint64) (*openSegment, error) {
	c.mu.Lock()
	o, evictions := c.take(id), c.evictions
	if o != nil {
		o.users.Add(1)
		c.recent = append(c.recent, o)
		c.mu.Unlock()
		return o, nil
	}
	c.mu.Unlock()

	path := segmentPath(c.dir, id)
	file, err := c.fs.Open(path)
	if err != nil {
		return nil, damageIfLost(path, err)
	}
	o = &openSegment{id: id, file: file}
	o.users.Add(1)

	var displaced *openSegment
	c.mu.Lock()
	if !c.closed && c.evictions == evictions {
		displaced = c.take(id)
		if displaced == nil && len(c.recent) == cachedSegments {
			displaced = c.take(c.recent[0].id)
		}
		o.users.Add(1)
		c.recent = append(c.recent, o)
	}
	c.mu.Unlock()
	displaced.release()
	return o, nil
}

// take removes a segment from the list, if it is there. The caller holds mu.
func (c *segmentCache) take(id uint64) *openSegment {
	for i, o := range c.recent {
		if o.id == id {
			c.recent = slices.Delete(c.recent, i, i+1)
			return o
		}
	}
	return nil
}

// evict forgets a segment whose file has been deleted.
func (c *segmentCache) evict(id uint64) {
	c.mu.Lock()
	o := c.take(id)
	c.evictions++
	c.mu.Unlock()
	o.release()
}

func (c *segmentCache) close() {
	c.mu.Lock()
	open := c.recent
	c.recent, c.closed = nil, true
	c.mu.Unlock()
	for _, o := range open {
		o.release()
	}
}

func (c *segmentCache) index(s segment) (*blockIndex, error) {
	if s.unsealed != nil {
		return s.unsealed, nil
	}
	o, err := c.acquire(s.id)
	if err != nil {
		return nil, err
	}
	defer o.release()
	blocks := o.blocks.Load()
	if blocks == nil {
		if blocks, err = readSegmentIndex(o.file, segmentPath(c.dir, s.id), s); err != nil {
			return nil, err
		}
		o.blocks.Store(blocks)
	}
	return blocks, nil
}

func (c *segmentCache) read(id uint64, offset, end int64) ([]byte, error) {
	o, err := c.acquire(id)
	if err != nil {
		return nil, err
	}
	defer o.release()
	buf, err := readAt(o.file, offset, end-offset)
	if err != nil {
		return nil, damageIfLost(segmentPath(c.dir, id), err)
	}
	return buf, nil
}
