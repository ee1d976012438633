package transport

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// writeNow does not tell Go's scheduler of its system call, for the reason that udpSocket gives.
// Unlike write, sendto goes straight to the socket, without the checks that are made for a file.
func writeNow(fd uintptr, p []byte) (int, error) {
	written, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(written), nil
}
