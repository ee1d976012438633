package faults

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// moveAll stops every node, and starts each with its data on another host.
func (w *world) moveAll(hosts []string, seekAt func(own string) []string) {
	w.T.Helper()
	var disks []*memfs.FS
	for _, n := range w.Nodes {
		disks = append(disks, w.disk(n))
	}
	w.kill(w.Nodes...)
	for i, n := range w.Nodes {
		w.disks[hosts[i]] = disks[i]
		n.Config.Listen, n.Config.Network, n.Config.FS = addrOf(hosts[i]), w.net.Host(hosts[i]), disks[i].Process()
		n.Config.Join, n.Config.JoinAt = "", seekAt(n.Config.Listen)
		n.Start()
	}
}

func addrOf(host string) string { return host + ":7420" }

func addrsOf(hosts []string) (addrs []string) {
	for _, host := range hosts {
		addrs = append(addrs, addrOf(host))
	}
	return addrs
}

func TestNodesThatHaveAllMovedFindEachOther(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		hosts []string
		told  bool
	}{
		"to new addresses":         {[]string{"new-1", "new-2", "new-3"}, true},
		"to each other's":          {[]string{"node-2", "node-3", "node-1"}, false},
		"two swap, and one is new": {[]string{"node-2", "node-1", "new-3"}, true},
		"the only two swap":        {[]string{"node-2", "node-1"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, len(test.hosts), func(t *testing.T, w *world) {
				w.Put(w.Producer(w.Dial(), queue), 0, 10)
				addrs := addrsOf(test.hosts)
				w.moveAll(test.hosts, func(own string) []string {
					return slices.DeleteFunc(slices.Clone(addrs), func(addr string) bool { return addr == own || !test.told })
				})
				at := w.Dial(addrs...)
				w.Admin = at.Admin()
				w.AwaitHealth()
				w.Await("the cluster has the new addresses", func() bool {
					return slices.EqualFunc(Must(w.Admin.Status(w.Ctx))(t).Nodes, addrs, func(n client.NodeStatus, addr string) bool { return n.Addr == addr })
				})
				w.Same("the backlog", w.Drain(w.Consumer(at, queue, client.ConsumerOptions{}), 10), Numbers(0, 10))
			})
		})
	}
}

var peerHosts = []string{"peer-1", "peer-2", "peer-3"}

// unattended is a cluster whose nodes start from the tokens of init.
type unattended struct {
	*world
	tokens  map[auth.Role]string
	running map[string]*server.Node
}

func simulateInit(t *testing.T, test func(*testing.T, *unattended)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{net: memnet.New(), disks: map[string]*memfs.FS{}}
		u := &unattended{world: w, tokens: Must(membership.Init(addrsOf(peerHosts)))(t), running: map[string]*server.Node{}}
		w.Cluster = Site{Network: func(host string) server.Network { return w.net.Host(host) }}.Empty(t)
		w.Token = u.tokens[auth.RoleAdmin]
		test(t, u)
	})
}

// serve starts nodes together, on the disks that their hosts have.
func (u *unattended) serve(ctx context.Context, joinAt []string, hosts ...string) error {
	nodes, errs := make([]*server.Node, len(hosts)), make([]error, len(hosts))
	var starting sync.WaitGroup
	for i, host := range hosts {
		if u.disks[host] == nil {
			u.disks[host] = memfs.New()
		}
		config := server.NodeConfig{Data: dataDir, FS: u.disks[host].Process(), SegmentBytes: segmentBytes,
			Config: server.Config{Settings: server.Settings{Listen: addrOf(host)}, Network: u.net.Host(host), Join: u.tokens[auth.RoleNode], JoinAt: joinAt}}
		starting.Go(func() { nodes[i], errs[i] = server.StartNode(ctx, config) })
	}
	starting.Wait()
	for i, node := range nodes {
		if errs[i] == nil {
			u.running[hosts[i]] = node
			u.T.Cleanup(node.Close)
		}
	}
	return errors.Join(errs...)
}

func (u *unattended) found(joinAt ...string) {
	u.T.Helper()
	u.Check(u.serve(u.Ctx, joinAt, peerHosts...))
	u.Admin = u.Dial(addrsOf(peerHosts)...).Admin()
	u.Await("the peers are healthy", func() bool {
		status := Must(u.Admin.Status(u.Ctx))(u.T)
		return status.Healthy && len(status.Nodes) == len(peerHosts)
	})
}

func (u *unattended) empty(hosts ...string) {
	for _, host := range hosts {
		u.running[host].Close()
		delete(u.disks, host)
	}
}

func TestPeersThatAreToldEachOthersAddressesFoundOneCluster(t *testing.T) {
	t.Parallel()
	for name, joinAt := range map[string][]string{"as in the token": addrsOf(peerHosts), "spelt otherwise": {"peer-1:1", "peer-2:1", "peer-3:1"}} {
		t.Run(name, func(t *testing.T) {
			simulateInit(t, func(_ *testing.T, u *unattended) {
				u.found(joinAt...)
				u.Put(u.Producer(u.Dial(), queue), 0, 10)
				u.empty("peer-1")
				u.Check(u.serve(u.Ctx, joinAt, "peer-1"))
				u.AwaitHealth()
				u.Same("the backlog", u.Drain(u.Consumer(u.Dial(addrOf("peer-1")), queue, client.ConsumerOptions{}), 10), Numbers(0, 10))
			})
		})
	}
}

