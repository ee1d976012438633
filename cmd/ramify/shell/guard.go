//go:build linux || darwin

package shell

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript reads a line for each change: the ID of a command's session, or an empty one when the command has ended.
// Its input ends when we do. It then kills the session's first process group and, where there is a /proc, the others.
// After a process's name, its stat has its state, parent, group and session.
const guardScript = `trap '' HUP INT QUIT TERM
session=
while read -r line; do session=$line; done
[ -n "$session" ] || exit 0
kill -s KILL -- "-$session"
for stat in /proc/[0-9]*/stat; do
	read -r line <"$stat" || continue
	set -- ${line##*) }
	[ "$4" = "$session" ] && kill -s KILL -- "-$3"
done`

// guard is a process that kills the running command when this process ends, which after SIGKILL we cannot do ourselves.
// Each command's shell names itself to the guard, and holds the guard's input open until it has. So there is no moment
// at which a command runs and the guard could miss it.
type guard struct {
	process *exec.Cmd
	input   *os.File
}

func startGuard() (*guard, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	process := exec.Command(shellPath, "-c", guardScript)
	// In a session of its own, it is spared what is sent to our process group.
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	process.Stdin, process.Env, process.Dir = theirs, []string{}, "/"
	if err := process.Start(); err != nil {
		ours.Close()
		return nil, fmt.Errorf("cannot start a shell: %w", err)
	}
	return &guard{process, ours}, nil
}

// check fails if the guard has been killed.
func (g *guard) check() error {
	if _, err := g.input.WriteString("\n"); err != nil {
		return fmt.Errorf("cannot start the command, because process %d, which would stop it after a crash, has been killed", g.process.Process.Pid)
	}
	return nil
}

// release tells the guard that the command has ended, since its ID may now be reused. The next check reports a failure.
func (g *guard) release() { _, _ = g.input.WriteString("\n") }

func (g *guard) close() {
	g.input.Close()
	_ = g.process.Wait()
}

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
