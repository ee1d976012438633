//go:build unix

// Package process tests the built program, with every node, proxy and client a process of its own.
package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	// The go command cannot see what TestMain builds. This has it drop cached results when the broker changes.
	_ "github.com/ramify-mq/ramify/internal/server"
	"github.com/ramify-mq/ramify/internal/testcluster"
)

// binary is the path of the ramify program.
var binary string

func TestMain(m *testing.M) {
	testcluster.WaitTogether()
	if testing.Short() {
		fmt.Println("skipped with -short: all that is tested runs in other processes, out of the race detector's sight")
		return
	}
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	dir, err := os.MkdirTemp("", "ramify-process-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "ramify")
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/ramify").CombinedOutput(); err != nil {
		return fmt.Errorf("building ramify: %w\n%s", err, output)
	}
	m.Run()
	return nil
}
