package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
)

func TestDomainsAreKeptInAFile(t *testing.T) {
	u, _ := withNode(t)
	u.run("domain", "apply", "no", "--mode", "fanout", "--apps", "123,1e3", "--max-bytes", "1500001", "--ttl", "1h", "--max-attempts", "none")
	exported := u.run("domain", "export")
	u.same(u.feed(exported, "domain", "apply", "--file", "-").exits(0, "nothing to change").stdout.String(), "")

	const edited = `domains:
  no:
    apps: [123, 1e3]
    max-bytes: 1500002
  news:
    mode: broadcast
`
	const difference = `~ no
    max-bytes: 1500001 -> 1500002
    ttl: 1h -> none
    dead-ttl: 14d -> none
    max-attempts: none -> 5
+ news
    mode: broadcast
    max-message-size: 16MiB
    idle-delete: 30m
not in the file, and left alone: broadcast, fanout, priority, state, stream
`
	file := u.writeFile("domains.yaml", edited)
	u.same(u.start("domain", "apply", "--file", file, "--dry-run").exits(0, "2 domains would change").stdout.String(), difference)
	u.feed(edited+"    ordered: true\n", "domain", "apply", "--file", "-").exits(exitRefused, "standard input: line 7: --ordered", "Nothing was changed")
	u.same(u.run("domain", "export"), exported)

	u.same(u.start("domain", "apply", "--file", file).exits(0, "2 domains changed").stdout.String(), difference)
	u.start("domain", "apply", "--file", file).exits(0, "nothing to change")
	u.start("domain", "apply", "--file", u.writeFile("before.yaml", exported)).exits(0, "1 domain changed")
	u.run("domain", "rm", "news", "--yes")
	u.same(u.run("domain", "export"), exported)
}

func TestAFileLeavesTheDeadTTLToItsDefaultUnlessItGivesOne(t *testing.T) {
	u, _ := withNode(t)
	const file = "domains: {mail: {mode: priority}, kept: {mode: priority, ttl: 1h, dead-ttl: none}, fanout: {ttl: 1h}}"
	u.feed(file, "domain", "apply", "--file", "-").exits(0, "3 domains changed")
	u.feed(file, "domain", "apply", "--file", "-").exits(0, "nothing to change")
	for domain, want := range map[string]string{"mail": "336h0m0s", "kept": "0s", "fanout": "336h0m0s"} {
		u.same(jsonOf[client.Domain](u, "domain", "apply", domain, "--ttl", "2h").DeadTTL.String(), want)
	}
}

func TestAFileOfDomainsSaysWhatItDropsWhenNoQuestionIsAsked(t *testing.T) {
	u, _ := withNode(t)
	for domain, flags := range map[string][]string{"dry": {"--dry-run"}, "script": nil, "sure": {"--yes"}} {
		u.run("domain", "apply", domain, "--mode", "priority")
		u.run("put", domain+"/jobs", "old")
		applying := u.feed("domains: {"+domain+": {ttl: 1ms}}", append([]string{"domain", "apply", "--file", "-"}, flags...)...)
		applying.exits(0, "This drops:\n  1 unsettled message of app default of "+domain+"/jobs\n")
	}
	u.same(u.run("get", "dry/jobs", "-n", "1"), "old\n")
	u.same(u.feed("domains: {dry: {ttl: 1d}}", "domain", "apply", "--file", "-").exits(0).stderr.String(), "1 domain changed\n")
}

func TestAFailureToCountLossesIsReportedAfterThoseThatWereFound(t *testing.T) {
	u, _ := withNode(t)
	var flags adminFlags
	flags.token, flags.timeout = "@"+u.adminTokenPath(), defaultTimeout
	var said strings.Builder
	flags.warnOfLosses(t.Context(), &said, func(_ context.Context, found *losses) error {
		found.add("1 message")
		return errors.New("no answer")
	})
	u.same(said.String(), "This drops:\n  1 message\ncould not count all that this drops, and going on: no answer\n")
}

func TestAFileOfDomainsIsNotMixedWithFlags(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for args, complaint := range map[string]string{
		"mail --file f":           "--file takes no NAME",
		"--file f --ttl none":     "--file takes no NAME and no setting",
		"mail --ttl 1s --dry-run": "--dry-run needs --file",
	} {
		u.start(strings.Fields("domain apply "+args)...).exits(exitUsage, complaint)
	}
}
