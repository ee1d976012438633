// Package testcluster starts nodes and proxies inside a test, on real sockets and files unless it brings its own.
package testcluster

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server"
)

// Patience is how long a test waits for what should come at once. It only bounds a failure.
const Patience = 60 * time.Second

// realPatience is for real sockets and real time, where the race detector on a busy machine is many times slower.
const realPatience = 4 * time.Minute

// Cluster ends with its test.
type Cluster struct {
	T testing.TB
	// Ctx ends when the test has run out of patience.
	Ctx   context.Context
	Nodes []*Node
	// Token is an invited admin's token, and not a node's own, which would be revoked with that node.
	Token string
	Admin client.Admin

	site Site
	tune []func(*server.NodeConfig)
}

// Node is a node that can be stopped and started again.
type Node struct {
	*server.Node
	Config  server.NodeConfig
	cluster *Cluster
}

// Proxy is a proxy that can be stopped and started again.
type Proxy struct {
	*server.Proxy
	Config  server.ProxyConfig
	cluster *Cluster
}

// Start starts a healthy cluster. Each tune may change the configuration of every node.
func Start(t testing.TB, nodes int, tune ...func(*server.NodeConfig)) *Cluster {
	t.Helper()
	return Site{}.Start(t, nodes, tune...)
}

// Start starts a healthy cluster at the site.
func (s Site) Start(t testing.TB, nodes int, tune ...func(*server.NodeConfig)) *Cluster {
	t.Helper()
	c := s.Empty(t)
	c.tune = tune
	c.Token = c.AddNode().AdminToken()
	founder := c.Dial()
	c.Admin = founder.Admin()
	c.Token = c.Invite("admin")
	founder.Close()
	c.Admin = c.Dial().Admin()
	for range nodes - 1 {
		c.AddNode()
	}
	c.AwaitHealth()
	return c
}

// Empty is a cluster whose nodes the test starts by itself.
func (s Site) Empty(t testing.TB) *Cluster {
	c := &Cluster{T: t, site: s}
	c.RenewPatience()
	return c
}

// In is the same cluster for a subtest, which then owns the clients that it dials.
func (c *Cluster) In(t testing.TB) *Cluster {
	within := *c
	within.T = t
	return &within
}

// AddNode founds the cluster or joins it.
func (c *Cluster) AddNode() *Node {
	c.T.Helper()
	host := "node-" + string(rune('1'+len(c.Nodes)))
	n := &Node{cluster: c, Config: server.NodeConfig{Data: c.T.TempDir(), Config: c.configOn(host)}}
	if len(c.Nodes) > 0 {
		n.Config.Join = c.Invite("node")
	}
	for _, tune := range c.tune {
		tune(&n.Config)
	}
	n.Start()
	c.Nodes = append(c.Nodes, n)
	c.T.Cleanup(func() { c.closeServer(n.Server) })
	return n
}

// closeServer fails the test if the server has lost count of memory that it held for others.
func (c *Cluster) closeServer(s *server.Server) {
	s.Close()
	for use := range budget.Uses {
		// A window is given back a moment after its connection has ended.
		if left := s.Budget().Used(use); left != 0 && use != budget.Windows {
			c.T.Errorf("%s has closed, and %d bytes are still charged for %v", s.Name(), left, use)
		}
	}
}

// Start starts a node that is stopped.
func (n *Node) Start() {
	n.cluster.T.Helper()
	n.Node = Must(server.StartNode(n.cluster.Ctx, n.Config))(n.cluster.T)
	n.Config.Listen = n.Addr()
}

// AddProxy starts a proxy under the nodes, or under the given addresses.
func (c *Cluster) AddProxy(name string, upstream ...string) *Proxy {
	c.T.Helper()
	p := &Proxy{cluster: c, Config: server.ProxyConfig{Upstream: upstream, Config: c.configOn(name)}}
	p.Config.Name = name
	p.Config.Join = c.Invite("proxy")
	p.Start()
	c.T.Cleanup(func() { c.closeServer(p.Server) })
	return p
}

// Start starts a proxy that is stopped.
func (p *Proxy) Start() {
	p.cluster.T.Helper()
	p.Proxy = Must(server.StartProxy(p.cluster.Ctx, p.Config))(p.cluster.T)
	p.Config.Listen = p.Addr()
}

// Invite makes a token.
func (c *Cluster) Invite(role string) string {
	c.T.Helper()
	return Must(c.Admin.Invite(c.Ctx, client.Invitation{Role: role}))(c.T)
}

// Dial makes an admin's client of the given addresses, or of all nodes.
func (c *Cluster) Dial(addrs ...string) *client.Client {
	c.T.Helper()
	return c.DialWith(client.Config{Token: c.Token, Addrs: addrs})
}

// DialWith makes a client that is closed when the test ends.
func (c *Cluster) DialWith(config client.Config) *client.Client {
	c.T.Helper()
	dialled := Must(client.Dial(c.From(config.Name), config))(c.T)
	c.T.Cleanup(func() { dialled.Close() })
	return dialled
}

// AwaitHealth waits until every copy and primary is in its place.
func (c *Cluster) AwaitHealth() {
	c.T.Helper()
	c.Await("the cluster is healthy", func() bool { return Must(c.Admin.Status(c.Ctx))(c.T).Healthy })
}

// Await waits until a condition holds.
func (c *Cluster) Await(what string, holds func() bool) {
	c.T.Helper()
	for since := time.Now(); !holds(); {
		select {
		case <-time.After(min(5*time.Millisecond+time.Since(since)/8, 50*time.Millisecond)):
		case <-c.Ctx.Done():
			c.T.Fatalf("it never came true that %s", what)
		}
	}
}

// Info describes a queue.
func (c *Cluster) Info(queue string) client.QueueInfo {
	c.T.Helper()
	return Must(c.Admin.Queue(c.Ctx, queue))(c.T)
}

// Primary is the node that has a queue's primary, and Others the rest.
func (c *Cluster) Primary(queue string) (primary *Node, others []*Node) {
	c.T.Helper()
	name := c.Info(queue).Primary
	at := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name() == name })
	return c.Nodes[at], slices.Delete(slices.Clone(c.Nodes), at, at+1)
}

// Must turns a call's error into the failure of a test.
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
