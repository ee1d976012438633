//go:build unix

package upgrade

import (
	"strings"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/program"
)

const news, prices = "news/today", "state/prices"

func (c *cluster) wantVersionRefusal(what string, err error) {
	c.t.Helper()
	if leaf.CodeOf(err) != model.CodeVersion {
		c.t.Errorf("%s gave %v, want a refusal with the code version", what, err)
	}
}

// wantNewModesRefused is for a cluster that still has an old node.
func (c *cluster) wantNewModesRefused(upgraded *launch.Process) {
	at, err := c.Dial(c.ctx, upgraded.Addr)
	c.must(err)
	defer at.Close()
	for _, mode := range []client.Mode{client.Stream, client.State} {
		_, err = at.Admin().ApplyDomain(c.ctx, client.DomainSettings{Name: "news", Mode: mode})
		c.wantVersionRefusal("a domain of the mode "+string(mode)+" beside an old node", err)
	}
}

// wantNewModes uses the domain state, which has come with the level, and a new domain of streams.
// The cluster's own domain named stream must be what it was.
func (c *cluster) wantNewModes(node *launch.Process) {
	c.t.Helper()
	c.awaitOldNodes(node)
	run := func(command string) string {
		return c.run(program.Path, append(strings.Fields(command), "--server", node.Addr)...)
	}
	run("domain apply news --mode stream")
	for _, command := range []string{"put " + news + " first", "put " + prices + " 3.00 --key tea", "put " + prices + " 3.50 --key tea"} {
		run(command)
	}
	for command, want := range map[string]string{
		"get " + news + " --from oldest -n 1": "first\n",
		"get " + prices + " --snapshot":       "3.50\n",
		"domain apply stream --json":          `"mode":"priority"`,
	} {
		if got := run(command); !strings.Contains(got, want) || strings.Contains(got, "3.00") {
			c.t.Errorf("%s printed %q, want %q", command, got, want)
		}
	}
}

// wantStreamsRefusedToTheFirstRelease tries its client at an upgraded node, and this version's client behind its proxy.
func (c *cluster) wantStreamsRefusedToTheFirstRelease() {
	behindOld, err := c.Dial(c.ctx, c.proxy.Addr)
	c.must(err)
	defer behindOld.Close()
	for _, queue := range []string{news, prices} {
		for _, args := range [][]string{{"get", queue}, {"put", queue, "body", "--key", "k"}} {
			c.wantRefusal(append(args, "--token", c.clientToken, "--server", c.Nodes[0].Addr), "too old", "upgrade it")
		}
		_, err = behindOld.Listen(c.ctx, queue, client.ListenOptions{})
		c.wantVersionRefusal("a subscriber of "+queue+" behind the old proxy", err)
		_, err = behindOld.Producer(c.ctx, queue, client.ProducerOptions{})
		c.wantVersionRefusal("a producer of "+queue+" behind the old proxy", err)
	}
}
