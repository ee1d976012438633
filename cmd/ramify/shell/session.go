//go:build linux || darwin

package shell

import (
	"slices"
	"syscall"
	"time"
)

// sessionPollInterval is how often a session that is stopping is looked at.
const sessionPollInterval = 20 * time.Millisecond

// session is all the processes of one run of a command, and has the ID of its shell.
// A process group would not do, since programs such as timeout make one of their own.
type session int

// stop leaves nothing of the session running, since another consumer may be about to get its work.
func (s session) stop() {
	s.signal(syscall.SIGTERM)
	for deadline := time.Now().Add(StopPatience); len(s.groups()) > 0 && time.Now().Before(deadline); {
		time.Sleep(sessionPollInterval)
	}
	s.signal(syscall.SIGKILL)
}

// signal goes to whole groups, which also reaches a process that is being started. The shell's group is first,
// so that the shell has the signal before it sees a program die of it.
func (s session) signal(signal syscall.Signal) {
	others := slices.DeleteFunc(s.groups(), func(group int) bool { return group == int(s) })
	slices.Sort(others)
	for _, group := range slices.Concat([]int{int(s)}, slices.Compact(others)) {
		// The group may have ended by itself.
		_ = syscall.Kill(-group, signal)
	}
}
