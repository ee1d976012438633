//go:build linux || darwin

// Package shell runs a user's command with /bin/sh, stops it gracefully,
// and sees that it never outlives this process. Start reading at [Runner].
package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// StopPatience is how long a command has between SIGTERM and SIGKILL.
	StopPatience = 5 * time.Second
	// sharedSignalDelay is how long to wait for our own SIGTERM after a command has died of one. A service manager signals both.
	sharedSignalDelay = 100 * time.Millisecond

	shellPath = "/bin/sh"
)

// Check parses a command without running it, and returns the shell's complaint about its syntax.
func Check(command string) error {
	complaint, err := exec.Command(shellPath, "-n", "-c", "--", command).CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		return errors.New(strings.TrimSpace(string(complaint)))
	}
	return err
}

// Runner runs the same command any number of times, one run after another.
type Runner struct {
	script string
	guard  *guard
	// inherited is passed on to the command, before the guard's input.
	inherited []*os.File
}

// NewRunner starts a small process that kills the running command if this one ends, however it does. Close ends that process.
func NewRunner(command string) (*Runner, error) {
	inherited, err := inheritedFiles()
	if err != nil {
		return nil, err
	}
	guard, err := startGuard()
	if err != nil {
		closeAll(inherited)
		return nil, err
	}
	return &Runner{scriptOf(command, firstExtraDescriptor+len(inherited)), guard, inherited}, nil
}

// Close ends the guard process. No Run may be under way.
func (r *Runner) Close() {
	r.guard.close()
	closeAll(r.inherited)
}

// Job is what one run of the command is given.
type Job struct {
	Env            []string
	Stdin          []byte
	Stdout, Stderr io.Writer
}

// Run runs the command in a session of its own, and returns how its shell ended. If ctx ends, every process of the session
// gets SIGTERM, and SIGKILL after StopPatience. The error is for a command that could not be started.
func (r *Runner) Run(ctx context.Context, job Job) (*os.ProcessState, error) {
	if err := r.guard.check(); err != nil {
		return nil, err
	}
	defer r.guard.release()
	cmd := exec.Command(shellPath, "-c", r.script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Env, cmd.ExtraFiles = job.Env, slices.Concat(r.inherited, []*os.File{r.guard.input})
	var streams streams
	defer streams.finish()
	if err := streams.start(cmd, job); err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}

	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	var err error
	select {
	case err = <-exited:
		if wasTerminated(cmd.ProcessState) && endsSoon(ctx) {
			session(cmd.Process.Pid).stop()
		}
	case <-ctx.Done():
		session(cmd.Process.Pid).stop()
		err = <-exited
	}
	if cmd.ProcessState == nil {
		return nil, fmt.Errorf("cannot wait for the command: %w", err)
	}
	return cmd.ProcessState, nil
}

func wasTerminated(state *os.ProcessState) bool {
	const shellsCode = 128 + int(syscall.SIGTERM)
	if state == nil {
		return false
	}
	status, _ := state.Sys().(syscall.WaitStatus)
	return status.Signal() == syscall.SIGTERM || state.ExitCode() == shellsCode
}

// endsSoon reports whether the signal that ended the command was for this process too.
func endsSoon(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	case <-time.After(sharedSignalDelay):
		return false
	}
}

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
