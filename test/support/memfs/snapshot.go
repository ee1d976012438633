package memfs

import (
	"maps"
	"slices"
)

// Snapshot copies the disk with all that has been written to it, as a virtual machine's snapshot does.
func (f *FS) Snapshot() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	snapshot := New()
	snapshot.root = f.root.synced()
	return snapshot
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
