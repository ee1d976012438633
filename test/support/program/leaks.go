//go:build unix

package program

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// exitPatience is for processes that have been told to end, and that nobody waits for.
const exitPatience = 10 * time.Second

// RunAndFindLeaks runs the tests with a temporary directory of their own. If they pass,
// it fails them for any file left there, and for any process of theirs that is still running.
func RunAndFindLeaks(m *testing.M) (exitCode int) { return runChecked(m, func() error { return nil }) }

// runChecked is RunAndFindLeaks with one more check, which comes first.
func runChecked(m *testing.M, check func() error) (exitCode int) {
	// The name is short, since the path of a Unix socket has room for about 100 bytes.
	dir, err := os.MkdirTemp("", "r")
	if err == nil {
		err = errors.Join(os.Setenv("TMPDIR", dir), adoptOrphans())
	}
	if err == nil {
		// A test that fails may keep its logs there.
		defer os.Remove(dir)
		exitCode = m.Run()
		if exitCode != 0 {
			return exitCode
		}
		err = errors.Join(check(), awaitChildren(exitPatience), expectEmpty(dir))
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func awaitChildren(patience time.Duration) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		ended, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return nil
		}
		if ended <= 0 {
			time.Sleep(10 * time.Millisecond)
		}
	}
	return errors.New("the tests left a process running")
}

func expectEmpty(dir string) error {
	left, err := os.ReadDir(dir)
	if len(left) > 0 {
		return fmt.Errorf("the tests left files in %s: %v", dir, left)
	}
	return err
}

// InProcess is the TestMain of a package that starts servers in its own process. It fails the tests if they leave
// a goroutine, a socket, an open file, a temporary file or a process behind.
func InProcess(m *testing.M) {
	opened := WatchDescriptors()
	os.Exit(runChecked(m, func() error {
		// Goroutines that are ending get time to, and close what they have.
		err := goleak.Find()
		if left := opened(); err == nil && len(left) > 0 {
			err = fmt.Errorf("the tests left these open: %v", left)
		}
		return err
	}))
}

// WatchDescriptors returns a function that lists the sockets and files that have been opened since, and are still open.
// It sees none but on Linux.
func WatchDescriptors() (opened func() []string) {
	before := descriptors()
	return func() []string {
		return slices.DeleteFunc(descriptors(), func(d string) bool { return slices.Contains(before, d) })
	}
}

// descriptors leaves out pipes and pollers, of which Go keeps some for itself.
func descriptors() (targets []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, "/") || strings.HasPrefix(target, "socket:") {
			targets = append(targets, target)
		}
	}
	return targets
}
