package faults

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// messageBytes needs one large packet. QUIC's congestion window then still has room for heartbeats,
// while more large packets would fill it, and so silence the link.
const messageBytes = 2000

// Each of these starts a cluster, and returns a client whose messages must cross the path.

func narrowAtClient(t *testing.T, path *narrowPath) (*Cluster, *client.Client) {
	c := Start(t, 1)
	at := Must(client.Dial(link.WithDialFunc(c.Ctx, path.Dial), client.Config{Token: c.Token, Timeout: link.MinTimeout}))(t)
	t.Cleanup(func() { at.Close() })
	return c, at
}

func narrowAtProxy(t *testing.T, path *narrowPath) (*Cluster, *client.Client) {
	c := Start(t, 1)
	config := server.Config{Settings: server.Settings{Listen: "127.0.0.1:0"}, Join: c.Invite("proxy"), Network: path}
	proxy := Must(server.StartProxy(c.Ctx, server.ProxyConfig{Config: config}))(t)
	t.Cleanup(proxy.Close)
	return c, c.Dial(proxy.Addr())
}

// A node that has a copy takes deliveries from its own log, so only one without gets large frames both ways.
func narrowBetweenNodes(t *testing.T, path *narrowPath) (*Cluster, *client.Client) {
	c := Start(t, 4, func(config *server.NodeConfig) { config.Network = path })
	c.Producer(c.Dial(), queue)
	id, partitions := c.Info(queue).Partition, Must(c.Admin.Status(c.Ctx))(t).Partitions
	copies := partitions[slices.IndexFunc(partitions, func(p client.PartitionStatus) bool { return p.ID == id })].Copies
	without := slices.IndexFunc(c.Nodes, func(n *Node) bool {
		return !slices.ContainsFunc(copies, func(held client.CopyStatus) bool { return held.Node == n.Name() })
	})
	return c, c.Dial(c.Nodes[without].Addr())
}

func expectTrafficAfterTheMTUFalls(t *testing.T, start func(*testing.T, *narrowPath) (*Cluster, *client.Client), kind, way string) {
	t.Run(kind+" "+way, func(t *testing.T) {
		t.Parallel()
		path := newNarrowPath(t, kind)
		c, at := start(t, path)
		narrow := map[string]*direction{"up": &path.up, "down": &path.down}[way]
		producer, consumer := c.Producer(at, queue), c.Consumer(at, queue, client.ConsumerOptions{})
		sent := 0
		roundTrip := func() {
			Must(producer.Put(c.Ctx, Padded(sent, messageBytes)))(t)
			// An ack that was on its way when the link ended may come too late, and its message again.
			for c.Drain(consumer, 1)[0] != sent {
			}
			sent++
		}
		// QUIC's own probes for a larger size are fewer than this.
		for before := narrow.passed.Load(); narrow.passed.Load() < before+100; {
			roundTrip()
		}

		narrow.narrowed.Store(true)
		for range 10 {
			roundTrip()
		}
		c.AwaitDrained(queue)
		if narrow.lost.Load() == 0 {
			t.Fatal("the path lost nothing, so the test shows nothing")
		}
	})
}

func TestAClientGoesOnAfterTheMTUFalls(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{transport.KindQUIC, transport.KindTLS} {
		expectTrafficAfterTheMTUFalls(t, narrowAtClient, kind, "up")
		expectTrafficAfterTheMTUFalls(t, narrowAtClient, kind, "down")
	}
}

func TestSlowlyProxiesAndNodesGoOnAfterTheMTUFalls(t *testing.T) {
	slow(t)
	t.Parallel()
	for name, start := range map[string]func(*testing.T, *narrowPath) (*Cluster, *client.Client){"proxy": narrowAtProxy, "nodes": narrowBetweenNodes} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, kind := range []string{transport.KindQUIC, transport.KindTLS} {
				expectTrafficAfterTheMTUFalls(t, start, kind, "up")
				expectTrafficAfterTheMTUFalls(t, start, kind, "down")
			}
		})
	}
}
