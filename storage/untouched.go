package storage

import (
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
)

// Untouched wraps a file system so that every change stays in memory, but for a lock. Opening a log repairs
// what a crash left, and through this it can be opened as it would be, with nothing changed on the disk.
func Untouched(fsys FS) FS {
	return &untouched{FS: fsys, changed: map[string]*overlay{}, dirs: map[string]bool{}}
}

type untouched struct {
	FS
	// mu guards the overlays too.
	mu sync.Mutex
	// changed has each file that has been opened or changed, and nil for one that was removed.
	changed map[string]*overlay
	dirs    map[string]bool
}

// overlay is a file as it appears after changes: the first kept bytes of the real file at path, with patches written over them.
type overlay struct {
	fs         *untouched
	path       string
	kept, size int64
	patches    []patch
}

type patch struct {
	at   int64
	data []byte
}

func (u *untouched) find(path string) (*overlay, error) {
	file, changed := u.changed[path]
	if changed && file == nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
	} else if changed {
		return file, nil
	}
	size, err := u.FS.Size(path)
	if err != nil {
		return nil, err
	}
	u.changed[path] = &overlay{fs: u, path: path, kept: size, size: size}
	return u.changed[path], nil
}

func (u *untouched) Create(path string) (File, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.changed[path] = &overlay{fs: u}
	return &overlayHandle{overlay: u.changed[path]}, nil
}

func (u *untouched) Open(path string) (File, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	file, err := u.find(path)
	handle := &overlayHandle{overlay: file}
	if err == nil && file.kept > 0 {
		handle.real, err = u.FS.Open(file.path)
	}
	if err != nil {
		return nil, err
	}
	return handle, nil
}

func (u *untouched) Size(path string) (int64, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	file, err := u.find(path)
	if err != nil {
		return 0, err
	}
	return file.size, nil
}

func (u *untouched) Mkdir(path string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, err := u.FS.List(path); err == nil || u.dirs[path] {
		return &fs.PathError{Op: "mkdir", Path: path, Err: fs.ErrExist}
	}
	u.dirs[path] = true
	return nil
}

func (u *untouched) List(dir string) ([]string, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	names, err := u.FS.List(dir)
	if err != nil && !u.dirs[dir] {
		return nil, err
	}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(u.changed)), slices.Collect(maps.Keys(u.dirs))) {
		if filepath.Dir(path) == dir {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		file, changed := u.changed[filepath.Join(dir, name)]
		return changed && file == nil
	}), nil
}

func (u *untouched) Rename(from, to string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	file, err := u.find(from)
	if err == nil {
		u.changed[from], u.changed[to] = nil, file
	}
	return err
}

func (u *untouched) Remove(path string) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.changed[path] = nil
	return nil
}

func (*untouched) SyncDir(string) error { return nil }

type overlayHandle struct {
	*overlay
	real File
}

func (h *overlayHandle) ReadAt(into []byte, at int64) (n int, err error) {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	n = int(min(int64(len(into)), max(h.size-at, 0)))
	if n < len(into) {
		into, err = into[:n], io.EOF
	}
	clear(into)
	if kept := min(int64(n), h.kept-at); kept > 0 {
		if _, err := h.real.ReadAt(into[:kept], at); err != nil {
			return 0, err
		}
	}
	for _, p := range h.patches {
		if p.at < at+int64(n) && at < p.at+int64(len(p.data)) {
			copy(into[max(p.at-at, 0):], p.data[max(at-p.at, 0):])
		}
	}
	return n, err
}

func (h *overlayHandle) WriteAt(data []byte, at int64) (int, error) {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	h.patches = append(h.patches, patch{at, slices.Clone(data)})
	h.size = max(h.size, at+int64(len(data)))
	return len(data), nil
}

func (h *overlayHandle) Truncate(size int64) error {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	h.size, h.kept = size, min(h.kept, size)
	for i, p := range h.patches {
		h.patches[i].data = p.data[:min(int64(len(p.data)), max(size-p.at, 0))]
	}
	return nil
}

func (*overlayHandle) Sync() error { return nil }

func (h *overlayHandle) Close() error {
	if h.real == nil {
		return nil
	}
	return h.real.Close()
}
