package memfs

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/ramify-mq/ramify/storage"
)

const sectorBytes = storage.SectorBytes

// node is a file or a directory, with what is needed to undo its unsynced changes.
type node struct {
	data       []byte
	syncedSize int64
	// syncedSectors holds the durable contents of the sectors below
	// syncedSize that have changed since the last sync.
	syncedSectors map[int64][]byte

	children       map[string]*node // nil for a file
	syncedChildren map[string]*node
	changes        []change // since the last sync
}

// change is one atomic change to a directory. A nil node removes its name.
type change map[string]*node

func (c change) applyTo(children map[string]*node) {
	for name, n := range c {
		if n == nil {
			delete(children, name)
		} else {
			children[name] = n
		}
	}
}

func newDir() *node {
	return &node{children: map[string]*node{}, syncedChildren: map[string]*node{}}
}

func (n *node) isDir() bool { return n.children != nil }
func (n *node) size() int64 { return int64(len(n.data)) }

func (n *node) usedBytes() int64 {
	used := n.size()
	for _, child := range n.children {
		used += child.usedBytes()
	}
	return used
}

func (n *node) change(c change) {
	c.applyTo(n.children)
	n.changes = append(n.changes, c)
}

// preserve remembers the durable contents of a range that is about to change.
func (n *node) preserve(from, to int64) {
	for start := from - from%sectorBytes; start < min(to, n.syncedSize); start += sectorBytes {
		if n.syncedSectors == nil {
			n.syncedSectors = map[int64][]byte{}
		}
		if n.syncedSectors[start] == nil {
			n.syncedSectors[start] = slices.Clone(n.data[start:min(start+sectorBytes, n.syncedSize)])
		}
	}
}

func (n *node) resize(size int64) {
	if size < n.size() {
		n.preserve(size, n.size())
		n.data = n.data[:size]
	}
	n.data = append(n.data, make([]byte, size-n.size())...)
}

func (n *node) write(data []byte, offset int64) {
	if len(data) == 0 {
		return
	}
	end := offset + int64(len(data))
	n.preserve(offset, end)
	n.resize(max(end, n.size()))
	copy(n.data[offset:], data)
}

func (n *node) sync() {
	n.syncedSize, n.syncedSectors = n.size(), nil
	for _, c := range n.changes {
		c.applyTo(n.syncedChildren)
	}
	n.changes = nil
}

// survival returns a function that decides, for each unsynced change of a node, whether it outlives a
// crash. Some nodes lose none, some all, and some a part.
func survival(rng *rand.Rand) func() bool {
	if rng == nil {
		return func() bool { return false }
	}
	odds := []float64{0, 0.5, 0.9, 1}[rng.IntN(4)]
	return func() bool { return rng.Float64() < odds }
}

func (n *node) crash(rng *rand.Rand) {
	if n.isDir() {
		n.crashDir(rng)
	} else if n.size() != n.syncedSize || n.syncedSectors != nil {
		n.crashFile(rng)
	}
}

func (n *node) crashDir(rng *rand.Rand) {
	survives := survival(rng)
	n.changes = slices.DeleteFunc(n.changes, func(change) bool { return !survives() })
	n.sync()
	n.children = maps.Clone(n.syncedChildren)
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		n.children[name].crash(rng)
	}
}

func (n *node) crashFile(rng *rand.Rand) {
	size := n.syncedSize
	if rng != nil {
		grown := max(0, n.size()-size)
		size = []int64{size, size + rng.Int64N(grown+1), n.size(), n.size()}[rng.IntN(4)]
	}
	n.resize(size)
	survives := survival(rng)
	for start := int64(0); start < size; start += sectorBytes {
		end := min(start+sectorBytes, size)
		synced, changed := n.syncedSectors[start]
		if (changed || end > n.syncedSize) && !survives() {
			clear(n.data[min(max(start, n.syncedSize), end):end])
			copy(n.data[start:end], synced)
		}
	}
	n.sync()
}

// synced copies a file or a directory as if all in it had been synced.
func (n *node) synced() *node {
	if !n.isDir() {
		return &node{data: slices.Clone(n.data), syncedSize: n.size()}
	}
	dir := newDir()
	for name, child := range n.children {
		dir.children[name] = child.synced()
	}
	dir.syncedChildren = maps.Clone(dir.children)
	return dir
}
