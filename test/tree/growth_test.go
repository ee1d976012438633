package tree

import (
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAClusterGrowsFromOneNodeAndKeepsItsBacklog(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	from := c.Dial()
	const queues = 8
	for i := range queues {
		c.Put(c.Producer(from, fmt.Sprint("queue-", i)), 0, 300)
	}
	for _, want := range []struct{ partitions, copies, voting int }{{4, 2, 1}, {6, 3, 3}, {8, 3, 3}, {10, 3, 3}} {
		c.AddNode()
		c.AwaitHealth()
		status := Must(c.Admin.Status(c.Ctx))(t)
		if len(status.Partitions) != want.partitions {
			t.Fatalf("%d nodes have %d partitions", len(c.Nodes), len(status.Partitions))
		}
		for _, p := range status.Partitions {
			voting := 0
			for _, held := range p.Copies {
				if held.Voting {
					voting++
				}
			}
			if len(p.Copies) != want.copies || voting != want.voting {
				t.Fatalf("with %d nodes: %+v", len(c.Nodes), p)
			}
		}
		for _, node := range status.Nodes {
			if len(c.Nodes) >= 3 && (node.Primaries < 1 || node.Primaries > 3 || node.Copies != 6) {
				t.Fatalf("with %d nodes: %+v", len(c.Nodes), status.Nodes)
			}
		}
	}

	// The first node has the only copies that were not made by catching up.
	c.Nodes[0].Shutdown()
	for i := range queues {
		at := c.Dial(c.Nodes[1+i%4].Addr())
		c.Same("the backlog", c.Drain(c.Consumer(at, fmt.Sprint("queue-", i), client.ConsumerOptions{}), 300), Numbers(0, 300))
	}
}

func TestADomainGivesItsQueuesTheirMode(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "orders", Mode: client.Fanout}))(t)
	c.Consumer(c.Dial(c.Nodes[2].Addr()), "orders/eu", client.ConsumerOptions{App: "audit"})
	if info := c.Info("orders/eu"); info.Mode != client.Fanout || len(info.Apps) != 1 || info.Apps[0].Consumers != 1 {
		t.Fatalf("got %+v", info)
	}
	if err := c.Admin.RemoveDomain(c.Ctx, "orders"); err == nil {
		t.Fatal("a domain with a queue was removed")
	}
	if queues := Must(c.Admin.Queues(c.Ctx))(t); len(queues) != 1 || queues[0].Name != "orders/eu" {
		t.Fatalf("got %+v", queues)
	}
}
