package pipe

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// writingEnd asks macOS about a pipe. Nothing wakes it when the pipe is empty, so it looks again after each pause.
type writingEnd struct{ fd int }

// openEnd returns nil for a file whose reader cannot be followed.
func openEnd(fd int, mode fs.FileMode) (*writingEnd, error) {
	if mode&fs.ModeNamedPipe == 0 {
		return nil, nil
	}
	return &writingEnd{fd}, nil
}

// isEmpty reports whether the reader has taken everything. macOS gives the unread bytes of a pipe as its size,
// but gives 0 once the reader has gone. So an empty pipe proves something only if it still has a reader afterwards.
func (e *writingEnd) isEmpty() (bool, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(e.fd, &stat); err != nil || stat.Size > 0 {
		return false, os.NewSyscallError("fstat", err)
	}
	if e.isClosed() {
		return false, syscall.EPIPE
	}
	return true, nil
}

// isClosed writes nothing, which macOS refuses when there is no reader.
func (e *writingEnd) isClosed() bool {
	_, err := unix.Write(e.fd, nil)
	return errors.Is(err, unix.EPIPE)
}

func (e *writingEnd) awaitChange(limit time.Duration) { time.Sleep(limit) }

func (e *writingEnd) announce() {}

func (e *writingEnd) close() {}
