package pipe

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// writingEnd asks Linux about a pipe or a socket, and is woken by it when the reader takes something.
type writingEnd struct {
	fd, epoll int
	isSocket  bool
	// formerSize is the capacity that the pipe had before shrink, or 0.
	formerSize int
}

// openEnd returns nil for a file whose reader cannot be followed.
func openEnd(fd int, mode fs.FileMode) (*writingEnd, error) {
	isSocket := mode&fs.ModeSocket != 0 && isUnixStream(fd)
	if mode&fs.ModeNamedPipe == 0 && !isSocket {
		return nil, nil
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	// A socket nearly always has room. Edge triggering reports each time that it gains some.
	if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLOUT | unix.EPOLLET}); err != nil {
		unix.Close(epoll)
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	return &writingEnd{fd: fd, epoll: epoll, isSocket: isSocket}, nil
}

func isUnixStream(fd int) bool {
	domain, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
	kind, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return domain == unix.AF_UNIX && kind == unix.SOCK_STREAM
}

// isEmpty reports whether the reader has taken everything. A pipe keeps its count of bytes after the reader has gone.
func (e *writingEnd) isEmpty() (bool, error) {
	if e.isSocket {
		return e.socketIsEmpty()
	}
	// TIOCINQ is Linux's other name for FIONREAD.
	unread, err := unix.IoctlGetUint32(e.fd, unix.TIOCINQ)
	return unread == 0, os.NewSyscallError("ioctl", err)
}

func (e *writingEnd) socketIsEmpty() (bool, error) {
	// This counts memory, of which any unread byte takes hundreds. It is 1 while the kernel wakes us for the last of it.
	memory, err := unix.IoctlGetUint32(e.fd, unix.SIOCOUTQ)
	if err != nil || memory > 1 {
		return false, os.NewSyscallError("ioctl", err)
	}
	// A reader that closes its socket discards what it has not read, but leaves us an error first.
	if e.events()&unix.POLLERR != 0 {
		return false, syscall.EPIPE
	}
	return true, nil
}

func (e *writingEnd) isClosed() bool { return e.events()&(unix.POLLERR|unix.POLLHUP) != 0 }

func (e *writingEnd) events() int16 {
	polled := []unix.PollFd{{Fd: int32(e.fd)}}
	_, _ = uninterrupted(func() (int, error) { return unix.Poll(polled, 0) })
	return polled[0].Revents
}

// awaitChange returns when the reader may have taken something or gone, or after about the limit.
func (e *writingEnd) awaitChange(limit time.Duration) {
	var events [1]unix.EpollEvent
	if woken, _ := unix.EpollWait(e.epoll, events[:], max(int(limit.Milliseconds()), 1)); woken == 0 && !e.isSocket {
		e.shrink()
	}
}

// shrink gives the pipe a capacity of one page. Linux wakes a writer only when a full pipe gains room, and a pipe
// of one page counts as full until it is empty. This fails while the pipe holds more, and a later wait tries again.
func (e *writingEnd) shrink() {
	size, err := unix.FcntlInt(uintptr(e.fd), unix.F_GETPIPE_SZ, 0)
	if err != nil || size == os.Getpagesize() {
		return
	}
	if _, err := unix.FcntlInt(uintptr(e.fd), unix.F_SETPIPE_SZ, os.Getpagesize()); err == nil {
		e.formerSize = size
	}
}

func (e *writingEnd) close() {
	if e.formerSize > 0 {
		// A pipe that stays small is slower, and no less right.
		_, _ = unix.FcntlInt(uintptr(e.fd), unix.F_SETPIPE_SZ, e.formerSize)
	}
	unix.Close(e.epoll)
}
