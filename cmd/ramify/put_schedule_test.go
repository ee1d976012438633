package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

// notBefore reads that field of a message as JSON.
func (u *user) notBefore(line string) time.Time {
	u.t.Helper()
	var message struct {
		NotBefore time.Time `json:"not_before"`
	}
	u.check(json.Unmarshal([]byte(line), &message))
	return message.NotBefore
}

func TestPutAtReadsATimeWithoutAZoneAsLocal(t *testing.T) {
	u, _ := withNode(t)
	const zone = "Asia/Kolkata"
	local, err := time.LoadLocation(zone)
	if err != nil {
		t.Skip("this machine has no time zones:", err)
	}
	due := time.Now().Add(48 * time.Hour).Truncate(time.Minute)
	for queue, at := range map[string]string{"local": due.In(local).Format("2006-01-02 15:04"), "zoned": due.UTC().Format(time.RFC3339)} {
		u.with("TZ="+zone).run("put", queue, "later", "--at", at)
		if got := u.notBefore(u.run("peek", queue, "--scheduled", "--json")); !got.Equal(due) {
			t.Errorf("--at %q is due at %v, want %v", at, got, due)
		}
	}
}

func TestPutRefusesABadSchedule(t *testing.T) {
	u, _ := withNode(t)
	for _, flag := range []string{"--delay=", "--delay=5", "--delay=-1s", "--delay=367d", "--at=", "--at=10m", "--at=tomorrow"} {
		name, _, _ := strings.Cut(flag, "=")
		u.start("put", "jobs", "x", flag).exits(exitUsage, name)
	}
	u.start("put", "jobs", "x", "--delay", "1h", "--at", "2020-01-01").exits(exitUsage, "delay", "at")
	u.start("put", "jobs", "x", "--at", time.Now().AddDate(2, 0, 0).Format(time.RFC3339)).exits(exitRefused, "year")
	for _, queue := range []string{"broadcast/q", "stream/q", "state/q"} {
		u.start("put", queue, "x", "--key", "k", "--delay", "1h").exits(exitRefused, "priority")
	}
	if stored := u.info("jobs").NextOffset; stored != 0 {
		t.Errorf("%d messages were stored", stored)
	}
}

func TestAScheduledMessageIsShownAndKeepsItsTimeWhenItIsCopied(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "jobs", "later", "--delay", "1h")
	u.run("put", "jobs", "now")
	u.same(u.run("peek", "jobs", "--scheduled"), "later\n")
	u.contains(squeezed(u.run("queue", "info", "jobs")), "LAG CONSUMERS SCHEDULED", "default 1 0 0 1 0 1 0 0")
	u.contains(u.run("queue", "info", "jobs", "--json"), `"scheduled":1`)

	peeked := u.run("peek", "jobs", "--scheduled", "--json")
	due := u.notBefore(peeked)
	if want := u.info("jobs").OldestTime.Add(time.Hour); !due.Equal(want) {
		t.Errorf("it is due at %v, want %v", due, want)
	}
	u.feed(u.run("peek", "jobs", "--json"), "put", "copy", "--json").exits(0, "2 messages stored")
	u.same(withoutTimes(u.run("peek", "copy", "--scheduled", "--json")), withoutTimes(peeked))
	u.feed(peeked, "put", "hurried", "--json", "--delay", "0").exits(0)
	u.same(u.run("get", "hurried", "-n", "1"), "later\n")

	const show = `echo "${RAMIFY_NOT_BEFORE-unset}"`
	u.same(u.with("RAMIFY_NOT_BEFORE=of an outer get").run("get", "copy", "-n", "1", "--exec", show), "unset\n")
	u.run("put", "copy", "overdue", "--at", "2020-02-03T04:05:06Z")
	u.same(u.run("get", "copy", "-n", "1", "--exec", show), "2020-02-03T04:05:06Z\n")
}
