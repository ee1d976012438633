package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAClientLeavesAProxyThatIsCutOff(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		defer w.net.Cut("proxy", anyNode)()
		config := client.Config{Token: w.Token, Addrs: []string{proxy.Addr(), w.Nodes[0].Addr()}}
		w.Put(w.Producer(w.DialWith(config), queue), 0, 1)
		Must(w.DialWith(config).Admin().Status(w.Ctx))(t)
	})
}

func TestANewcomerWithARunningNodesAddressDoesNotEvictIt(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		ctx, cancel := context.WithTimeout(w.Ctx, 10*time.Second)
		defer cancel()
		// The last attempt is still under way at the deadline, which must not take the place of the reason.
		time.AfterFunc(9*time.Second, func() { w.net.Freeze("twin") })
		_, err := server.StartNode(ctx, server.NodeConfig{Data: dataDir, FS: memfs.New(), Config: server.Config{
			Settings: server.Settings{Listen: "twin:0", Advertise: w.Nodes[1].Addr()}, Join: w.Invite("node"), Network: w.net.Host("twin")}})
		if err == nil || !strings.Contains(err.Error(), "is running at") || failure(w.Nodes[1]) != nil {
			t.Fatalf("the newcomer ended with %v", err)
		}
		w.AwaitHealth()
	})
}

// A node must start while its peers are down, so it waits for them only a moment.
func TestARemovedNodeIsRefusedAtItsStartOrAsSoonAsAPeerAnswers(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		removed := w.AddNode()
		w.Check(w.Admin.DrainNode(w.Ctx, removed.Name()))
		w.Await("the node is removed", func() bool { return w.Admin.RemoveNode(w.Ctx, removed.Name()) == nil })
		w.expectRefusal(<-removed.Failed(), "no longer a member")
		removed.Close()

		removed.Config.FS = w.disk(removed).Process()
		_, err := server.StartNode(w.Ctx, removed.Config)
		w.expectRefusal(err, "no longer a member")

		thaw := w.net.Freeze(host(removed))
		removed.Config.FS = w.disk(removed).Process()
		unaware, err := server.StartNode(w.Ctx, removed.Config)
		thaw()
		if err == nil {
			defer unaware.Close()
			err = <-unaware.Failed()
		}
		w.expectRefusal(err, "no longer a member")
	})
}

func TestASurvivorThatWasBehindRefusesMembersAndForgetsQueuesThatItNeverKnew(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		survivor, proxy := w.Nodes[2], w.AddProxy("proxy")
		w.kill(survivor)
		unknown := w.AddNode()
		at := w.behind(proxy, "client")
		for i := range 3 {
			p := w.Producer(at, fmt.Sprint("late-", i))
			w.Put(p, 0, 5)
			w.Check(p.Close())
		}
		w.kill(w.nodesBut(survivor)...)
		Must(offline.Recover(w.disk(survivor).Process(), dataDir))(t)
		w.start(survivor)

		w.Put(w.Producer(at, "late-2"), 5, 6)
		w.Same("the queue that is new again", w.Drain(w.Consumer(at, "late-2", client.ConsumerOptions{}), 1), []int{5})
		unknown.Config.FS = w.disk(unknown).Process()
		former, err := server.StartNode(w.Ctx, unknown.Config)
		if err == nil {
			err = <-former.Failed()
			former.Close()
		}
		nodes := Must(w.Admin.Status(w.Ctx))(t).Nodes
		if !strings.Contains(err.Error(), "no longer a member") || slices.ContainsFunc(nodes, func(n client.NodeStatus) bool { return n.Name != survivor.Name() }) {
			t.Fatalf("the former member ended with %v, and the nodes are %+v", err, nodes)
		}
	})
}

func TestALoneNodeStaysOnTheNetworkOnlyIfItsStartSaysSoOrRepeatsTheLast(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		n := w.Nodes[0]
		addr := n.Addr()
		w.kill(n)
		n.Config.Listen, n.Config.FS = "", w.disk(n).Process()
		w.expectFinal(errorOf(server.StartNode(w.Ctx, n.Config)), "give --listen "+addr)
		n.Config.Repeat = true
		w.start(n)

		// A member of a larger cluster must stay where the others look for it.
		w.AddNode()
		w.kill(n)
		n.Config.Listen, n.Config.Repeat = "", false
		w.start(n)
		if n.Addr() != addr {
			t.Errorf("the node has moved from %s to %s", addr, n.Addr())
		}
	})
}
