//go:build !linux

package launch

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// childAttributes gives a child its own process group, so that a terminal's Ctrl-C reaches only the parent.
// These systems have no parent-death signal: a parent that dies without Close leaves its children running.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// UsageOf measures a running process. It asks ps, since the calls that ps makes need cgo.
func UsageOf(pid int) (Usage, error) {
	output, err := exec.Command("ps", "-o", "rss=", "-o", "time=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return Usage{}, fmt.Errorf("asking ps about process %d: %w", pid, err)
	}
	var kibibytes, minutes int64
	var seconds float64
	if _, err := fmt.Sscanf(strings.ReplaceAll(strings.TrimSpace(string(output)), ",", "."), "%d %d:%f", &kibibytes, &minutes, &seconds); err != nil {
		return Usage{}, fmt.Errorf("ps said %q about process %d: %w", output, pid, err)
	}
	cpu := time.Duration(minutes)*time.Minute + time.Duration(seconds*float64(time.Second))
	return Usage{CPU: cpu, RSS: kibibytes << 10, PeakRSS: kibibytes << 10}, nil
}
