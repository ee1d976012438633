package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// shell runs a command line in which ramify is the program under test, and reports on standard error if that fails.
func (u *user) shell(line string) *process {
	self, err := os.Executable()
	u.check(err)
	const function = `ramify() { "$0" "$@" || echo "ramify exited $?" >&2; }; `
	p := &process{user: u, cmd: exec.Command("/bin/sh", "-c", function+line, self), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = u.env, u.home, &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	u.check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	u.t.Cleanup(func() {
		if !p.hasEnded() {
			_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		}
		if strings.Contains(p.stderr.String(), "ramify exited") {
			u.t.Errorf("%s: %s", line, &p.stderr)
		}
	})
	return p
}

func (u *user) readFile(name string) string {
	text, err := os.ReadFile(filepath.Join(u.home, name))
	u.check(err)
	return string(text)
}

// hasUntried checks that so many messages are ready, and that none has cost an attempt.
func (u *user) hasUntried(queue string, want int) {
	u.t.Helper()
	u.hasLag(queue, want)
	if got := strings.Count(u.run("get", queue, "--no-ack", "--json", "-n", fmt.Sprint(want)), `"attempt":1,`); got != want {
		u.t.Fatalf("%d of %d messages are at their first attempt", got, want)
	}
}

func needsLinux(t *testing.T, why string) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux " + why)
	}
}

func TestAReaderThatStopsEarlyTakesOnlyWhatItRead(t *testing.T) {
	needsLinux(t, "says what a reader took before it exited")
	u, _ := withNode(t)
	u.feed(numberLines(0, 100), "put", "jobs").exits(0)
	left := 100
	for _, c := range []struct {
		line  string
		takes int
	}{
		{"ramify get jobs | head -1", 1},
		{"ramify get jobs | head -5", 5},
		{"ramify get jobs | { read n; echo $n; }", 1},
		{"ramify get jobs | { sleep 0.2; head -2; }", 2},
		{"ramify get jobs | grep -m1 .", 1},
		{"ramify get jobs -n 50 | head -3", 3},
		{"ramify get jobs -n 3 | head -2", 2},
		{"ramify get jobs --idle 1h | head -1", 1},
		{`ramify get jobs --json | head -2 | sed 's/.*"body":"//; s/"}//'`, 2},
		{"ramify get jobs 2>&1 | { sleep 0.2; head -1 >/dev/null; }", 0},
		{"mkfifo fifo; head -2 <fifo & ramify get jobs >fifo; wait", 2},
		{"ramify get jobs --exec 'echo $(cat)' | { head -2; sleep 0.2; }", 2},
		{"ramify get jobs | sleep 0.2", 0},
	} {
		t.Log(c.line)
		u.same(u.shell(c.line).exits(0).stdout.String(), numberLines(100-left, 100-left+c.takes))
		left -= c.takes
		u.hasLag("jobs", left)
	}
	u.hasUntried("jobs", left)
}

func TestAMessageIsTakenOnlyWithItsLastByte(t *testing.T) {
	needsLinux(t, "says what a reader took before it exited")
	u, _ := withNode(t)
	long := strings.Repeat("x", 300_000)
	u.feed(`{"body":"a\nb\nc"}`+"\n"+`{"body":"d\n"}`+"\n"+strings.Repeat(`{"body":"`+long+`"}`+"\n", 2), "put", "jobs", "--json").exits(0)
	for _, c := range []struct {
		reader, prints string
		left           int
	}{
		{"head -2", "a\nb\n", 4},
		{"head -3", "a\nb\nc\n", 3},
		{"head -1", "d\n", 2},
		{"head -c 10", long[:10], 2},
		{"head -1", long + "\n", 1},
	} {
		u.same(u.shell("ramify get jobs | "+c.reader).exits(0).stdout.String(), c.prints)
		u.hasLag("jobs", c.left)
	}
	u.hasUntried("jobs", 1)
}

