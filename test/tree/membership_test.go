package tree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/server/offline"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// keepPutting puts numbered messages in some queues until it is stopped, and then says how many each has.
func keepPutting(c *Cluster, from *client.Client, queues []string) (stop func() int) {
	var producers []*client.Producer
	for _, queue := range queues {
		producers = append(producers, c.Producer(from, queue))
	}
	stopping, total := make(chan struct{}), make(chan int, 1)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-stopping:
				total <- n
				return
			case <-time.After(20 * time.Millisecond):
			}
			for _, p := range producers {
				if receipt, err := p.Put(c.Ctx, Numbered(n)); err != nil || receipt.Offset != uint64(n) {
					c.T.Errorf("put %d: %+v, %v", n, receipt, err)
					total <- n
					return
				}
			}
		}
	}()
	stop = sync.OnceValue(func() int {
		close(stopping)
		return <-total
	})
	c.T.Cleanup(func() { stop() })
	return stop
}

func someQueues(count int) (queues []string) {
	for i := range count {
		queues = append(queues, fmt.Sprint("priority/queue-", i))
	}
	return queues
}

func drain(c *Cluster, name string) {
	c.Check(c.Admin.DrainNode(c.Ctx, name))
	c.Await(name+" is drained", func() bool {
		nodes := Must(c.Admin.Status(c.Ctx))(c.T).Nodes
		return nodes[slices.IndexFunc(nodes, func(n client.NodeStatus) bool { return n.Name == name })].Copies == 0
	})
}

func TestSlowlyNodesAreReplacedUnderLoad(t *testing.T) {
	OnlyIfSlow(t)
	t.Parallel()
	c := Start(t, 3)
	queues := someQueues(6)
	stop := keepPutting(c, c.Dial(c.AddProxy("proxy").Addr()), queues)
	first, second := c.Nodes[0], c.Nodes[1]
	if err := c.Admin.DrainNode(c.Ctx, first.Name()); !errors.Is(err, client.ErrConflict) {
		t.Fatalf("draining one of three nodes gave %v", err)
	}

	c.AddNode()
	if err := c.Admin.RemoveNode(c.Ctx, first.Name()); !errors.Is(err, client.ErrConflict) {
		t.Fatalf("removing a node that has copies gave %v", err)
	}
	drain(c, first.Name())
	c.Check(c.Admin.RemoveNode(c.Ctx, first.Name()))
	if err := <-first.Failed(); !strings.Contains(err.Error(), "no longer a member") {
		t.Fatalf("the removed node stopped with %v", err)
	}
	first.Close()

	second.Close()
	c.AddNode()
	drain(c, second.Name())
	c.Check(c.Admin.RemoveNode(c.Ctx, second.Name()))
	c.AwaitHealth()

	// Only nodes that caught up are left.
	c.Nodes[2].Close()
	total, at := stop(), c.Dial(c.Nodes[4].Addr())
	for _, queue := range queues {
		c.Same(queue, c.Drain(c.Consumer(at, queue, client.ConsumerOptions{}), total), Numbers(0, total))
	}
}

func TestFiveCopiesOutliveTwoNodes(t *testing.T) {
	t.Parallel()
	c := Start(t, 1, func(config *server.NodeConfig) { config.Copies = 5 })
	queues := someQueues(4)
	stop := keepPutting(c, c.Dial(), queues)
	for range 4 {
		c.AddNode()
	}
	c.AwaitHealth()
	total := stop()
	c.Nodes[0].Close()
	c.Nodes[1].Close()
	at := c.Dial(c.Nodes[4].Addr())
	for _, queue := range queues {
		c.Put(c.Producer(at, queue), total, total+1)
		c.Same(queue, c.Drain(c.Consumer(at, queue, client.ConsumerOptions{}), total+1), Numbers(0, total+1))
	}
}

func TestConfirmAllWaitsForACopyThatIsDown(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "strict", Mode: client.Priority, Confirm: client.ConfirmAll}))(t)
	c.Put(c.Producer(c.Dial(), "strict/q"), 0, 1)
	primary, others := c.Primary("strict/q")
	at := c.Dial(primary.Addr())
	p, s := c.Producer(at, "strict/q"), c.Consumer(at, "strict/q", client.ConsumerOptions{})
	c.Drain(s, 1)

	withheld := func(n int) client.Pending {
		pending := Must(p.PutAsync(c.Ctx, Numbered(n)))(t)
		// A receipt from a majority would have come before this ack was committed.
		c.Check(c.Take(s, 1)[0].AckWait(c.Ctx))
		select {
		case <-pending.Done():
			t.Fatalf("put %d was answered with a copy down", n)
		default:
		}
		return pending
	}
	others[0].Close()
	pending := withheld(1)
	others[0].Start()
	Must(pending.Wait(c.Ctx))(t)

	c.AwaitHealth()
	others[0].Close()
	pending = withheld(2)
	Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "strict", Confirm: client.ConfirmQuorum}))(t)
	Must(pending.Wait(c.Ctx))(t)
}

