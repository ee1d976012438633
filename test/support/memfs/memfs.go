// Package memfs is a deterministic file system in memory that can lose power,
// fail, fill up and rot.
//
// It serves the tests of the Ramify broker and is no API for other programs.
package memfs

import (
	"cmp"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ramify-mq/ramify/storage"
)

// FS implements storage.FS. It is safe for concurrent use. Relative paths begin
// at the root.
type FS struct {
	*disk
	// boundTo is the only life of the disk in which this FS works, or zero for all. A life lasts until a Kill or a Crash.
	boundTo int
}

type disk struct {
	mu      sync.Mutex
	root    *node
	life    int // counts from 1, and goes up at each Kill and Crash
	locks   map[*node]*handle
	handles int
	// capacity is 0 if there is no limit.
	capacity int64
	// held is the space that Hold has taken in this life.
	held int64
	hook func(Op) error
}

// New returns an empty file system.
func New() *FS {
	return &FS{disk: &disk{root: newDir(), life: 1, locks: map[*node]*handle{}}}
}

// run calls the hook and then, under the lock, action. It fails if life, or
// for zero the life in which the call began, is over by then.
func (d *disk) run(life int, op Op, action func() error) error {
	d.mu.Lock()
	life = cmp.Or(life, d.life)
	var err error
	if hook := d.hook; hook != nil && life == d.life {
		d.mu.Unlock()
		err = hook(op)
		d.mu.Lock()
	}
	defer d.mu.Unlock()
	if err == nil && life != d.life {
		err = ErrCrashed
	}
	if err == nil {
		err = action()
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
	return nil
}

func (d *disk) find(name string) (*node, error) {
	n := d.root
	for element := range strings.SplitSeq(path.Clean("/"+name), "/") {
		if element == "" {
			continue
		}
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.children[element]; n == nil {
			return nil, fs.ErrNotExist
		}
	}
	return n, nil
}

func (d *disk) findFile(name string) (*node, error) {
	n, err := d.find(name)
	if err == nil && n.isDir() {
		return nil, syscall.EISDIR
	}
	return n, err
}

func (d *disk) findDir(name string) (*node, error) {
	n, err := d.find(name)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

func (d *disk) link(name string, n *node) error {
	parent, err := d.findDir(path.Dir(name))
	if err == nil {
		parent.change(change{path.Base(name): n})
	}
	return err
}

func (d *disk) findOrCreateFile(name string) (*node, error) {
	if _, err := d.find(name); err != nil {
		if err := d.link(name, &node{}); err != nil {
			return nil, err
		}
	}
	return d.findFile(name)
}

// with runs an operation on the node that find gives for a name.
func (f *FS) with(kind OpKind, name string, find func(string) (*node, error), use func(*node)) error {
	return f.run(f.boundTo, Op{kind, name}, func() error {
		n, err := find(name)
		if err == nil {
			use(n)
		}
		return err
	})
}

// Create makes or empties a file.
func (f *FS) Create(name string) (file storage.File, err error) {
	err = f.with(OpCreate, name, f.findOrCreateFile, func(n *node) {
		n.resize(0)
		file = f.newHandle(name, n)
	})
	return file, err
}

// Open opens an existing file.
func (f *FS) Open(name string) (file storage.File, err error) {
	err = f.with(OpOpen, name, f.findFile, func(n *node) { file = f.newHandle(name, n) })
	return file, err
}

// Size returns the length of a file.
func (f *FS) Size(name string) (size int64, err error) {
	err = f.with(OpSize, name, f.findFile, func(n *node) { size = n.size() })
	return size, err
}

// Mkdir makes one directory.
func (f *FS) Mkdir(name string) error {
	return f.run(f.boundTo, Op{OpMkdir, name}, func() error {
		if _, err := f.find(name); err == nil {
			return fs.ErrExist
		}
		return f.link(name, newDir())
	})
}

// List returns the sorted names in a directory.
func (f *FS) List(dir string) (names []string, err error) {
	err = f.with(OpList, dir, f.findDir, func(n *node) { names = slices.Sorted(maps.Keys(n.children)) })
	return names, err
}

// Rename moves a file within its directory. The hook sees the new path.
func (f *FS) Rename(from, to string) error {
	return f.run(f.boundTo, Op{OpRename, to}, func() error {
		n, err := f.findFile(from)
		if err != nil {
			return err
		}
		if path.Dir(from) != path.Dir(to) {
			return syscall.EXDEV
		}
		parent, err := f.findDir(path.Dir(from))
		if err == nil {
			parent.change(change{path.Base(from): nil, path.Base(to): n})
		}
		return err
	})
}

// Remove deletes a file or an empty directory.
func (f *FS) Remove(name string) error {
	return f.run(f.boundTo, Op{OpRemove, name}, func() error {
		n, err := f.find(name)
		if err != nil {
			return err
		}
		if len(n.children) > 0 {
			return syscall.ENOTEMPTY
		}
		return f.link(name, nil)
	})
}

// SyncDir makes the names in a directory survive a Crash.
func (f *FS) SyncDir(dir string) error { return f.with(OpSyncDir, dir, f.findDir, (*node).sync) }

// Lock locks a file until it is closed, or until a Kill or Crash.
func (f *FS) Lock(name string) (lock io.Closer, err error) {
	err = f.run(f.boundTo, Op{OpLock, name}, func() error {
		n, err := f.findOrCreateFile(name)
		if err != nil {
			return err
		}
		if f.locks[n] != nil {
			return storage.ErrLocked
		}
		f.locks[n] = f.newHandle(name, n)
		lock = f.locks[n]
		return nil
	})
	return lock, err
}

// FreeBytes returns the capacity less the sizes of all files.
func (f *FS) FreeBytes(dir string) (free int64, err error) {
	err = f.run(f.boundTo, Op{OpFreeBytes, dir}, func() error {
		free = f.free()
		return nil
	})
	return free, err
}

func (d *disk) free() int64 {
	return max(0, cmp.Or(d.capacity, defaultCapacity)-d.held-d.root.usedBytes())
}

// Hold takes space until it is closed, or until a Kill or Crash.
func (f *FS) Hold(dir string, bytes int64) (hold io.Closer, err error) {
	err = f.run(f.boundTo, Op{OpFreeBytes, dir}, func() error {
		if bytes > f.free() {
			return syscall.ENOSPC
		}
		f.held += bytes
		hold = &heldSpace{f.disk, f.life, bytes}
		return nil
	})
	return hold, err
}

type heldSpace struct {
	disk  *disk
	life  int
	bytes int64
}

func (h *heldSpace) Close() error {
	h.disk.mu.Lock()
	defer h.disk.mu.Unlock()
	if h.life == h.disk.life {
		h.disk.held -= h.bytes
	}
	h.bytes = 0
	return nil
}
