package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// childAttributes gives a child its own process group, so that a terminal's Ctrl-C reaches only the parent,
// and has the kernel kill it if the parent dies.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// UsageOf measures a running process.
func UsageOf(pid int) (Usage, error) {
	// This is the clock that clock_getcpuclockid names. It counts nanoseconds, where /proc counts 10 ms.
	const schedulerClock = 2
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &cpu); err != nil {
		return Usage{}, fmt.Errorf("reading the CPU clock of process %d: %w", pid, err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return Usage{}, err
	}
	rss := statusBytes(string(status), "VmRSS")
	return Usage{CPU: time.Duration(cpu.Nano()), RSS: rss, PeakRSS: max(rss, statusBytes(string(status), "VmHWM"))}, nil
}

// statusBytes reads a line such as "VmRSS:  1234 kB". A process that is ending has none, and gives 0.
func statusBytes(status, field string) int64 {
	_, rest, _ := strings.Cut(status, "\n"+field+":")
	number, _, _ := strings.Cut(rest, "kB")
	kibibytes, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	return kibibytes << 10
}
