package storage

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// OS returns the operating system's file system.
func OS() FS { return osFS{} }

// OwnedLike is OS for the files in dir. When root uses a directory of another user, what it creates is given to that user,
// who could not open it otherwise.
func OwnedLike(dir string) FS {
	var stat unix.Stat_t
	if os.Geteuid() != 0 || unix.Stat(dir, &stat) != nil || stat.Uid == 0 {
		return OS()
	}
	return osFS{&owner{int(stat.Uid), int(stat.Gid)}}
}

type osFS struct {
	// owner is nil to leave new files to this process.
	owner *owner
}

type owner struct{ user, group int }

// osFile rests on os.File to repeat a read or a write that was short or interrupted.
type osFile struct{ *os.File }

func (f osFS) openFile(path string, flags int) (*os.File, error) {
	if f.owner == nil || flags&os.O_CREATE == 0 {
		return os.OpenFile(path, os.O_RDWR|flags, 0o600)
	}
	// The owner must not be given a file elsewhere by leaving a link to it.
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW|flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unlessForbidden(file.Chown(f.owner.user, f.owner.group)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// unlessForbidden lets root go on where it may write and may not give files away, as in a container without CAP_CHOWN.
func unlessForbidden(err error) error {
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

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

func (f osFS) Mkdir(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil || f.owner == nil {
		return err
	}
	return unlessForbidden(os.Lchown(path, f.owner.user, f.owner.group))
}

func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) Remove(path string) error     { return os.Remove(path) }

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
	file, err := f.openFile(filepath.Join(dir, ".reserve"), os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Remove(file.Name()), osFile{file}.allocate(bytes)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// fill writes noise, since a file system that compresses would give zeros no space.
func (f osFile) fill(size int64) (err error) {
	noise := make([]byte, min(size, 1<<20))
	rand.Read(noise)
	for at := int64(0); at < size && err == nil; at += int64(len(noise)) {
		_, err = f.WriteAt(noise[:min(int64(len(noise)), size-at)], at)
	}
	return err
}
