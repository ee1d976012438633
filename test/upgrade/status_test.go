//go:build unix

package upgrade

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
)

func TestAMixedClusterListsItsProxiesAndSortsQueuesRightlyOrNotAtAll(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	for n := range 12 {
		c.run(c.old, "put", fmt.Sprint("q", n), "x")
	}
	c.run(c.old, "put", "q7", "y")
	c.restartAs(c.Nodes[0], program.Path)
	dial := func(node *launch.Process) client.Admin {
		dialled, err := client.Dial(c.ctx, client.Config{Token: c.AdminToken, Addrs: []string{node.Addr}})
		c.must(err)
		t.Cleanup(func() { dialled.Close() })
		return dialled.Admin()
	}
	upgraded, old := dial(c.Nodes[0]), dial(c.Nodes[1])
	for _, admin := range []client.Admin{upgraded, old} {
		if _, err := admin.SearchQueues(c.ctx, client.QueueSearch{Sort: client.SortByBacklog}); !errors.Is(err, client.ErrRefused) {
			t.Errorf("a sorted search gave %v", err)
		}
		page, err := admin.SearchQueues(c.ctx, client.QueueSearch{Text: "q7"})
		if err != nil || len(page.Queues) != 1 || page.Queues[0].Unsettled != 2 {
			t.Errorf("a plain search gave %+v and %v", page, err)
		}
	}
	if output, err := c.command(program.Path, c.AdminToken, "queue", "ls", "--sort", "age").CombinedOutput(); err == nil || !strings.Contains(string(output), "older") {
		t.Errorf("queue ls --sort ended with %v:\n%s", err, output)
	}

	// The new proxy prefers an old node, which refuses its reports. It has an old proxy below it, and that has a new one.
	addProxy := func(name, binary string, upstreams ...string) *launch.Process {
		proxy, err := c.AddProxy(c.ctx, launch.ProxyConfig{Name: name, Upstreams: upstreams})
		c.must(err)
		c.must(proxy.Terminate())
		proxy.Replace(binary)
		c.must(proxy.Restart(c.ctx))
		return proxy
	}
	inner := addProxy("inner", program.Path, c.Nodes[1].Addr, c.Nodes[0].Addr)
	addProxy("outer", program.Path, addProxy("middle", c.old, inner.Addr).Addr)
	c.await("status lists the two new proxies", func() bool {
		status, err := upgraded.Status(c.ctx)
		c.must(err)
		listed := ""
		for _, proxy := range status.Proxies {
			listed += fmt.Sprintln(proxy.Name, proxy.Up, proxy.Version != "", proxy.Parents)
		}
		return listed == "inner true true [node-1 node-2]\nouter true true [middle]\n"
	})

	c.restartAs(c.Nodes[1], program.Path)
	c.restartAs(c.Nodes[2], program.Path)
	page, err := upgraded.SearchQueues(c.ctx, client.QueueSearch{Sort: client.SortByBacklog, Limit: 1})
	if err != nil || page.Queues[0].Name != "priority/q7" {
		t.Errorf("after the upgrade, a sorted search gave %+v and %v", page, err)
	}
}
