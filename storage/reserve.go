package storage

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
)

// Reserve is an FS that holds some of the disk's space back, and gives it up when an operation finds no room.
// So a disk that is filled from outside fails no write at once, and there is room for the acks that will free it.
type Reserve struct {
	FS
	bytes int64

	// spent is set from a write that found no room until the space is held again.
	spent atomic.Bool
	free  atomic.Int64

	mu sync.Mutex
	// held is nil while the space is given up.
	held io.Closer
}

// NewReserve wraps a file system. It holds nothing until Refill.
func NewReserve(fsys FS, bytes int64) *Reserve { return &Reserve{FS: fsys, bytes: bytes} }

// Refill takes the space if it is not held and as much again would stay free.
// It reports whether the disk has room for new data: the reserve is held, and as much again is free.
func (r *Reserve) Refill(dir string) (room bool, err error) {
	free, err := r.FreeBytes(dir)
	if err != nil {
		r.free.Store(-1)
		return false, err
	}
	r.free.Store(free)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held == nil && free >= 2*r.bytes {
		r.held, err = r.Hold(dir, r.bytes)
		free -= r.bytes
		r.spent.Store(err != nil)
	}
	return r.held != nil && free >= r.bytes, err
}

// Free is the room that the last Refill found, or -1 if it failed. It does not wait for the disk.
func (r *Reserve) Free() int64 { return r.free.Load() }

// Spent reports whether a write has needed the reserved space, which has not been taken back since. It does not wait for the disk.
func (r *Reserve) Spent() bool { return r.spent.Load() }

// Release gives the space up.
func (r *Reserve) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held != nil {
		r.held.Close()
		r.held = nil
	}
}

// retry runs an operation, and if the disk is full gives up the reserve and runs it again. A sync must not be repeated like that.
func (r *Reserve) retry(operation func() error) error {
	if err := operation(); !errors.Is(markDiskFull(err), ErrDiskFull) {
		return err
	}
	r.spent.Store(true)
	r.Release()
	return operation()
}

// Create is FS.Create.
func (r *Reserve) Create(path string) (file File, err error) {
	err = r.retry(func() error {
		file, err = r.wrap(r.FS.Create(path))
		return err
	})
	return file, err
}

// Open is FS.Open.
func (r *Reserve) Open(path string) (File, error) { return r.wrap(r.FS.Open(path)) }

// Mkdir is FS.Mkdir.
func (r *Reserve) Mkdir(path string) error { return r.retry(func() error { return r.FS.Mkdir(path) }) }

// Rename is FS.Rename.
func (r *Reserve) Rename(from, to string) error {
	return r.retry(func() error { return r.FS.Rename(from, to) })
}

func (r *Reserve) wrap(file File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return reservedFile{file, r}, nil
}

type reservedFile struct {
	File
	reserve *Reserve
}

func (f reservedFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.reserve.retry(func() error {
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	return n, err
}
