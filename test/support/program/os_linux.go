package program

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// repeatInNamespaces runs the test program again, with a network and mounts of its own. The kernel removes them,
// and all that was made in them, when the last process there has gone, however it ends.
func repeatInNamespaces(variable string, tools []string) error {
	if os.Geteuid() != 0 {
		return errors.New("they need root")
	}
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), variable), os.Stdout, os.Stderr
	// For CLONE_NEWNS among these flags, Go also makes every mount private, so none shows outside.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	// The parent-death signal comes when the thread that made the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return cmd.Run()
}

// claimNamespaces refuses unless this process has namespaces of its own. It then hides /run,
// where ip keeps the names of namespaces.
func claimNamespaces() error {
	for _, kind := range []string{"net", "mnt"} {
		own, ownErr := os.Readlink("/proc/self/ns/" + kind)
		parents, parentErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", os.Getppid(), kind))
		if err := errors.Join(ownErr, parentErr); err != nil {
			return err
		}
		if own == parents {
			return fmt.Errorf("the namespace %s is not this process's own: unset %s", own, pathVariable)
		}
	}
	return syscall.Mount("tmpfs", "/run", "tmpfs", 0, "")
}

// adoptOrphans makes this process the parent of any descendant whose own parent ends.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }
