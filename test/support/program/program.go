//go:build unix

// Package program is the TestMain of the packages that test the built ramify program.
package program

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	// The go command cannot see what a test builds. This has it drop cached results when the broker changes.
	_ "github.com/ramify-mq/ramify/server"
)

const (
	// pathVariable is set, to the program's path, for the copy of the tests that runs in namespaces of its own.
	pathVariable = "RAMIFY_TEST_ISOLATED"
	// exitNoNetwork is how that copy says that it could not make its network, and has run nothing.
	exitNoNetwork = 77
)

var (
	// Path is where Main has put the program.
	Path string
	// ErrNoNetwork says why the tests do not run in the Network that Main was given. It is nil if they do.
	ErrNoNetwork = errors.New("they asked for none")
)

// Network is one that the tests have to themselves. It needs Linux and root.
type Network struct {
	// Tools must be on the PATH.
	Tools []string
	// SetUp runs in the new namespaces, before the tests.
	SetUp func() error
}

// Build puts the program in a directory. Unlike "go build", "go run" keeps what it has linked for the next package.
func Build(dir string) (path string, err error) {
	path = filepath.Join(dir, "ramify")
	if output, err := exec.Command("go", "run", "-exec", "cp", "github.com/ramify-mq/ramify/cmd/ramify", path).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ramify: %w\n%s", err, output)
	}
	return path, nil
}

// Main builds the program, runs the tests, fails them if they leave a process or a temporary file behind, and exits.
// The network may be nil. Where it cannot be made, the tests run without it.
func Main(m *testing.M, network *Network) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("skipped with -short: what is tested runs in other processes, out of the race detector's sight")
		os.Exit(0)
	}
	Path = os.Getenv(pathVariable)
	if Path == "" {
		os.Exit(buildAndRun(m, network))
	}
	ErrNoNetwork = claimNamespaces()
	if ErrNoNetwork == nil {
		ErrNoNetwork = network.SetUp()
	}
	if ErrNoNetwork != nil {
		fmt.Printf("making the test's network: %v\n", ErrNoNetwork)
		os.Exit(exitNoNetwork)
	}
	os.Exit(RunAndFindLeaks(m))
}

func buildAndRun(m *testing.M, network *Network) (exitCode int) {
	dir, err := os.MkdirTemp("", "ramify-program-")
	if err == nil {
		defer os.RemoveAll(dir)
		Path, err = Build(dir)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	if network != nil {
		ErrNoNetwork = repeatInNamespaces(pathVariable+"="+Path, network.Tools)
		if ErrNoNetwork == nil {
			return 0
		}
		if exit, ran := errors.AsType[*exec.ExitError](ErrNoNetwork); ran && exit.ExitCode() != exitNoNetwork {
			return 1
		}
		fmt.Printf("the tests have no network of their own: %v\n", ErrNoNetwork)
	}
	return RunAndFindLeaks(m)
}
