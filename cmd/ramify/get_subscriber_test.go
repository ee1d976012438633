package main

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"syscall"
	"testing"
	"time"
)

func cursorOf(u *user, line string) string {
	var m struct{ Cursor string }
	u.check(json.Unmarshal([]byte(line), &m))
	return m.Cursor
}

func TestGetStartsAStreamWhereItIsTold(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 5), "put", "stream/news").exits(0)
	fromNow := u.listen("stream/news", "-n", "1")
	u.run("put", "stream/news", "5")
	u.same(fromNow.exits(0).stdout.String(), "5\n")
	u.same(u.run("get", "stream/news", "--snapshot"), numberLines(0, 6))
	cursor := cursorOf(u, u.run("get", "stream/news", "--from", "3", "-n", "1", "--json"))
	u.same(u.run("get", "stream/news", "--from", cursor, "--idle", "100ms"), numberLines(4, 6))
	u.same(u.run("get", "stream/news", "--from", "3", "-n", "1", "--exec", `echo $RAMIFY_OFFSET $RAMIFY_CURSOR`), "3 "+cursor+"\n")
	u.start("get", "stream/news", "--snapshot", "--from", "4", "--exec", "false").exits(0, "message 4 failed", "message 5 failed")
	u.start("get", "stream/news", "--coherent", "--from", "4", "--exec", "false").exits(1, "message 4 failed, so this subscriber is no longer coherent")

	for _, refused := range []struct {
		code        int
		args, cause string
	}{
		{exitUsage, "get stream/news --from " + cursor[:len(cursor)-2], "damaged"},
		{exitRefused, "get stream/other --from " + cursor, "another queue"},
		{exitRefused, "get state/prices --filter price>3", "$key"},
		{exitRefused, `get state/prices --filter key=="tea"`, "write $key"},
		{exitRefused, "put state/prices 3.50", "neither a topic nor a key"},
		{exitUsage, "put state/prices --delete", "neither a topic nor a key"},
		{exitUsage, "put state/prices --delete tea", "no body"},
		{exitRefused, "put stream/news --key 7 --delete", "only a state queue"},
		{exitRefused, "put jobs hello --wait-applied", "only a stream or a state queue"},
		{exitRefused, "get jobs --snapshot", "only those take --snapshot"},
		{exitRefused, "get broadcast/logs --coherent", "only those take --coherent"},
		{exitRefused, "get stream/news --app audit", "leave out --app"},
		{exitUsage, "get stream/news --from oldest --no-ack", "cannot go with --no-ack"},
	} {
		u.start(strings.Fields(refused.args)...).exits(refused.code, refused.cause)
	}
	if stored := u.info("jobs").NextOffset; stored != 0 {
		t.Errorf("a put that was refused has stored %d messages", stored)
	}
}

func TestGetAndPutCopyAStateQueueWithItsDeletes(t *testing.T) {
	u, _ := withNode(t)
	u.feed(`{"key":"tea","body":"3"} {"key":"milk","body":"1"} {"topic":"eu","body":"9"} {"key":"tea","body":"4"}`, "put", "state/prices", "--json").exits(0)
	reader, writer := u.pipe()
	source := u.startWith(nil, writer, "get", "state/prices", "--json", "--coherent")
	copier := u.startWith(reader, nil, "put", "state/copy", "--json")
	writer.Close()
	plain := u.listen("state/prices", "--from", "now", "-n", "2")
	u.await("the entries to be copied", func() bool { return u.run("get", "state/copy", "--snapshot") == "1\n9\n4\n" })

	u.run("put", "state/prices", "--key", "milk", "--delete")
	u.feed(`{"region":"eu"}`, "put", "state/prices", "--topic-from", "region", "--delete", "--wait-applied").exits(0)
	u.same(plain.exits(0, "deleted: key milk\n", "deleted: topic eu\n").stdout.String(), "")
	source.signal(syscall.SIGTERM).exits(0)
	copier.exits(0)
	u.same(u.run("get", "state/copy", "--snapshot"), "4\n")
}

func TestACoherentGetHasAppliedOnlyWhatItHasWritten(t *testing.T) {
	u, _ := withNode(t)
	reader, writer := u.pipe()
	get := u.startWith(nil, writer, "get", "stream/users", "--json", "--coherent", "-n", "1")
	writer.Close()
	printed := bufio.NewReader(reader)
	first, _ := printed.ReadString('\n')
	u.same(first, `{"live":true}`+"\n")

	// The line does not fit in the pipe, so the wait can end only with the lease, of which more than a second is left.
	began := time.Now()
	u.feed(strings.Repeat("x", 900<<10), "put", "stream/users", "--wait-applied").exits(0)
	waited := time.Since(began)
	rest, _ := io.ReadAll(printed)
	if waited < 500*time.Millisecond {
		t.Errorf("the wait ended after %v, though the line was not written", waited)
	}
	u.contains(string(rest), `xx"}`+"\n"+`{"live":false}`+"\n")
	get.exits(0)
}

func TestACommandThatFollowsStateIsNotLeftWithOldValues(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "state/prices", "3", "--key", "tea")
	cursor := cursorOf(u, u.run("get", "state/prices", "--snapshot", "--json"))
	u.run("put", "state/prices", "--key", "tea", "--delete")
	u.same(u.start("peek", "state/prices").exits(0, "deleted: key tea").stdout.String(), "")
	u.run("queue", "purge", "state/prices", "--yes")
	u.start("get", "state/prices", "--from", cursor, "--exec", "true").exits(1, "cannot be told of a gap")
}
