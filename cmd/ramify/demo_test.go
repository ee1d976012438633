//go:build unix

package main_test

import (
	"bufio"
	"net"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestTheDemoCountsRightAndItsCommandsWorkUntilCtrlC(t *testing.T) {
	run := buildProgram(t).command(t, "demo --keep")
	run.Stdout, run.SysProcAttr = nil, &syscall.SysProcAttr{Setpgid: true}
	stdout, err := run.StdoutPipe()
	if err == nil {
		err = run.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.HasPrefix(lines.Text(), "Ctrl-C"); {
		run.stdout.WriteString(lines.Text() + "\n")
	}
	story, commands, kept := strings.Cut(run.stdout.String(), "another terminal:\n")
	if !kept {
		run.finish(t, 0)
		t.Fatalf("it printed no commands:\n%s", story)
	}
	for _, want := range []string{
		`(?s)node-\d +primary.*proxy-1 +proxy.*billing +app`,
		`audit +got 1,000`, `billing +got +332`, `europe +got +200`, `1,532 deliveries of 1,000 orders`, `1,000 went to proxy-1, 200 to proxy-2`,
		`finished 600 of 1,000 payments, while the standby got 0`, `the other 400`,
		`left the primary: [12] for each message`,
	} {
		if !regexp.MustCompile(want).MatchString(story) {
			t.Errorf("%q is not in\n%s", want, story)
		}
	}

	output, err := exec.CommandContext(t.Context(), "sh", "-ec", commands).CombinedOutput()
	if err != nil || !strings.Contains(string(output), "hello\n") || !strings.Contains(string(output), "order 4: total 112") {
		t.Errorf("%s\ngave %v and\n%s", commands, err, output)
	}

	// A terminal signals the whole process group.
	if err := syscall.Kill(-run.Process.Pid, syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	if run.finish(t, 0); run.stderr.Len() > 0 {
		t.Errorf("it complained: %s", &run.stderr)
	}
	for _, addr := range regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(commands, -1) {
		if listener, err := net.Listen("tcp", addr); err != nil {
			t.Errorf("a node is still up: %v", err)
		} else {
			listener.Close()
		}
	}
}
