//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func shellCommand(text string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", text)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func signalGroup(leader *os.Process, signal syscall.Signal) { _ = syscall.Kill(-leader.Pid, signal) }

func wasTerminated(state *os.ProcessState) bool {
	const shellsCode = 128 + int(syscall.SIGTERM)
	status, _ := state.Sys().(syscall.WaitStatus)
	return status.Signal() == syscall.SIGTERM || state.ExitCode() == shellsCode
}

// hasNoReader reports whether a file is a pipe that has been closed at its other end.
func hasNoReader(file *os.File) bool {
	polled := []unix.PollFd{{Fd: int32(file.Fd()), Events: unix.POLLOUT}}
	for {
		if _, err := unix.Poll(polled, 0); !errors.Is(err, unix.EINTR) {
			return polled[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
		}
	}
}
