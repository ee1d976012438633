package main

import (
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
)

func TestEverySettingIsGivenAndUndoneByItsFlag(t *testing.T) {
	u, _ := withNode(t)
	apply := func(flags string) *process { return u.start(strings.Fields("domain apply shop " + flags)...) }
	const all = "apps=a,b max-messages=10 max-bytes=64MiB max-queues=3 max-domain-bytes=1.5GiB max-message-size=1KiB ttl=7d dead-ttl=3d " +
		"retain=36h retain-bytes=10MiB max-attempts=2 retry-delay=500ms ack-timeout=1m30s spill=on ordered=on confirm=all dedup=1h idle-delete=10s"
	apply("--mode fanout --" + strings.ReplaceAll(all, " ", " --")).exits(0)
	u.contains(squeezed(u.run("domain", "ls")), "shop fanout 0 "+all)
	apply("--exclusive").exits(exitRefused, "--spill")
	u.contains(squeezed(apply("--exclusive --spill=false").exits(0).stdout.String()), "ack-timeout 1m30s exclusive on ordered on")
	undone := apply("--apps none --max-messages 0 --max-bytes none --max-queues off --max-domain-bytes 0 --ttl off --dead-ttl none --retain none " +
		"--max-attempts 0 --retry-delay 0s --ack-timeout none --exclusive=off --ordered=false --confirm quorum --dedup 0 --idle-delete off").exits(0)
	u.same(squeezed(undone.stdout.String()), "domain shop mode fanout queues 0 max-message-size 1KiB confirm quorum")

	for _, flag := range []string{"--ttl=5", "--ttl=-1h", "--dead-ttl=5", "--max-bytes=1,5GiB", "--max-messages=-1", "--max-queues=many", "--apps=a,,b", "--spill=maybe"} {
		name, _, _ := strings.Cut(flag, "=")
		apply(flag).exits(exitUsage, name)
	}
	apply("--max-message-size 65MiB").exits(exitRefused, "64 MiB")
}

func TestAppsAreAddedMovedAndRemovedWithoutATerminal(t *testing.T) {
	u, _ := withNode(t)
	const orders = "fanout/orders"
	u.start("app", "add", orders, "audit", "--max-lag", "2d").exits(0, "added")
	u.feed(numberLines(0, 5), "put", orders).exits(0)
	between := time.Now().Format(time.RFC3339Nano)
	u.feed(numberLines(5, 10), "put", orders).exits(0)
	u.run("app", "add", orders, "late", "--from", "8")
	u.start("app", "add", orders, "late", "--from", "oldest").exits(0, "exists", "app seek")
	u.start("app", "add", orders, "late", "--filter", "n > 1").exits(exitRefused, "filter")
	u.contains(squeezed(u.run("queue", "info", orders)), "oldest kept offset 0, stored at", "audit 10 0 0 10 0 0 0 0 2d late 2 0 0 2 0 0 0 0 none")

	for to, first := range map[string]int{"oldest": 0, between: 5, "7": 7, "1h": 0} {
		u.run("app", "seek", orders, "audit", to)
		u.same(u.run("peek", orders, "--app", "audit"), numberLines(first, 10))
	}
	u.start("app", "seek", orders, "audit", "soon").exits(exitUsage, "not a position")
	u.start("app", "seek", orders, "absent", "now").exits(exitRefused, "no app")
	u.start("app", "rm", orders, "audit").exits(exitUsage, "--yes")
	u.run("app", "rm", orders, "audit", "--yes")
	u.same(u.info(orders).Apps[0].Name, "late")
}

func TestPeekPrintsAsGetDoesAndShowsDeadLetters(t *testing.T) {
	u, _ := withNode(t)
	u.start("peek", "jobs").exits(exitRefused, "no queue priority/jobs")
	u.feed(numberLines(0, 3), "put", "jobs").exits(0)
	u.run("put", "jobs", "\xff", "--topic", "eu.paid", "-p", "n=5", "--compress")
	u.same(u.run("peek", "jobs", "--from", "1", "-n", "2"), "1\n2\n")
	u.same(u.run("peek", "jobs", "-n", "0"), "")
	got := u.run("get", "jobs", "--filter", "n == 5", "-n", "1", "--no-ack", "--json")
	u.same(u.with("RAMIFY_TOKEN="+strings.TrimSpace(u.run("invite", "client"))).run("peek", "jobs", "--topic", "eu.*", "--json"),
		strings.Replace(got, `"attempt":1,`, "", 1))

	kill := func() { u.run("get", "jobs", "-n", "2", "--exec", "exit 65") }
	kill()
	u.same(u.run("peek", "jobs", "--dead"), "0\n1\n")
	u.contains(u.run("peek", "jobs", "--dead", "--json", "-n", "1"), `"offset":0,`, `"reason":"`)
	u.start("queue", "redrive", "jobs", "--app", "").exits(exitUsage)
	u.run("queue", "redrive", "jobs")
	u.same(u.run("peek", "jobs", "--dead"), "")
	kill()
	u.start("queue", "purge", "jobs", "--dead").exits(exitUsage, "--yes")
	u.run("queue", "purge", "jobs", "--dead", "--yes")
	if app := jsonOf[client.QueueInfo](u, "queue", "info", "jobs").Apps[0]; app.Dead != 0 || app.Lag != 2 {
		t.Fatalf("the app is %+v", app)
	}
}

func TestASeekIntoTheFutureAndAMessageLargerThanItsQueueAreRefusedAsSuch(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "tiny", "--mode", "priority", "--max-bytes", "1KiB")
	u.run("put", "tiny/q", "kept")
	u.start("put", "tiny/q", "--file", u.writeFile("large", string(make([]byte, 2000)))).exits(exitRefused, "too large", "--max-bytes")
	u.start("app", "seek", "tiny/q", "default", "2200-01-01").exits(exitRefused, "in the future")
	u.same(u.run("peek", "tiny/q", "--from", "2200-01-01"), "")
	u.start("app", "seek", "tiny/q", "default", "oldest").exits(0, "has 1 message to settle")
	u.start("queue", "redrive", "tiny/q").exits(0, "0 dead letters")
}
