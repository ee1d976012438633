//go:build linux || darwin

package shell

import (
	"os"

	"golang.org/x/sys/unix"
)

// Beside the standard streams, these are the descriptors that every shell can name.
const (
	firstExtraDescriptor = 3
	lastExtraDescriptor  = 9
)

// inheritedFiles returns copies of the descriptors that this process was started with, from 3 up to the first that it was not.
// A command may use those, as in "cat >&3", so the guard's input comes after them. If none is free, it takes the last.
func inheritedFiles() ([]*os.File, error) {
	var files []*os.File
	for fd := uintptr(firstExtraDescriptor); fd < lastExtraDescriptor; fd++ {
		// All that Go opens is closed when a program starts.
		flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0)
		if err != nil || flags&unix.FD_CLOEXEC != 0 {
			break
		}
		copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			closeAll(files)
			return nil, os.NewSyscallError("fcntl", err)
		}
		files = append(files, os.NewFile(uintptr(copied), "inherited"))
	}
	return files, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
