//go:build linux

// Package deploy runs the command lines and variables of the files in deploy/ as processes. Each has a network namespace
// for its host, so its addresses, ports and names are as written. Only its paths are moved, into a directory of its own.
package deploy

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	// The go command cannot see what TestMain builds. This has it drop cached results when the broker changes.
	_ "github.com/ramify-mq/ramify/internal/server"
	"github.com/ramify-mq/ramify/test/isolate"
)

const (
	// isolatedVariable is set, to the program's path, for the copy of the test that runs in namespaces of its own.
	isolatedVariable = "RAMIFY_DEPLOY_ISOLATED"
	exitNoNetwork    = 77
)

var (
	binary string
	// noNetwork says why hosts cannot be made, if they cannot.
	noNetwork error
)

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("skipped with -short: the servers are other processes, out of the race detector's sight")
		return
	}
	if binary = os.Getenv(isolatedVariable); binary == "" {
		os.Exit(buildAndRun(m))
	}
	if err := makeNetwork(); err != nil {
		fmt.Printf("making the test's network: %v\n", err)
		os.Exit(exitNoNetwork)
	}
	m.Run()
}

func buildAndRun(m *testing.M) (exitCode int) {
	dir, err := os.MkdirTemp("", "ramify-deploy-")
	if err != nil {
		fmt.Println(err)
		return 1
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "ramify")
	if output, err := exec.Command("go", "build", "-o", binary, "../../cmd/ramify").CombinedOutput(); err != nil {
		fmt.Printf("building ramify: %v\n%s", err, output)
		return 1
	}
	if noNetwork = isolate.Repeat(isolatedVariable+"="+binary, "ip"); noNetwork == nil {
		return 0
	}
	if exit, ran := errors.AsType[*exec.ExitError](noNetwork); ran && exit.ExitCode() != exitNoNetwork {
		return 1
	}
	return m.Run()
}

func runIP(options string, lines ...string) error {
	cmd := exec.Command("ip", strings.Fields(options+" -batch -")...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", lines, err, output)
	}
	return nil
}

// hostsFile stands in for /etc/hosts, and so for DNS.
const hostsFile = "/run/hosts"

func makeNetwork() error {
	if err := isolate.Claim(); err != nil {
		return err
	}
	if err := os.WriteFile(hostsFile, nil, 0o644); err != nil {
		return err
	}
	if err := syscall.Mount(hostsFile, "/etc/hosts", "", syscall.MS_BIND, ""); err != nil {
		return err
	}
	return runIP("", "link set lo up", "link add name hub type bridge", "addr add 192.0.2.254/24 dev hub", "link set hub up")
}