func TestASurvivorRecoversAlone(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "strict", Mode: client.Priority, Confirm: client.ConfirmAll}))(t)
	survivor := c.Nodes[2]
	behindProxy := c.DialWith(client.Config{Token: c.Invite("client"), Addrs: []string{c.AddProxy("proxy").Addr()}, Timeout: time.Minute})
	p, s := c.Producer(behindProxy, "strict/q"), c.Consumer(behindProxy, "strict/q", client.ConsumerOptions{})
	c.Put(p, 0, 100)
	held := c.Take(s, 1)[0]
	for _, n := range c.Nodes {
		n.Close()
	}

	recovery := Must(offline.Recover(nil, survivor.Config.Data))(t)
	if !slices.Equal(recovery.MayHaveLost, []string{"strict/q"}) || len(recovery.Removed) != 2 || len(recovery.Emptied) != 0 {
		t.Fatalf("got %+v", recovery)
	}
	survivor.Start()
	c.Put(p, 100, 110)
	if err := held.AckWait(c.Ctx); !errors.Is(err, client.ErrNotHeld) {
		t.Fatalf("an ack from before the recovery, when its offset may have been another message's, gave %v", err)
	}
	c.Same("what the survivor had", c.Drain(s, 110), Numbers(0, 110))
	c.Check(s.Close())

	former, err := server.StartNode(c.Ctx, c.Nodes[0].Config)
	if err == nil {
		err = <-former.Failed()
		former.Close()
	}
	if !strings.Contains(err.Error(), "no longer a member") {
		t.Fatalf("a former member stopped with %v", err)
	}
	c.AddNode()
	c.AddNode()
	c.AwaitHealth()
}

func TestPeersFoundAClusterOnlyWhenAllHaveMetAndAWipedOneRejoins(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	peers := []string{ports.For(t), ports.For(t), ports.For(t)}
	tokens := Must(membership.Init(peers))(t)
	data, nodes := []string{t.TempDir(), t.TempDir(), t.TempDir()}, make([]*server.Node, 3)
	start := func(ctx context.Context, i int) (err error) {
		nodes[i], err = server.StartNode(ctx, server.NodeConfig{Data: data[i], Config: server.Config{Settings: server.Settings{Listen: peers[i]}, Join: tokens[auth.RoleNode]}})
		if err == nil {
			t.Cleanup(nodes[i].Close)
		}
		return err
	}
	startTogether := func(ctx context.Context, which ...int) []error {
		errs := make([]error, len(which))
		var starting sync.WaitGroup
		for at, i := range which {
			starting.Go(func() { errs[at] = start(ctx, i) })
		}
		starting.Wait()
		return errs
	}

	soon, cancelSoon := context.WithTimeout(ctx, time.Second)
	defer cancelSoon()
	if errs := startTogether(soon, 0, 1); errs[0] == nil || errs[1] == nil {
		t.Fatalf("two of three peers started: %v", errs)
	}
	c := &Cluster{T: t, Ctx: ctx, Token: tokens[auth.RoleAdmin]}
	c.Check(errors.Join(startTogether(ctx, 2, 1, 0)...))
	c.Admin = c.Dial().Admin()
	from := c.DialWith(client.Config{Token: tokens[auth.RoleClient]})
	c.Put(c.Producer(from, "jobs"), 0, 50)
	c.AwaitHealth()

	nodes[0].Close()
	c.Check(os.RemoveAll(data[0]))
	c.Check(start(ctx, 0))
	c.AwaitHealth()
	nodes[1].Close()
	c.Same("the backlog", c.Drain(c.Consumer(c.Dial(peers[0]), "jobs", client.ConsumerOptions{}), 50), Numbers(0, 50))

	listed := Must(c.Admin.Tokens(ctx))(t)
	for role, token := range tokens {
		id := Must(auth.ParseToken(auth.WithoutAuthority(token)))(t).ID
		if !slices.ContainsFunc(listed, func(info client.TokenInfo) bool { return info.ID == id && info.Role == string(role) }) {
			t.Errorf("the %s token of init is not among %+v", role, listed)
		}
	}
}
