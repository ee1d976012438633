package main

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// onTerminal runs a command on a terminal at which an answer has been typed, and returns all that it showed.
func (u *user) onTerminal(answer string, code int, command string) string {
	u.t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		u.t.Skip("there is no terminal to be had:", err)
	}
	defer keyboard.Close()
	u.check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	u.check(err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|syscall.O_NOCTTY, 0)
	u.check(err)
	_, err = keyboard.WriteString(answer + "\n")
	u.check(err)

	self, err := os.Executable()
	u.check(err)
	cmd := exec.CommandContext(u.t.Context(), self, strings.Fields(command)...)
	defer terminal.Close()
	// The output goes to a pipe, as into tee, which must not stop the question.
	cmd.Env, cmd.Stdin = u.env, terminal
	shown, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code {
		u.t.Fatalf("%s exited with %d, not %d: %s", command, got, code, shown)
	}
	return string(shown)
}

// asks checks that a command lists these losses, and fails when the answer is no.
func (u *user) asks(command string, losses ...string) {
	u.t.Helper()
	u.contains(u.onTerminal("n", exitRefused, command), append(losses, "[y/N]", "nothing was changed")...)
}

// doesNotAsk checks that a command succeeds, although the answer would be no.
func (u *user) doesNotAsk(command string) {
	u.t.Helper()
	u.onTerminal("n", 0, command)
}

func TestASeekThatDropsMessagesAsksOnATerminal(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 1200), "put", "fanout/orders").exits(0)
	u.run("get", "fanout/orders", "--app", "audit", "-n", "100")
	const seek = "app seek fanout/orders audit "
	u.asks(seek+"now", " 1,100 unsettled messages of app audit of fanout/orders")
	u.asks(seek+"150", " 50 unsettled messages")
	u.hasLag("fanout/orders", 1100)
	u.doesNotAsk(seek + "100")
	u.doesNotAsk(seek + "1h")
	u.hasLag("fanout/orders", 1200)

	u.run("get", "fanout/orders", "--app", "audit", "-n", "5", "--exec", `[ $((RAMIFY_OFFSET % 2)) = 1 ]`)
	u.asks(seek+"10", " 8 unsettled messages")
	u.onTerminal("y", 0, seek+"1000")
	u.hasLag("fanout/orders", 200)
	u.doesNotAsk(seek + "1100 --yes")
	u.run("app", "seek", "fanout/orders", "audit", "now")
	u.hasLag("fanout/orders", 0)
	u.doesNotAsk(seek + "now")
}

func TestRetryingEveryScheduledMessageAsksOnATerminal(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 3), "put", "jobs", "--delay", "1h").exits(0)
	u.asks("queue retry jobs", "make 3 scheduled messages of priority/jobs due now")
	u.doesNotAsk("queue retry jobs --offset 1")
	u.asks("queue purge jobs --offset 2", "purge those messages of priority/jobs")
	u.contains(u.onTerminal("y", 0, "queue retry jobs"), "2 messages of priority/jobs made due now")
}

func TestALimitThatDropsMessagesAtOnceAsksOnATerminal(t *testing.T) {
	u, _ := withNode(t)
	u.doesNotAsk("domain apply shop --mode fanout --ttl 1d")
	u.doesNotAsk("app add shop/orders audit --from now --max-lag 1d")
	u.feed(numberLines(0, 10), "put", "shop/orders").exits(0)
	u.feed(numberLines(0, 4), "put", "shop/unread").exits(0)
	u.run("put", "fanout/other", "x")
	u.run("get", "shop/orders", "--app", "audit", "-n", "3")
	u.run("get", "shop/orders", "--app", "audit", "-n", "2", "--exec", "exit 65")
	time.Sleep(2 * time.Millisecond)

	unsettled, dead := " 5 unsettled messages of app audit of shop/orders", " 2 dead letters of app audit of shop/orders"
	// Each of the two limits lists only what it ends.
	u.asks("domain apply shop --ttl 1ms", "drops:\n "+unsettled+"\n  4 messages that shop/unread keeps for its first app\nReally")
	u.asks("domain apply shop --dead-ttl 1ms", "drops:\n "+dead+"\nReally")
	u.doesNotAsk("domain apply shop --dead-ttl 1h")
	u.doesNotAsk("domain apply shop --dead-ttl none")
	u.asks("domain apply shop --dead-ttl 1ms", dead)
	u.asks("app add shop/orders audit --max-lag 1ms", unsettled, dead)
	u.asks("app add shop/unread first --from 3", " 3 messages that shop/unread keeps")
	u.asks("app add shop/unread first --max-lag 1ms", " 4 messages that shop/unread keeps")
	for _, less := range []string{"--retain 1ms", "--retain none", "--retain-bytes 1"} {
		u.asks("domain apply shop "+less, "up to 3 settled messages that shop/orders keeps for replay")
	}
	u.same(u.run("peek", "shop/orders"), numberLines(0, 10))
	u.run("put", "stream/news", "x")
	u.asks("domain apply stream --retain-bytes 1", "up to 1 message of stream/news")
	u.doesNotAsk("domain apply stream --retain none")
	u.run("put", "state/prices", "x", "--key", "tea")
	u.asks("domain apply state --ttl 1ms", "the entries of state/prices that are older than 1ms")

	u.doesNotAsk("domain apply shop --ttl 1h --retain 1h --retain-bytes 1MiB --max-messages 1")
	u.doesNotAsk("domain apply broadcast --max-queues 5")
	u.doesNotAsk("app add shop/orders audit --max-lag 1h")
	u.doesNotAsk("app add shop/orders late --from now")
	u.doesNotAsk("app add shop/unread first")
	u.onTerminal("y", 0, "domain apply shop --ttl 1ms")
	u.await("the expiry", func() bool { return u.info("shop/orders").Apps[0].Lag == 0 })
}
