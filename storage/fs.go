package storage

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// SectorBytes is the unit that a disk is trusted to write whole or not at all.
const SectorBytes = 512

// FS is what storage needs of a file system. Its errors match fs.ErrNotExist,
// fs.ErrExist and syscall.ENOSPC where the operating system's would.
type FS interface {
	// Create makes or empties a file that only its owner may use.
	Create(path string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(path string) (File, error)
	// Size returns the length of a file.
	Size(path string) (int64, error)
	// Mkdir makes one directory that only its owner may use.
	Mkdir(path string) error
	// List returns the sorted names in a directory.
	List(dir string) ([]string, error)
	// Rename atomically moves a file over another in the same directory.
	Rename(from, to string) error
	// Remove deletes a file or an empty directory. Open handles keep working.
	Remove(path string) error
	// SyncDir makes the names in a directory durable.
	SyncDir(dir string) error
	// Lock creates path if needed and locks it, or fails with ErrLocked.
	Lock(path string) (io.Closer, error)
	// FreeBytes returns the space left for this process under dir.
	FreeBytes(dir string) (int64, error)
	// Hold takes up disk space under dir, in a file without a name, until it is closed or the process ends.
	Hold(dir string, bytes int64) (io.Closer, error)
}

// File is an open file. ReadAt is safe beside every other call.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	// Sync makes the contents and the length durable, but not the name.
	Sync() error
}

func readAt(file File, offset, size int64) ([]byte, error) {
	data := make([]byte, size)
	if n, err := file.ReadAt(data, offset); n < len(data) {
		return nil, err
	}
	return data, nil
}

func readFileAt(fsys FS, path string, offset, size int64) ([]byte, error) {
	file, err := fsys.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAt(file, offset, size)
}

func readWholeFile(fsys FS, path string) ([]byte, error) {
	size, err := fsys.Size(path)
	if err != nil {
		return nil, err
	}
	return readFileAt(fsys, path, 0, size)
}

// createSyncedFile creates a file, has fill write it, and syncs it. After a failure it tries to remove the file.
func createSyncedFile(fsys FS, path string, fill func(File) error) (err error) {
	file, err := fsys.Create(path)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			_ = fsys.Remove(path)
		}
	}()
	if err := fill(file); err != nil {
		return err
	}
	return file.Sync()
}

func writeSyncedFile(fsys FS, path string, parts ...[]byte) error {
	return createSyncedFile(fsys, path, func(file File) error {
		var offset int64
		for _, part := range parts {
			if _, err := file.WriteAt(part, offset); err != nil {
				return err
			}
			offset += int64(len(part))
		}
		return nil
	})
}

// draftPath is where the next contents of path are written before a rename.
func draftPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp")
}

// promoteDraft atomically and durably replaces path with its draft.
func promoteDraft(fsys FS, path string) error {
	if err := fsys.Rename(draftPath(path), path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

func replaceFile(fsys FS, path string, parts ...[]byte) error {
	if err := writeSyncedFile(fsys, draftPath(path), parts...); err != nil {
		return err
	}
	return promoteDraft(fsys, path)
}

// makeDir durably creates path and any missing parent.
func makeDir(fsys FS, path string) error {
	parent := filepath.Dir(path)
	err := fsys.Mkdir(path)
	if errors.Is(err, fs.ErrNotExist) && parent != path {
		if err = makeDir(fsys, parent); err == nil {
			err = fsys.Mkdir(path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		// Its maker may have died before the sync. The parent may also be
		// somebody else's and refuse one, which is no reason to stop.
		_ = fsys.SyncDir(parent)
		return nil
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}

func removeIfPresent(fsys FS, path string) error {
	if err := fsys.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// sparePath names the spare copy of a small file, which is written second and used only if the file itself is damaged.
// These files say who a node is and what it holds, which no peer could tell it.
func sparePath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".spare")
}

// readWithSpare returns the contents of a file that pass check, and mends whichever of the two is damaged or behind.
// If neither is whole, the error is that of the file itself.
func readWithSpare(fsys FS, path string, check func(path string, data []byte) error) ([]byte, error) {
	read := func(path string) ([]byte, error) {
		data, err := readWholeFile(fsys, path)
		if err == nil {
			err = check(path, data)
		}
		return data, err
	}
	data, err := read(path)
	spare, spareErr := read(sparePath(path))
	// Mending may fail on a full disk, and is tried again at the next reading.
	switch {
	case err == nil && !bytes.Equal(data, spare):
		_ = replaceFile(fsys, sparePath(path), data)
	case spareErr == nil && (isCorrupt(err) || errors.Is(err, fs.ErrNotExist)):
		_ = replaceFile(fsys, path, spare)
		return spare, nil
	}
	return data, err
}
