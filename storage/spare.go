package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
)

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
