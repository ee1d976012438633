package main

import (
	"net"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestSlowlyTheDemoCountsRightAndItsCommandsWorkUntilCtrlC(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	u := launchingUser(t)
	p := u.start("demo", "--keep")
	story, commands, _ := strings.Cut(p.awaitText(&p.stdout, "Ctrl-C").stdout.String(), "another terminal:")
	commands, _, _ = strings.Cut(commands, "Ctrl-C")
	for _, want := range []string{
		`(?s)node-\d +primary.*proxy-1 +proxy.*billing +app`,
		`audit +got 1,000`, `billing +got +332`, `europe +got +200`, `1,532 deliveries of 1,000 orders`, `1,000 went to proxy-1, 200 to proxy-2`,
		`finished 600 of 1,000 payments, while the standby got 0`, `the other 400`,
		`left the primary: [12] for each message`,
		`kill -9 proxy-1, with [1-9][\d,]* subscribers`, `kill -9 node-\d, the primary`, `all 900 messages: 4,500,000 deliveries, 0 repeated or out of order, 0 gaps`,
	} {
		if !regexp.MustCompile(want).MatchString(story) {
			t.Errorf("%q is not in\n%s", want, story)
		}
	}

	u.signInAt(regexp.MustCompile(`http://\S+\n`).FindString(story))

	shell := exec.CommandContext(t.Context(), "sh", "-ec", commands)
	shell.Env = u.env
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Errorf("%s\ngave %v", commands, err)
	}
	u.contains(string(output), "hello\n", "order 4: total 112", "/console/#code=")

	u.same(p.signal(syscall.SIGINT).exits(0).stderr.String(), "")
	for _, addr := range regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(commands, -1) {
		if listener, err := net.Listen("tcp", addr); err != nil {
			t.Errorf("a node is still up: %v", err)
		} else {
			listener.Close()
		}
	}
}
