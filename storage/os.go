package storage

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// OS returns the operating system's file system.
func OS() FS { return osFS{anyPath{}} }

type osFS struct{ pathChanger }

// pathChanger has the calls by which a file can be created or changed.
type pathChanger interface {
	// openFile opens for reading and writing.
	openFile(path string, flags int) (*os.File, error)
	Mkdir(path string) error
	Rename(from, to string) error
	Remove(path string) error
}

const (
	fileMode = 0o600
	dirMode  = 0o700
)

// anyPath changes whatever this process may.
type anyPath struct{}

func (anyPath) openFile(path string, flags int) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|flags, fileMode)
}
func (anyPath) Mkdir(path string) error      { return os.Mkdir(path, dirMode) }
func (anyPath) Rename(from, to string) error { return os.Rename(from, to) }
func (anyPath) Remove(path string) error     { return os.Remove(path) }

// osFile rests on os.File to repeat a read or a write that was short or interrupted.
type osFile struct{ *os.File }

func asFile(file *os.File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

func (f osFS) Create(path string) (File, error) {
	return asFile(f.openFile(path, os.O_CREATE|os.O_TRUNC))
}
func (f osFS) Open(path string) (File, error) { return asFile(f.openFile(path, 0)) }

func (osFS) Size(path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, nil
}

func (osFS) SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (f osFS) Lock(path string) (io.Closer, error) {
	file, err := f.openFile(path, os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return osLock{file}, nil
}

type osLock struct{ file *os.File }

// Close unlocks first, because a child between fork and exec shares the
// descriptor and would keep the lock for a moment longer.
func (l osLock) Close() error {
	return errors.Join(unix.Flock(int(l.file.Fd()), unix.LOCK_UN), l.file.Close())
}

func (osFS) FreeBytes(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(stat.Bavail) * countedBytes(&stat), nil
}

func (f osFS) Hold(dir string, bytes int64) (io.Closer, error) {
	path := filepath.Join(dir, ".reserve")
	file, err := f.openFile(path, os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(f.Remove(path), osFile{file}.allocate(bytes)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// fill takes up space by writing random bytes, since a file system that compresses would give zeros none.
func (f osFile) fill(size int64) (err error) {
	noise := make([]byte, min(size, 1<<20))
	rand.Read(noise)
	for at := int64(0); at < size && err == nil; at += int64(len(noise)) {
		_, err = f.WriteAt(noise[:min(int64(len(noise)), size-at)], at)
	}
	return err
}

// OwnedLike is OS for the files in dir. When root uses a directory of another user, what it creates is given to that user,
// who could not open it otherwise. It then follows no symbolic link out of the directory, since that user may have left one.
func OwnedLike(dir string) FS {
	if os.Geteuid() != 0 {
		return OS()
	}
	root, err := os.OpenRoot(filepath.Clean(dir))
	if err != nil {
		return OS()
	}
	info, err := root.Stat(".")
	if err != nil || info.Sys().(*syscall.Stat_t).Uid == 0 {
		root.Close()
		return OS()
	}
	owner := info.Sys().(*syscall.Stat_t)
	return osFS{ownedDir{root, int(owner.Uid), int(owner.Gid)}}
}

// ownedDir changes only what is in one directory, on behalf of its owner. The garbage collector closes root.
type ownedDir struct {
	root        *os.Root
	user, group int
}

// within runs a call with a path's name in the directory, and puts the whole path in its error.
func (d ownedDir) within(path string, call func(name string) error) error {
	name, err := filepath.Rel(d.root.Name(), path)
	if err != nil {
		return err
	}
	err = call(name)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		failure.Path = path
	}
	return err
}

func (d ownedDir) openFile(path string, flags int) (file *os.File, err error) {
	err = d.within(path, func(name string) error {
		file, err = d.root.OpenFile(name, os.O_RDWR|flags, fileMode)
		return err
	})
	if err != nil || flags&os.O_CREATE == 0 {
		return file, err
	}
	if err := unlessForbidden(file.Chown(d.user, d.group)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (d ownedDir) Mkdir(path string) error {
	return d.within(path, func(name string) error {
		if err := d.root.Mkdir(name, dirMode); err != nil {
			return err
		}
		return unlessForbidden(d.root.Lchown(name, d.user, d.group))
	})
}

func (d ownedDir) Rename(from, to string) error {
	return d.within(from, func(oldName string) error {
		return d.within(to, func(newName string) error { return d.root.Rename(oldName, newName) })
	})
}

func (d ownedDir) Remove(path string) error { return d.within(path, d.root.Remove) }

// unlessForbidden lets root go on where it may write and may not give files away, as in a container without CAP_CHOWN.
func unlessForbidden(err error) error {
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}
