package pipe

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A writer that follows its reader says so with a lock on one byte of the pipe, which ends with its process.
// Each process locks a byte of its own in this range, far from where any other program would.
const (
	firstLockedByte = 0x72616d69 << 24
	lockedBytes     = 1 << 24
)

// announce tells a Reader at the other end that we follow it. Where that fails, the reader is one like any other.
func (e *writingEnd) announce() {
	_ = unix.FcntlFlock(uintptr(e.fd), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: firstLockedByte + int64(os.Getpid()), Len: 1})
}

func isAnnounced(fd int) bool {
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: firstLockedByte, Len: lockedBytes}
	return unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}

// Reader reads a file. If that is a pipe whose writer has called [Pipe.Announce], what is read stays in the pipe until the next read, which
// first calls finish. So that writer sees nothing taken that finish has not succeeded for. Use it for the rest of the process's life.
func Reader(file *os.File, finish func() error) (io.Reader, error) {
	info, err := file.Stat()
	if err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return file, err
	}
	r := &peekingReader{file: file, finish: finish}
	r.copyOut, r.copyIn, err = os.Pipe()
	return r, err
}

type peekingReader struct {
	file   *os.File
	finish func() error
	// copyIn and copyOut are the ends of a pipe of our own, since Linux can copy from a pipe only into another.
	copyIn, copyOut *os.File
	// peeked counts the bytes that have been returned, and are still in file.
	peeked int64
}

func (r *peekingReader) Read(into []byte) (int, error) {
	if r.peeked > 0 {
		if err := r.finish(); err != nil {
			return 0, err
		}
		if _, err := io.CopyN(io.Discard, r.file, r.peeked); err != nil {
			return 0, err
		}
		r.peeked = 0
	}
	// A writer announces itself before it writes, so ask only when there is something to read.
	fd := int(r.file.Fd())
	_, err := uninterrupted(func() (int, error) { return unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1) })
	if err != nil {
		return 0, os.NewSyscallError("poll", err)
	}
	if !isAnnounced(fd) {
		return r.file.Read(into)
	}
	copied, err := uninterrupted(func() (int64, error) { return unix.Tee(fd, int(r.copyIn.Fd()), len(into), 0) })
	if err != nil {
		return 0, os.NewSyscallError("tee", err)
	}
	if copied == 0 {
		return 0, io.EOF
	}
	r.peeked = copied
	return io.ReadFull(r.copyOut, into[:copied])
}

// uninterrupted repeats a system call that a signal has cut short.
func uninterrupted[Result any](call func() (Result, error)) (Result, error) {
	for {
		if result, err := call(); !errors.Is(err, unix.EINTR) {
			return result, err
		}
	}
}
