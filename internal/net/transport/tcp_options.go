//go:build linux || darwin

package transport

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxUnsentBytes is how much the kernel may queue beyond what is in flight.
const maxUnsentBytes = 2 * maxChunkBytes

// LimitUnsent keeps megabytes of Data from queueing in the kernel, where Control cannot overtake it. A socket that
// refuses the option still works.
func LimitUnsent(socket net.Conn) {
	withDescriptor, ok := socket.(syscall.Conn)
	if !ok {
		return
	}
	raw, err := withDescriptor.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
	})
}

// limitSegments is a net.Dialer's Control. The limit is told to the server in the handshake, so it holds for both ends.
// A socket that refuses the option still works.
func limitSegments(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, smallSegmentBytes)
	})
}
