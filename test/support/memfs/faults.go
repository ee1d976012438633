package memfs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/ramify-mq/ramify/storage"
)

const defaultCapacity = 1 << 50

// ErrCrashed is the error of a handle or a Process from before a Kill or Crash.
var ErrCrashed = errors.New("the process has crashed")

// OpKind names a method of storage.FS or storage.File.
type OpKind string

// The operations that a hook sees.
const (
	OpCreate    OpKind = "create"
	OpOpen      OpKind = "open"
	OpSize      OpKind = "size"
	OpMkdir     OpKind = "mkdir"
	OpList      OpKind = "list"
	OpRename    OpKind = "rename"
	OpRemove    OpKind = "remove"
	OpSyncDir   OpKind = "syncdir"
	OpLock      OpKind = "lock"
	OpFreeBytes OpKind = "freebytes"
	OpRead      OpKind = "read"
	OpWrite     OpKind = "write"
	OpTruncate  OpKind = "truncate"
	OpSync      OpKind = "sync"
	OpClose     OpKind = "close"
)

// Op is an operation that is about to run.
type Op struct {
	Kind OpKind
	Path string
}

// Writes says whether the operation changes or syncs what is stored.
func (op Op) Writes() bool {
	return slices.Contains([]OpKind{OpCreate, OpMkdir, OpRename, OpRemove, OpSyncDir, OpWrite, OpTruncate, OpSync}, op.Kind)
}

// SetHook has hook called before every operation, which then fails without
// effect if it returns an error. No lock is held, so the hook may block, like a
// hung disk, or call Crash. Nil removes it.
func (f *FS) SetHook(hook func(Op) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// SetCapacity limits the total size of all files; a write beyond it is cut
// short with ENOSPC. Zero lifts the limit.
func (f *FS) SetCapacity(bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.capacity = bytes
}

// Process returns the file system as one process sees it: after the next Kill
// or Crash all its calls fail, so that goroutines left over can do no harm.
func (f *FS) Process() storage.FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &FS{disk: f.disk, boundTo: f.life}
}

// Kill acts like kill -9: locks are dropped and open handles fail, but unsynced
// changes stay, and stay unsynced.
func (f *FS) Kill() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endLife()
}

// Crash acts like a power cut: a Kill that also loses unsynced sectors, file
// lengths and directory entries. It loses all of them if rng is nil, and
// otherwise any part, in no order. A lost sector reads as it did when last
// synced, with zeros where the file had not yet reached.
func (f *FS) Crash(rng *rand.Rand) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.endLife()
	f.root.crash(rng)
}

func (d *disk) endLife() {
	d.life++
	d.handles, d.held = 0, 0
	clear(d.locks)
}

// Snapshot copies the disk with all that has been written to it, as a virtual machine's snapshot does.
func (f *FS) Snapshot() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	snapshot := New()
	snapshot.root = f.root.synced()
	return snapshot
}

// Files returns the sorted, absolute paths of all files.
func (f *FS) Files() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(slices.Values(f.root.appendFiles(nil, "/")))
}

func (n *node) appendFiles(files []string, name string) []string {
	if !n.isDir() {
		return append(files, name)
	}
	for childName, child := range n.children {
		files = child.appendFiles(files, path.Join(name, childName))
	}
	return files
}

// UsedBytes returns the total size of all files.
func (f *FS) UsedBytes() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.root.usedBytes()
}

// OpenHandles counts the files and locks that are open.
func (f *FS) OpenHandles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.handles
}

// FlipBit durably inverts one bit of a file; bit 8 is the lowest of its second byte.
func (f *FS) FlipBit(name string, bit int64) error {
	return f.damage(name, bit/8, func(n *node) {
		offset, mask := bit/8, byte(1)<<(bit%8)
		n.data[offset] ^= mask
		if synced := n.syncedSectors[offset-offset%sectorBytes]; offset%sectorBytes < int64(len(synced)) {
			synced[offset%sectorBytes] ^= mask
		}
	})
}

// Truncate cuts a file to a smaller size, and syncs what is left.
func (f *FS) Truncate(name string, size int64) error {
	return f.damage(name, size, func(n *node) {
		n.resize(size)
		n.sync()
	})
}

func (d *disk) damage(name string, offset int64, apply func(*node)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	n, err := d.findFile(name)
	if err != nil {
		return fmt.Errorf("damage %s: %w", name, err)
	}
	if offset < 0 || offset >= n.size() {
		return fmt.Errorf("damage %s: byte %d is outside its %d bytes", name, offset, n.size())
	}
	apply(n)
	return nil
}