func TestAClosedPipeEndsAGetThatHasNothingToWrite(t *testing.T) {
	u, _ := withNode(t)
	for _, args := range []string{"jobs", "jobs --ack-on-write", "jobs --no-ack", "jobs --exec cat", "broadcast/news"} {
		reader, writer := u.pipe()
		get := u.startWith(nil, writer, strings.Fields("get "+args)...)
		get.awaitText(&get.stderr, "ready")
		reader.Close()
		get.exits(0)
	}
}

func TestALineInASocketIsAckedWhenItIsRead(t *testing.T) {
	needsLinux(t, "says what the reader of a socket has taken")
	u, _ := withNode(t)
	u.feed(numberLines(0, 100), "put", "jobs").exits(0)
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	u.check(err)
	syscall.CloseOnExec(ends[0])
	syscall.CloseOnExec(ends[1])
	syscall.ForkLock.RUnlock()
	reader, writer := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
	defer writer.Close()
	get := u.startWith(nil, writer, "get", "jobs")
	lines := bufio.NewReader(reader)
	for n := range 30 {
		line, err := lines.ReadString('\n')
		u.check(err)
		u.same(line, numberLines(n, n+1))
	}
	u.await("the acks", func() bool { return u.info("jobs").Apps[0].Lag <= 70 })
	reader.Close()
	get.exits(0)
	u.hasUntried("jobs", 70)
}

func TestASignalGivesBackTheLineThatNobodyHasRead(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 10), "put", "jobs").exits(0)
	reader, writer := u.pipe()
	get := u.startWith(nil, writer, "get", "jobs", "--idle", "1h")
	_, err := io.ReadFull(reader, make([]byte, len("0\n1")))
	u.check(err)
	get.signal(syscall.SIGHUP).exits(0)
	u.hasUntried("jobs", 9)
}

func TestASlowReaderCostsNoAttemptOfTheMessagesThatWait(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "quick", "--mode", "priority", "--ack-timeout", "2s", "--max-attempts", "1")
	u.feed(numberLines(0, 25), "put", "quick/jobs").exits(0)
	reader, writer := u.pipe()
	get := u.startWith(nil, writer, "get", "quick/jobs", "-n", "25")
	lines := bufio.NewReader(reader)
	for range 25 {
		_, err := lines.ReadString('\n')
		u.check(err)
		time.Sleep(100 * time.Millisecond)
	}
	get.exits(0)
	if app := u.info("quick/jobs").Apps[0]; app.Dead != 0 || app.Lag != 0 {
		t.Fatalf("the app is %+v", app)
	}
}

func TestAckOnWriteWaitsForNoReader(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 100), "put", "jobs").exits(0)
	_, unread := u.pipe()
	u.startWith(nil, unread, "get", "jobs", "-n", "50", "--no-ack").exits(0)
	u.startWith(nil, unread, "get", "jobs", "-n", "50", "--ack-on-write").exits(0)
	u.startWith(nil, unread, "get", "jobs", "-n", "2", "--ack-on-write", "--exec", "cat").exits(0)
	u.hasLag("jobs", 48)
}

func TestALineThatOutwaitsTheAckTimeoutIsPrintedOnce(t *testing.T) {
	for name, flags := range map[string][]string{"printed": nil, "run": {"--exec", "cat; echo", "--window", "2"}} {
		t.Run(name, func(t *testing.T) {
			u, _ := withNode(t)
			const queue = "quick/jobs"
			u.run("domain", "apply", "quick", "--mode", "priority", "--ack-timeout", "2s", "--max-attempts", "1")
			u.feed("first\nsecond\n", "put", queue).exits(0)
			reader, writer := u.pipe()
			get := u.startWith(nil, writer, append([]string{"get", queue}, flags...)...)
			_, err := io.ReadFull(reader, make([]byte, len("f")))
			u.check(err)
			// What is not in the pipe goes to another consumer once the ack timeout has passed.
			u.same(u.run("get", queue, "-n", "1"), "second\n")
			rest, err := bufio.NewReader(reader).ReadString('\n')
			u.check(err)
			u.same(rest, "irst\n")
			u.await("the ack", func() bool { return u.info(queue).Apps[0].Lag == 0 })
			get.signal(syscall.SIGTERM).exits(0)
			u.same(u.run("peek", queue, "--dead"), "")
		})
	}
}
