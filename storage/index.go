package storage

import "sort"

// blockBytes bounds what is read and checked to find one small entry.
const blockBytes = 4096

// block is a stretch of a segment from the start of one entry to the end of
// another. It holds one entry, or at most blockBytes.
type block struct {
	first       uint64 // the index of its first entry
	offset, end int64
	entries     int64
}

// blockIndex locates a segment's entries. Adding to it never changes what an
// earlier copy sees, so readers keep a copy without a lock.
//
// A sealed segment ends with it, as a record of uvarints:
//
//	count | count × ( first - previous first | offset - previous end | length | entries )
type blockIndex struct {
	closed []block
	open   block // the last block; unused while it has no entries
}

func (x *blockIndex) len() int {
	if x.open.entries == 0 {
		return len(x.closed)
	}
	return len(x.closed) + 1
}

func (x *blockIndex) at(i int) block {
	if i == len(x.closed) {
		return x.open
	}
	return x.closed[i]
}

// find returns the position of the only block that can hold index, or 0.
func (x *blockIndex) find(index uint64) int {
	return max(0, sort.Search(x.len(), func(i int) bool { return x.at(i).first > index })-1)
}

func (x *blockIndex) add(index uint64, offset, end int64) {
	if x.open.entries > 0 {
		if end-x.open.offset <= blockBytes {
			x.open.end = end
			x.open.entries++
			return
		}
		x.closed = append(x.closed, x.open)
	}
	x.open = block{first: index, offset: offset, end: end, entries: 1}
}

func (x *blockIndex) encode() []byte {
	buf := appendUvarints(nil, uint64(x.len()))
	var previous block
	for i := range x.len() {
		b := x.at(i)
		buf = appendUvarints(buf, b.first-previous.first, uint64(b.offset-previous.end),
			uint64(b.end-b.offset), uint64(b.entries))
		previous = b
	}
	return buf
}

// decodeBlockIndex accepts only blocks that lie in order below limit.
func decodeBlockIndex(body []byte, limit int64) (*blockIndex, bool) {
	d := decoder{rest: body}
	blocks := make([]block, d.count())
	var previous block
	for i := range blocks {
		b := block{first: previous.first + d.uvarint(), offset: previous.end + d.size()}
		b.end = b.offset + d.size()
		b.entries = d.size()
		if b.offset < previous.end || b.end <= b.offset || b.end > limit || b.entries <= 0 {
			return nil, false
		}
		blocks[i], previous = b, b
	}
	return &blockIndex{closed: blocks}, d.finished()
}
