package transport

import (
	"errors"
	"syscall"
)

// Nonblocking writes to a socket as much as the kernel takes at once. Calls must not overlap.
type Nonblocking struct {
	socket syscall.RawConn
	// rest and err are the argument and the results of call, which is bound once so that a write allocates nothing.
	rest []byte
	err  error
	call func(fd uintptr)
}

// Open prepares for writes to a socket.
func (w *Nonblocking) Open(socket syscall.Conn) (err error) {
	w.socket, err = socket.SyscallConn()
	w.call = w.write
	return err
}

// Write returns the end of p that the kernel had no room for.
func (w *Nonblocking) Write(p []byte) (rest []byte, err error) {
	w.rest, w.err = p, nil
	if err := w.socket.Control(w.call); err != nil {
		w.err = err
	}
	rest, w.rest = w.rest, nil
	return rest, w.err
}

func (w *Nonblocking) write(fd uintptr) {
	written, err := writeNow(fd, w.rest)
	if err == nil {
		w.rest = w.rest[written:]
	} else if !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR) {
		w.err = err
	}
}
