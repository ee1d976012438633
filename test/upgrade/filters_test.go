package upgrade

import (
	"testing"

	"github.com/ramify-mq/ramify/test/support/program"
)

func TestAnAppFilterOfTheFirstReleaseKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	const withNull, withQuotes = "felt != null", `"Major Genre" != "Drama"`
	c.run(c.old, "app", "add", orders, "null", "--filter", withNull)
	c.run(c.old, "app", "add", orders, "quotes", "--filter", withQuotes)
	for _, node := range c.Nodes {
		c.restartAs(node, program.Path)
	}
	c.run(program.Path, "app", "add", orders, "new", "--filter", withNull)
	c.run(program.Path, "put", orders, "felt", "-p", "felt=1", "-p", "Major Genre=Drama")
	c.run(program.Path, "put", orders, "both", "-p", "felt=1", "-p", "null=2")
	c.run(program.Path, "put", orders, "last", "-p", "felt=1", "-p", "null=2")
	for app, want := range map[string]struct{ filter, bodies string }{
		"null":   {withNull, "both\nlast\n"},
		"quotes": {withQuotes, "felt\nboth\n"},
		"new":    {withNull, "felt\nboth\n"},
	} {
		peeked := c.run(program.Path, "peek", orders, "--app", app, "-n", "2")
		got := c.run(program.Path, "get", orders, "--app", app, "--app-filter", want.filter, "-n", "2")
		if peeked != want.bodies || got != want.bodies {
			t.Errorf("app %s has %q, and gets %q; want %q", app, peeked, got, want.bodies)
		}
	}
}
