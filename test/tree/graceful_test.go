package tree

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// keepBroadcasting always has a broadcast on its way, until ctx ends. It fails the test for one that has no receipt.
func keepBroadcasting(ctx context.Context, c *Cluster, p *client.Producer, receipts *atomic.Int64) {
	for n := 0; ctx.Err() == nil; n++ {
		if _, err := p.Put(c.Ctx, Numbered(n)); err != nil {
			c.T.Errorf("broadcast %d: %v", n, err)
			return
		}
		receipts.Add(1)
	}
}

func TestARollingRestartLeavesNoBroadcastUnknown(t *testing.T) {
	t.Parallel()
	const queue = "broadcast/news"
	c := Start(t, 3)
	upper := c.AddProxy("upper")
	lower := c.AddProxy("lower", upper.Addr())
	addrs := []string{c.Nodes[0].Addr(), c.Nodes[1].Addr(), c.Nodes[2].Addr(), lower.Addr()}
	receipts := make([]atomic.Int64, len(addrs))
	ctx, stop := context.WithCancel(c.Ctx)
	var producers sync.WaitGroup
	defer producers.Wait()
	defer stop()
	for i, addr := range addrs {
		p := c.Producer(c.Dial(addr), queue)
		producers.Go(func() { keepBroadcasting(ctx, c, p, &receipts[i]) })
	}
	awaitReceipts := func() {
		for i := range receipts {
			before := receipts[i].Load()
			c.Await("each producer goes on", func() bool { return receipts[i].Load() > before+1 || t.Failed() })
		}
	}

	first, others := c.Primary(queue)
	for _, node := range []*Node{first, others[0]} {
		awaitReceipts()
		node.Shutdown()
		node.Start()
		c.Await("the primary is back where it was", func() bool {
			now, _ := c.Primary(queue)
			return now == first
		})
		c.AwaitHealth()
	}
	awaitReceipts()
	upper.Shutdown()
	upper.Start()
	awaitReceipts()
}

// broadcastAt keeps broadcasting to several queues through a server, until it is stopped.
func broadcastAt(c *Cluster, addr string) (stop func()) {
	at := c.Dial(addr)
	ctx, cancel := context.WithCancel(c.Ctx)
	var producers sync.WaitGroup
	for i := range 4 {
		p := c.Producer(at, fmt.Sprint("broadcast/news-", i))
		producers.Go(func() { keepBroadcasting(ctx, c, p, new(atomic.Int64)) })
	}
	return func() {
		cancel()
		producers.Wait()
	}
}

func TestMovingCopiesLeavesNoBroadcastUnknown(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	defer broadcastAt(c, c.AddProxy("proxy").Addr())()
	defer broadcastAt(c, c.Nodes[0].Addr())()
	defer broadcastAt(c, c.AddNode().Addr())()
	c.AwaitHealth()
	drain(c, c.Nodes[0].Name())
	c.AwaitHealth()
}

// While a primary is away, a node without a copy relays through a replica. It must keep that path when it is given a copy.
func TestReplacingAStoppedNodeLeavesNoBroadcastUnknown(t *testing.T) {
	t.Parallel()
	c := Start(t, 4)
	stopped := c.Nodes[3]
	name := stopped.Name()
	stopped.Shutdown()
	for _, node := range c.Nodes[:3] {
		defer broadcastAt(c, node.Addr())()
	}
	drain(c, name)
}
