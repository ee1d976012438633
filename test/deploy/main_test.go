//go:build linux

// Package deploy runs the command lines and variables of the files in deploy/ as processes. Each has a network namespace
// for its host, so its addresses, ports and names are as written. Only its paths are moved, into a directory of its own.
package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
)

func TestMain(m *testing.M) {
	program.Main(m, &program.Network{Tools: []string{"ip"}, SetUp: makeNetwork})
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
	if err := os.WriteFile(hostsFile, nil, 0o644); err != nil {
		return err
	}
	if err := syscall.Mount(hostsFile, "/etc/hosts", "", syscall.MS_BIND, ""); err != nil {
		return err
	}
	return runIP("", "link set lo up", "link add name hub type bridge", "addr add 192.0.2.254/24 dev hub", "link set hub up")
}
