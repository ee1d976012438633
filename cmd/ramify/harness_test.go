package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const (
	// asCommand, in the environment, makes the test binary be ramify.
	asCommand = "RAMIFY_TEST_AS_COMMAND"
	// testPatience only bounds a failure.
	testPatience = time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	testcluster.WaitTogether()
	os.Exit(program.RunAndFindLeaks(m))
}

// user has a home of their own, and none of the environment of the test.
type user struct {
	t    *testing.T
	home string
	env  []string
}

func newUser(t *testing.T) *user {
	home := t.TempDir()
	return &user{t, home, []string{asCommand + "=1", "HOME=" + home, "TMPDIR=" + os.TempDir(), "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}}
}

// withNode starts a parallel test with a user who has started a node.
func withNode(t *testing.T, flags ...string) (*user, *process) {
	t.Parallel()
	u := newUser(t)
	return u, u.serve(append([]string{"serve", "--listen", ports.For(t)}, flags...)...)
}

func (u *user) with(env ...string) *user { return &user{u.t, u.home, slices.Concat(u.env, env)} }

func (u *user) adminTokenPath() string {
	return filepath.Join(u.home, ".local/state/ramify/admin.token")
}

func (u *user) writeFile(name, content string) string {
	path := filepath.Join(u.home, name)
	u.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (u *user) check(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u *user) pipe() (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	u.check(err)
	u.t.Cleanup(func() {
		reader.Close()
		writer.Close()
	})
	return reader, writer
}

func (u *user) await(what string, holds func() bool) {
	u.t.Helper()
	for deadline := time.Now().Add(testPatience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.t.Fatalf("waited in vain for %s", what)
		}
	}
}

type capture struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *capture) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(text)
}

func (c *capture) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.String()
}

type process struct {
	*user
	cmd            *exec.Cmd
	stdout, stderr capture
	ended          chan struct{}
}

// startWith captures the output unless one is given. The process ends with the test.
func (u *user) startWith(input io.Reader, output io.Writer, args ...string) *process {
	self, err := os.Executable()
	u.check(err)
	p := &process{user: u, cmd: exec.Command(self, args...), ended: make(chan struct{})}
	if output == nil {
		output = &p.stdout
	}
	p.cmd.Env, p.cmd.Dir, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = u.env, u.home, input, output, &p.stderr
	u.check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	u.t.Cleanup(p.kill)
	return p
}

func (u *user) start(args ...string) *process { return u.startWith(nil, nil, args...) }

func (u *user) feed(input string, args ...string) *process {
	return u.startWith(strings.NewReader(input), nil, args...)
}

// run returns the output of a command that must succeed.
func (u *user) run(args ...string) string {
	u.t.Helper()
	return u.start(args...).exits(0).stdout.String()
}

func (u *user) serve(args ...string) *process {
	u.t.Helper()
	p := u.start(args...)
	return p.awaitText(&p.stdout, "\n")
}

func (u *user) listen(args ...string) *process {
	u.t.Helper()
	p := u.start(append([]string{"get"}, args...)...)
	return p.awaitText(&p.stderr, "ready\n")
}

func jsonOf[View any](u *user, args ...string) (view View) {
	u.t.Helper()
	u.check(json.Unmarshal([]byte(u.run(append(args, "--json")...)), &view))
	return view
}

func (u *user) info(queue string) client.QueueInfo {
	u.t.Helper()
	return jsonOf[client.QueueInfo](u, "queue", "info", queue)
}

func (u *user) awaitStored(queue string, count uint64) {
	u.t.Helper()
	u.await("the messages to be stored", func() bool {
		return slices.ContainsFunc(jsonOf[[]client.QueueInfo](u, "queue", "ls"), func(q client.QueueInfo) bool {
			return q.Name == queue && q.NextOffset == count
		})
	})
}

func (u *user) same(got, want string) {
	u.t.Helper()
	if got != want {
		u.t.Fatalf("got %.400q, want %.400q", got, want)
	}
}

func (u *user) contains(text string, parts ...string) {
	u.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			u.t.Errorf("%q is not in %.2000q", part, text)
		}
	}
}

// addr reads the address in a server's ready line.
func (p *process) addr() string {
	_, addr, _ := strings.Cut(strings.TrimSpace(p.stdout.String()), " on ")
	return addr
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) awaitText(stream *capture, text string) *process {
	p.t.Helper()
	p.await(text, func() bool { return p.hasEnded() || strings.Contains(stream.String(), text) })
	if !strings.Contains(stream.String(), text) {
		p.t.Fatalf("%q ended without %q: %s", p.cmd.Args[1:], text, &p.stderr)
	}
	return p
}

func (p *process) signal(signal syscall.Signal) *process {
	p.check(p.cmd.Process.Signal(signal))
	return p
}

// freeze returns when the process has stopped. It keeps its ports, and answers nothing.
func (p *process) freeze() {
	p.signal(syscall.SIGSTOP)
	p.await("the process to stop", func() bool {
		stopped, _ := syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return stopped > 0
	})
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.ended
}

// exits waits for the end, and checks the exit code and parts of standard error.
func (p *process) exits(code int, complaints ...string) *process {
	p.t.Helper()
	p.await("the end of "+strings.Join(p.cmd.Args[1:], " "), p.hasEnded)
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%.200q exited with %d, not %d: %s", p.cmd.Args[1:], got, code, &p.stderr)
	}
	p.contains(p.stderr.String(), complaints...)
	return p
}

// numberLines has a line for each number from first up to end.
func numberLines(first, end int) string {
	var text strings.Builder
	for n := first; n < end; n++ {
		text.WriteString(strconv.Itoa(n) + "\n")
	}
	return text.String()
}
