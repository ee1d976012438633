package main

import "testing"

func TestAQuotedNameInAFilterIsRefusedAndTakesNothing(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "films", "drama", "-p", "Major Genre=Drama")
	u.run("put", "films", "comedy", "-p", "Major Genre=Comedy")
	for _, filter := range []string{`"Major Genre" != "Drama"`, `Major Genre != "Drama"`} {
		for _, command := range [][]string{
			{"get", "films", "-n", "1", "--filter"}, {"peek", "films", "--filter"}, {"get", "broadcast/films", "--idle", "1s", "--filter"},
			{"get", "fanout/films", "--app", "a", "-n", "0", "--app-filter"}, {"app", "add", "fanout/films", "a", "--filter"},
		} {
			u.start(append(command, filter)...).exits(exitRefused, "backticks")
		}
	}
	u.same(u.run("get", "films", "-n", "1", "--filter", "`Major Genre` != 'Drama'"), "comedy\n")
	u.same(u.run("get", "films", "-n", "1"), "drama\n")
}

func TestAFilterComparesWithNull(t *testing.T) {
	u, _ := withNode(t)
	const quakes, felt, unfelt = "fanout/quakes", `{"felt":3}` + "\n", `{"felt":null}` + "\n{}\n"
	for range 2 {
		u.run("app", "add", quakes, "added", "--filter", "felt != null")
		u.run("get", quakes, "--app", "opened", "--app-filter", "felt == null", "-n", "0")
	}
	u.run("app", "add", quakes, "all")
	u.feed(unfelt+felt+unfelt, "put", quakes, "--fields").exits(0)
	u.same(u.run("peek", quakes, "--filter", "felt != null"), felt)
	u.same(u.run("get", quakes, "--app", "added", "-n", "1"), felt)
	u.same(u.run("get", quakes, "--app", "opened", "-n", "4"), unfelt+unfelt)
	u.same(u.run("get", quakes, "--app", "all", "--filter", "felt != null", "-n", "1"), felt)
}
