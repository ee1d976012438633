//go:build unix

package process

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
)

// command is a run of ramify as a client. It is killed when its test ends.
type command struct {
	cluster        *cluster
	name           string
	process        *os.Process
	stdout, stderr output
	// exitErr is set before exited is closed.
	exited  chan struct{}
	exitErr error
}

// output can be read while a command writes it.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// lines leaves out one that is not yet whole.
func (o *output) lines() []string {
	lines := strings.Split(o.String(), "\n")
	return lines[:len(lines)-1]
}

func input(lines []string) io.Reader { return strings.NewReader(strings.Join(lines, "\n") + "\n") }

// start runs a command that connects to one server only, or to anyNode.
func (c *cluster) start(server *launch.Process, stdin io.Reader, args ...string) *command {
	c.t.Helper()
	cmd := exec.CommandContext(c.ctx, program.Path, args...)
	cmd.Stdin = stdin
	if server != anyNode {
		cmd.Env = []string{"RAMIFY_SERVER=" + server.Addr}
	}
	return c.startAsAdmin("ramify "+strings.Join(args, " "), cmd)
}

// startInShell runs a command line as a script would, with no terminal and with only ramify on its PATH.
func (c *cluster) startInShell(line string) *command {
	c.t.Helper()
	cmd := exec.CommandContext(c.ctx, "sh", "-c", "exec "+line)
	cmd.Env = []string{"PATH=" + filepath.Dir(program.Path)}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return c.startAsAdmin(line, cmd)
}

func (c *cluster) startAsAdmin(name string, cmd *exec.Cmd) *command {
	c.t.Helper()
	running := &command{cluster: c, name: name, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &running.stdout, &running.stderr
	cmd.Env = append(cmd.Env, "RAMIFY_TOKEN=@"+c.AdminTokenFile)
	c.must(cmd.Start())
	running.process = cmd.Process
	go func() {
		running.exitErr = cmd.Wait()
		close(running.exited)
	}()
	c.t.Cleanup(running.kill)
	return running
}

// put stores the lines, and returns when each has a receipt.
func (c *cluster) put(server *launch.Process, lines []string, args ...string) {
	c.t.Helper()
	c.start(server, input(lines), append([]string{"put"}, args...)...).finish()
}

// get returns once the queue's primary knows of the consumer.
func (c *cluster) get(server *launch.Process, args ...string) *command {
	c.t.Helper()
	return c.start(server, nil, append([]string{"get"}, args...)...).awaitReady()
}

func (r *command) awaitReady() *command {
	r.cluster.t.Helper()
	r.await("is ready", func() bool { return slices.Contains(r.stderr.lines(), "ready") })
	return r
}

func (r *command) running() bool {
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// await fails at once if the command ends first.
func (r *command) await(what string, done func() bool) {
	r.cluster.t.Helper()
	r.cluster.await(r.name+" "+what, func() bool {
		r.cluster.t.Helper()
		wasRunning, isDone := r.running(), done()
		if !wasRunning && !isDone {
			r.cluster.t.Fatalf("%s ended (%v) while the test waited until it %s:\n%s", r.name, r.exitErr, what, &r.stderr)
		}
		return isDone
	})
}

// awaitLines returns all that has been printed, once that is at least so many lines.
func (r *command) awaitLines(count int) []string {
	r.cluster.t.Helper()
	r.await("has printed enough", func() bool { return len(r.stdout.lines()) >= count })
	return r.stdout.lines()
}

func (r *command) signal(signal syscall.Signal) {
	r.cluster.t.Helper()
	r.cluster.must(r.process.Signal(signal))
}

func (r *command) kill() {
	_ = r.process.Kill()
	<-r.exited
}

// finish waits until the command exits with 0, and returns what it printed.
func (r *command) finish() []string {
	r.cluster.t.Helper()
	<-r.exited
	if r.exitErr != nil {
		r.cluster.t.Fatalf("%s: %v, after printing %d lines:\n%s", r.name, r.exitErr, len(r.stdout.lines()), &r.stderr)
	}
	return r.stdout.lines()
}

// fails waits until the command exits with another code than 0, and checks a part of its complaint.
func (r *command) fails(complaint string) {
	r.cluster.t.Helper()
	<-r.exited
	if r.exitErr == nil || !strings.Contains(r.stderr.String(), complaint) {
		r.cluster.t.Fatalf("%s ended with %v, and should have failed with %q:\n%s", r.name, r.exitErr, complaint, &r.stderr)
	}
}

// stop is SIGTERM and then finish.
func (r *command) stop() []string {
	r.cluster.t.Helper()
	r.signal(syscall.SIGTERM)
	return r.finish()
}
