package main

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// putNumbered stores messages whose body, ID and property n all have their offset.
func (u *user) putNumbered(queue string, count int, flags ...string) {
	u.t.Helper()
	var input strings.Builder
	for n := range count {
		fmt.Fprintf(&input, `{"body":"%[1]d","id":"id-%[1]d","props":{"n":%[1]d}}`+"\n", n)
	}
	u.feed(input.String(), append([]string{"put", queue, "--json"}, flags...)...).exits(0)
}

// says runs a command that has no spaces in its arguments, and checks all that it says on standard error.
func (u *user) says(command, want string) {
	u.t.Helper()
	u.same(u.start(strings.Fields(command)...).exits(0).stderr.String(), want+"\n")
}

func TestPurgeAndRedriveCountTheMessagesThatTheyAreGiven(t *testing.T) {
	u, _ := withNode(t)
	u.putNumbered("jobs", 10)
	u.says("queue purge jobs --offset 1,0 --offset 1,99 --yes", "2 messages of priority/jobs purged")
	u.says("queue purge jobs --id id-2 --yes", "1 message of priority/jobs purged")
	u.says("queue purge jobs --id id-3 --filter n>3 --yes", "0 messages of priority/jobs purged; for dead letters, add --dead")
	u.says("queue purge jobs --filter n>7 --yes", "2 messages of priority/jobs purged")
	u.same(u.run("get", "jobs", "-n", "5", "--exec", "cat; exit 65"), "34567")

	u.says("queue purge jobs --offset 3 --yes", "0 messages of priority/jobs purged; for dead letters, add --dead")
	u.says("queue purge jobs --dead --offset 3 --yes", "1 dead letter of priority/jobs purged")
	u.says("queue redrive jobs --filter n<6", "2 dead letters of priority/jobs redriven")
	u.same(u.run("peek", "jobs", "--dead"), "6\n7\n")
	u.says("queue redrive jobs", "2 dead letters of priority/jobs redriven")
	u.same(u.run("get", "jobs", "-n", "4"), numberLines(4, 8))
}

func TestRetryOfEverythingNeedsYesOnlyWhileMessagesAreScheduled(t *testing.T) {
	u, _ := withNode(t)
	const orders = "fanout/orders"
	u.run("domain", "apply", "fanout", "--apps", "mail,audit", "--retry-delay", "1h")
	u.putNumbered(orders, 3, "--delay", "1h")
	u.start("queue", "retry", orders).exits(exitUsage, "3 scheduled messages", "--yes")
	u.says("queue retry fanout/orders --id id-1", "1 message of fanout/orders made due now")
	u.start("queue", "retry", orders, "--app", "mail").exits(exitUsage, "2 scheduled messages of app mail")
	u.says("queue retry fanout/orders --app mail --yes", "2 messages of app mail of fanout/orders made due now")
	u.same(u.run("peek", orders, "--app", "audit", "--scheduled"), "0\n2\n")

	u.run("get", orders, "--app", "mail", "-n", "3", "--exec", "exit 1")
	u.says("queue retry fanout/orders --app mail", "3 messages of app mail of fanout/orders made due now")
	u.same(u.run("get", orders, "--app", "mail", "-n", "3", "--exec", "printf $RAMIFY_ATTEMPT"), "222")
}

func TestOnlyWhatIsNotDueYetIsCancelled(t *testing.T) {
	u, _ := withNode(t)
	u.start("put", "jobs", "overdue", "--id", "a", "--at", "2020-02-03T04:05:06Z").exits(0, "due now, since 2020-02-03T04:05:06Z has passed")
	u.feed("b\nc\nd\n", "put", "jobs", "--id", "b", "--at", time.Now().Add(time.Hour).Format(time.RFC3339)).exits(0, "due at")
	u.start("queue", "purge", "jobs", "--scheduled", "--id", "a", "--yes").exits(0, "0 scheduled messages", "has come due")
	u.start("queue", "purge", "jobs", "--scheduled", "--id", "b", "--yes").exits(0, "1 scheduled message of")
	u.start("queue", "purge", "jobs", "--scheduled").exits(2, "--yes", "all the scheduled messages")
	u.start("queue", "purge", "jobs", "--scheduled", "--dead").exits(2, "not both")
	u.start("queue", "purge", "jobs", "--scheduled", "--yes").exits(0, "2 scheduled messages")
	u.same(u.run("peek", "jobs"), "overdue\n")
	u.start("domain", "apply", "domains.yaml").exits(2, "--file")
}

func TestABadSelectionChangesNothing(t *testing.T) {
	u, _ := withNode(t)
	u.putNumbered("jobs", 2, "--delay", "1h")
	for _, flag := range []string{"--offset=", "--offset=,", "--offset=-1", "--offset=0-1", "--offset=0,x", "--offset=18446744073709551616", "--id=", "--filter=", "--filter= "} {
		name, _, _ := strings.Cut(flag, "=")
		u.start("queue", "purge", "jobs", "--yes", flag).exits(exitUsage, name)
	}
	for _, verb := range []string{"purge", "redrive", "retry"} {
		u.start("queue", verb, "jobs", "--yes", "--id", "").exits(exitUsage, "empty")
		u.start("queue", verb, "jobs", "--yes", "--filter", "n >").exits(exitRefused, "filter")
	}
	u.start("queue", "purge", "jobs", "--yes", "--id", "id-0", "--id", "id-1").exits(exitUsage, "only once")
	u.start("queue", "purge", "jobs", "--yes", "--offset", "0", "1").exits(exitUsage)
	u.start("queue", "purge", "jobs", "--offset", "0").exits(exitUsage, "--yes")
	u.same(u.run("peek", "jobs", "--scheduled"), numberLines(0, 2))

	u.run("put", "stream/news", "kept")
	u.start("queue", "purge", "stream/news", "--yes", "--offset", "0").exits(exitRefused, "only a priority or a fan-out queue")
	u.same(u.run("peek", "stream/news"), "kept\n")
}
