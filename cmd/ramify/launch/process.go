package launch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	readyPatience     = 30 * time.Second
	terminatePatience = 30 * time.Second
	maxReadyLineBytes = 1 << 10
	logTailBytes      = 2 << 10
)

// Process is a node or a proxy, through all its restarts. Restart and Replace may not overlap any other call.
type Process struct {
	Name string
	// Addr is host:port, and stays the same after a restart.
	Addr string
	// DataDir is empty for a proxy.
	DataDir string
	// LogFile has the standard error of every start.
	LogFile string

	binary      string
	place       Place
	restartArgs []string

	// cmd is the latest start. exitErr and cmd.ProcessState are set before exited is closed.
	cmd     *exec.Cmd
	exited  chan struct{}
	exitErr error
}

// Usage is what a process has cost since it last started.
type Usage struct {
	// CPU is user and system time together.
	CPU time.Duration
	// PeakRSS and RSS are the most resident memory that it has had, and what it has now, in bytes.
	// Only Linux tells the peak of a running process; elsewhere it is the same as RSS.
	PeakRSS, RSS int64
}

func (p *Process) start(ctx context.Context, args []string) error {
	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return err
	}
	command := slices.Concat(p.place.Wrapper, []string{p.binary}, args, p.place.Flags)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout = childStdout
	// The user's variables are for their own servers, whose cluster this one must not join.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "RAMIFY_") && !strings.HasPrefix(variable, "RAMIFY_TEST_")
	})
	err = p.spawn(cmd)
	childStdout.Close()
	if err != nil {
		stdout.Close()
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}

	addr, err := awaitReady(ctx, stdout)
	if err == nil && p.Addr != "" && addr != p.Addr {
		err = fmt.Errorf("it came back on %s, and not on %s", addr, p.Addr)
	}
	if err != nil {
		p.Kill()
		return fmt.Errorf("%s did not start: %w; its log ends:\n%s", p.Name, err, p.LogTail())
	}
	if p.Addr == "" {
		p.Addr = addr
	}
	return nil
}

// spawn starts cmd as the process. Its standard error goes to the log, and so does its output unless cmd has a place for that.
func (p *Process) spawn(cmd *exec.Cmd) error {
	log, err := os.OpenFile(p.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = cmp.Or[io.Writer](cmd.Stdout, log), log
	cmd.SysProcAttr = childAttributes()
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that made the child ends, so this one is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		p.cmd, p.exited = cmd, make(chan struct{})
		started <- nil
		p.exitErr = cmd.Wait()
		close(p.exited)
	}()
	return <-started
}

// StartProgram runs a program that is not ramify, in dir and with more variables, and does not wait until it is ready.
// All its output goes to name.log there. It cannot be restarted.
func StartProgram(name, dir string, variables []string, program string, args ...string) (*Process, error) {
	p := &Process{Name: name, LogFile: filepath.Join(dir, name+".log")}
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), variables...)
	if err := p.spawn(cmd); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	return p, nil
}

// awaitReady reads "ready node NAME on HOST:PORT", and then drains and closes stdout in the background.
func awaitReady(ctx context.Context, stdout io.ReadCloser) (addr string, err error) {
	firstLine := make(chan string, 1)
	go func() {
		defer stdout.Close()
		line, _ := bufio.NewReader(io.LimitReader(stdout, maxReadyLineBytes)).ReadString('\n')
		firstLine <- line
		_, _ = io.Copy(io.Discard, stdout)
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(readyPatience):
		return "", fmt.Errorf("it was not ready in %v", readyPatience)
	case line := <-firstLine:
		if line == "" {
			return "", errors.New("it ended before it was ready")
		}
		words := strings.Fields(line)
		if len(words) < 5 || words[0] != "ready" || words[3] != "on" {
			return "", fmt.Errorf("it printed %q in place of its ready line", line)
		}
		return words[4], nil
	}
}

// Pid is the ID of the latest start.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Running reports whether the latest start has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, such as SIGSTOP, and does not wait.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill is kill -9. It waits until the process has gone, and does nothing to one that already has.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Terminate sends SIGTERM, and returns an error unless the process then exits with 0. After 30 s it is killed.
func (p *Process) Terminate() error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("terminating %s: %w", p.Name, err)
	}
	select {
	case <-p.exited:
	case <-time.After(terminatePatience):
		p.Kill()
	}
	if err := p.exitErr; err != nil {
		return fmt.Errorf("%s did not end cleanly: %w; its log ends:\n%s", p.Name, err, p.LogTail())
	}
	return nil
}

// Restart kills the process if it is running, starts it on the same port, and waits until it is ready.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	return p.start(ctx, p.restartArgs)
}

// Replace has later starts run another program, as an upgrade does.
func (p *Process) Replace(binary string) { p.binary = binary }

// Usage measures the process. One that has ended has only its CPU time.
func (p *Process) Usage() (Usage, error) {
	if p.Running() {
		usage, err := UsageOf(p.Pid())
		if err == nil {
			return usage, nil
		}
		// The system forgets a process a moment before exited is closed.
		select {
		case <-p.exited:
		case <-time.After(time.Second):
			return Usage{}, fmt.Errorf("measuring %s: %w", p.Name, err)
		}
	}
	state := p.cmd.ProcessState
	return Usage{CPU: state.UserTime() + state.SystemTime()}, nil
}

// LogTail returns the last 2 KiB of the log.
func (p *Process) LogTail() string {
	log, err := os.Open(p.LogFile)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	// The seek fails in a shorter log, which is then read from its start.
	_, _ = log.Seek(-logTailBytes, io.SeekEnd)
	tail, _ := io.ReadAll(io.LimitReader(log, logTailBytes))
	return strings.TrimSpace(string(tail))
}
