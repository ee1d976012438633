package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ramify-mq/ramify/storage"
)

// writeWhole writes a file atomically: it gets its name only when all of it is on the disk. Only its owner can read it.
func writeWhole(path string, write func(*os.File) error) (size int64, err error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	if err = write(file); err == nil {
		err = file.Sync()
	}
	written, statErr := file.Stat()
	if err = errors.Join(err, statErr, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return 0, err
	}
	return written.Size(), storage.OS().SyncDir(filepath.Dir(path))
}
