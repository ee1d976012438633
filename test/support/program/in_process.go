//go:build unix

package program

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// InProcess is the TestMain of a package that starts servers in its own process. It fails the tests if they leave
// a goroutine, a socket, an open file, a temporary file or a process behind.
func InProcess(m *testing.M) { os.Exit(RunAndFindLeaks(checkedRun{m})) }

type checkedRun struct{ m *testing.M }

func (c checkedRun) Run() (exitCode int) {
	opened := WatchDescriptors()
	exitCode = c.m.Run()
	if exitCode != 0 {
		return exitCode
	}
	// Goroutines that are ending get time to, and close what they have.
	err := goleak.Find()
	if left := opened(); err == nil && len(left) > 0 {
		err = fmt.Errorf("the tests left these open: %v", left)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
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
