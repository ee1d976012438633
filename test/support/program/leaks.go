//go:build unix

package program

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// exitPatience is for processes that have been told to end, and that nobody waits for.
const exitPatience = 10 * time.Second

// RunAndFindLeaks runs the tests with a temporary directory of their own. If they pass,
// it fails them for any file left there, and for any process of theirs that is still running.
func RunAndFindLeaks(m interface{ Run() int }) (exitCode int) {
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
		err = errors.Join(awaitChildren(exitPatience), expectEmpty(dir))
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
