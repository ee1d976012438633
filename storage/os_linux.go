package storage

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Sync skips the timestamps that fsync would also write. Other systems use
// os.File's own Sync, which is F_FULLFSYNC on macOS.
func (f osFile) Sync() error {
	for {
		err := unix.Fdatasync(int(f.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}