func TestPeersFoundNothingWhileOneOfThemIsToldOfANodeThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	simulateInit(t, func(t *testing.T, u *unattended) {
		ctx, cancel := context.WithTimeout(u.Ctx, everyTimeout)
		defer cancel()
		told := &unattended{world: &world{Cluster: u.Cluster, net: u.net, disks: map[string]*memfs.FS{}}, tokens: u.tokens, running: map[string]*server.Node{}}
		var waiting sync.WaitGroup
		waiting.Go(func() { _ = told.serve(ctx, []string{addrOf("elsewhere")}, "peer-3") })
		_ = u.serve(ctx, nil, "peer-1", "peer-2")
		waiting.Wait()
		if started := len(u.running) + len(told.running); started > 0 {
			t.Fatalf("%d nodes have started", started)
		}
	})
}

func TestProxiesFollowASecondFoundingAndALeftoverNodeCannotMixWithIt(t *testing.T) {
	t.Parallel()
	simulateInit(t, func(t *testing.T, u *unattended) {
		u.found()
		u.Check(u.serve(u.Ctx, nil, "leftover"))
		inner, outer := u.chain()
		// The first founding's views get further than the second's will.
		for range 50 {
			u.Check(u.Admin.RevokeToken(u.Ctx, u.Invite("client")))
		}
		u.empty(peerHosts...)
		u.found()

		u.Check(u.Admin.RevokeToken(u.Ctx, u.tokens[auth.RoleClient]))
		u.pass(5 * time.Second)
		for _, proxy := range []*Proxy{inner, outer} {
			_, err := client.Dial(u.From("visitor"), client.Config{Token: u.tokens[auth.RoleClient], Addrs: []string{proxy.Addr()}})
			if !errors.Is(err, client.ErrUnauthorized) {
				t.Fatalf("a revoked token gave %v at %s", err, proxy.Name())
			}
		}
		at := u.behind(outer, "newcomer")
		u.Put(u.Producer(at, queue), 0, 10)
		u.Same("through both proxies", u.Drain(u.Consumer(at, queue, client.ConsumerOptions{}), 10), Numbers(0, 10))

		select {
		case err := <-u.running["leftover"].Failed():
			if !strings.Contains(err.Error(), "left over") {
				t.Fatalf("the leftover node ended with %v", err)
			}
		default:
			t.Fatal("the leftover node goes on")
		}
		u.AwaitHealth()
	})
}

func TestAnOldDirectoryAtAMembersAddressMisleadsNeitherNodesNorProxies(t *testing.T) {
	t.Parallel()
	simulateInit(t, func(t *testing.T, u *unattended) {
		u.found()
		u.Put(u.Producer(u.Dial(), "priority/old"), 0, 100)
		former := u.disks["peer-1"]
		u.empty(peerHosts...)
		u.found()
		proxy := u.AddProxy("proxy")
		at := u.behind(proxy, "client")
		p := u.Producer(at, queue)
		u.Put(p, 0, 5)

		// The first node has the same ID in every founding.
		u.empty("peer-1")
		u.disks["peer-1"] = former
		err := u.serve(u.Ctx, nil, "peer-1")
		u.pass(everyTimeout)
		if err == nil && len(u.running["peer-1"].Failed()) > 0 {
			err = <-u.running["peer-1"].Failed()
		}
		if err == nil || !strings.Contains(err.Error(), "left over") {
			t.Fatalf("the old directory's node gave %v", err)
		}
		u.Put(p, 5, 10)
		u.Same("the new founding's queue", u.Drain(u.Consumer(at, queue, client.ConsumerOptions{}), 10), Numbers(0, 10))
	})
}

func TestAcksFromAFormerFoundingSettleNothingInTheQueueOfTheSameName(t *testing.T) {
	t.Parallel()
	simulateInit(t, func(t *testing.T, u *unattended) {
		u.found()
		proxy := u.AddProxy("proxy")
		old := u.Consumer(u.behind(proxy, "worker"), queue, client.ConsumerOptions{})
		p := u.Producer(u.Dial(), queue)
		u.Put(p, 0, 10)
		u.Check(p.Close())
		held := u.Take(old, 10)
		heal := u.net.Cut("worker", "proxy")
		for _, d := range held {
			d.Ack()
		}

		u.empty(peerHosts...)
		u.found()
		at := u.behind(proxy, "newcomer")
		u.Put(u.Producer(at, queue), 100, 110)
		heal()
		u.pass(everyTimeout)
		if app := u.app(queue); app.Ready != 10 {
			t.Fatalf("the new queue has %+v", app)
		}
		for _, err := range old.Messages(u.Ctx) {
			if !errors.Is(err, client.ErrNotFound) {
				t.Fatalf("the old consumer got %v", err)
			}
		}
	})
}
