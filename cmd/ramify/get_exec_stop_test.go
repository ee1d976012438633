package main

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func (u *user) writeScript(name, text string) {
	// A file that this process had open for writing could still be so in a child that is being started, and would not run.
	write := exec.Command("/bin/sh", "-c", `printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"`, "sh", name, text)
	write.Dir = u.home
	u.check(write.Run())
}

// awaitEnd returns when no process has the other end of a pipe.
func (u *user) awaitEnd(reader *os.File) {
	u.t.Helper()
	u.check(reader.SetReadDeadline(time.Now().Add(testPatience)))
	_, err := io.ReadAll(reader)
	u.check(err)
}

func TestACommandThatCannotBeRunEndsGetAndCostsNothing(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "priority", "--max-attempts", "1")
	u.feed(numberLines(0, 5), "put", "jobs").exits(0)
	u.writeFile("plain", "")
	u.start("get", "jobs", "-n", "5", "--exec", "./no-such-file").exits(exitRefused, "no-such-file", "exited 127", "not found")
	u.start("get", "jobs", "-n", "5", "--exec", "./plain").exits(exitRefused, "exited 126", "cannot be executed")
	u.start("get", "jobs", "-n", "5", "--exec", `echo "unclosed`).exits(exitUsage, "the shell cannot read")
	u.hasUntried("jobs", 5)

	request := u.start("request", "asks", "hello", "--timeout", "1m")
	u.start("reply", "asks", "-n", "1", "--exec", "./no-such-file").exits(exitRefused, "exited 127")
	u.run("reply", "asks", "-n", "1", "--exec", "echo $RAMIFY_ATTEMPT")
	u.same(request.exits(0).stdout.String(), "1\n")

	listener := u.listen("broadcast/news", "--exec", "./no-such-file")
	u.run("put", "broadcast/news", "x")
	listener.exits(exitRefused, "exited 127")
}

func TestAHandlerHasItsTimeAfterASignalAndItsExitCodeCounts(t *testing.T) {
	u, _ := withNode(t)
	// It needs longer than the second for which a dead shell's pipes once stayed open.
	u.writeScript("handler", `trap 'sleep 1.3; echo finished >&2; exit ${1-0}' TERM; echo started >&2; while :; do sleep 0.05; done`)
	u.writeScript("mortal", `echo started >&2; exec sleep 600`)
	type outcome struct{ lag, dead int }
	acked, rejected, returned := outcome{}, outcome{dead: 1}, outcome{lag: 1}
	cases := []struct {
		queue, command string
		want           outcome
		says           string
	}{
		{"plain", "./handler", acked, "finished"},
		{"argument", "./handler 65", rejected, "finished"},
		{"failure", "./handler 3", returned, "finished"},
		{"redirected", "A=b ./handler 0 >/dev/null </dev/null", acked, "finished"},
		{"pipeline", "cat | ./handler", acked, "finished"},
		{"list", "cd . && ./handler; echo second step >&2", acked, "second step"},
		{"failed-list", "./handler; exit 3", returned, "finished"},
		{"killed-list", "./mortal; true", returned, ""},
		{"killed-or", "./mortal || exit 65", returned, ""},
		{"background", "./handler & wait", returned, "finished"},
		{"substituted-argument", `./handler "$(echo 0)"`, acked, "finished"},
		{"killed-substitution", `echo "$(./mortal)"`, returned, ""},
	}
	var gets []*process
	for _, c := range cases {
		u.run("put", c.queue, "x")
		gets = append(gets, u.start("get", c.queue, "--exec", c.command))
	}
	for _, get := range gets {
		get.awaitText(&get.stderr, "started").signal(syscall.SIGTERM)
	}
	for i, c := range cases {
		gets[i].exits(0, c.says)
		if app := u.info(c.queue).Apps[0]; (outcome{app.Lag, app.Dead}) != c.want || app.Delayed > 0 {
			t.Errorf("after %q the app is %+v", c.command, app)
		}
	}
}

func TestNoHandlerOutlivesGet(t *testing.T) {
	u, _ := withNode(t)
	u.writeScript("stubborn", `trap 'echo not yet >&2' TERM; trap '' HUP PIPE; echo started >&2; for i in $(seq 1500); do sleep 0.05; done`)
	commands := []string{"./stubborn"}
	// This program makes a process group of its own.
	if _, err := exec.LookPath("timeout"); err == nil {
		commands = append(commands, "timeout 600 ./stubborn; true")
	}
	endings := map[string]func(*process){
		"kill":  func(get *process) { get.signal(syscall.SIGKILL) },
		"crash": func(get *process) { get.signal(syscall.SIGQUIT) },
		"twice": func(get *process) {
			get.signal(syscall.SIGTERM).awaitText(&get.stderr, "not yet")
			u.await("the second signal to count", func() bool { return get.cmd.Process.Signal(syscall.SIGINT) != nil })
		},
		"hang-up": func(get *process) { get.signal(syscall.SIGHUP) },
	}
	var outputs []*os.File
	for name, end := range endings {
		for i, command := range commands {
			queue := name + string(rune('a'+i))
			u.run("put", queue, "x")
			reader, writer := u.pipe()
			get := u.startWith(nil, writer, "get", queue, "--exec", command)
			writer.Close()
			end(get.awaitText(&get.stderr, "started"))
			outputs = append(outputs, reader)
		}
	}
	for _, output := range outputs {
		u.awaitEnd(output)
	}
}
