package storage

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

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
