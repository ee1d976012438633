package streams

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAWriterWaitsUntilEachCoherentSubscriberHasAppliedOrIsNotLive(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	edge := c.AddProxy("edge", c.AddProxy("inner").Addr())
	p := c.Producer(c.Dial(edge.Addr()), news)
	var applied [3]atomic.Int64
	var subscribers []*client.Subscriber
	_, others := c.Primary(news)
	for i, addr := range []string{edge.Addr(), edge.Addr(), others[0].Addr()} {
		s := c.Listen(c.Dial(addr), news, client.ListenOptions{Coherent: true})
		subscribers = append(subscribers, s)
		go func() {
			for e, err := range s.Messages(c.Ctx) {
				if err == nil {
					applied[i].Store(int64(Number(e.Message)) + 1)
				}
			}
		}()
	}
	stalled := c.Listen(c.Dial(edge.Addr()), news, client.ListenOptions{Coherent: true})
	if !stalled.Live() {
		t.Fatal("a coherent subscriber that starts now is not live")
	}
	for n := range 200 {
		c.Put(p, n, n+1)
		c.Check(p.WaitApplied(c.Ctx))
		if stalled.Live() {
			t.Fatalf("the wait for %d has returned, and a subscriber that applies nothing is live", n)
		}
		for i, s := range subscribers {
			if s.Live() && applied[i].Load() != int64(n)+1 {
				t.Fatalf("the wait for %d has returned, and subscriber %d is live with %d applied", n, i, applied[i].Load())
			}
		}
	}
	c.Same("the stalled one", c.Hear(stalled, 200), Numbers(0, 200))
	c.Await("it is live again", stalled.Live)
}

// quickest is the shortest of some waits, each for a new message. A busy machine may lengthen any one of them, but a lease lengthens all.
func quickest(c *Cluster, waits int, before func() *client.Producer) time.Duration {
	shortest := Patience
	for range waits {
		p := before()
		c.Put(p, 0, 1)
		began := time.Now()
		c.Check(p.WaitApplied(c.Ctx))
		shortest = min(shortest, time.Since(began))
	}
	return shortest
}

func TestNeitherAClosedSubscriberNorOneThatHasStalledBeforeDelaysAWriter(t *testing.T) {
	t.Parallel()
	const lessThanALease = time.Second
	c := Start(t, 1)
	edge := c.AddProxy("edge", c.AddProxy("inner").Addr())
	p := c.Producer(c.Dial(), news)
	coherent := client.ListenOptions{Coherent: true}
	for name, closeOne := range map[string]func(){
		"a subscriber at a node":      func() { c.Listen(c.Dial(), news, coherent).Close() },
		"a subscriber behind proxies": func() { c.Listen(c.Dial(edge.Addr()), news, coherent).Close() },
		"a client behind proxies": func() {
			at := c.Dial(edge.Addr())
			c.Listen(at, news, coherent)
			at.Close()
		},
	} {
		if waited := quickest(c, 3, func() *client.Producer { closeOne(); return p }); waited > lessThanALease {
			t.Errorf("after the Close of %s, a writer waited for %v", name, waited)
		}
	}

	stalled := c.Listen(c.Dial(edge.Addr()), news, coherent)
	c.Put(p, 0, 1)
	c.Check(p.WaitApplied(c.Ctx))
	// It has time to ask for another lease before each wait.
	waited := quickest(c, 3, func() *client.Producer { time.Sleep(500 * time.Millisecond); return p })
	if waited > lessThanALease || stalled.Live() {
		t.Errorf("a subscriber that has stalled delays a writer again, for %v, or is live", waited)
	}
}

func TestCachesOfOneClientShareASubscriberAndEndOneByOne(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	at := c.Dial()
	var version atomic.Int64
	load := func(context.Context, string) (int64, error) { return version.Load(), nil }
	first := Must(client.NewCache(c.Ctx, at, news, load, client.CacheOptions{}))(t)
	c.Await("the first cache is live", first.Live)
	second := Must(client.NewCache(c.Ctx, at, news, load, client.CacheOptions{}))(t)
	writer := Must(client.NewCache(c.Ctx, c.Dial(), news, load, client.CacheOptions{}))(t)
	if subscribers := c.Info(news).Consumers; subscribers != 2 {
		t.Errorf("three caches of two clients are %d subscribers", subscribers)
	}
	change := func() {
		t.Helper()
		version.Add(1)
		c.Check(writer.Invalidate(c.Ctx, "k"))
		for _, cache := range []*client.Cache[int64]{first, second} {
			if got := Must(cache.Get(c.Ctx, "k"))(t); got != version.Load() {
				t.Errorf("a cache serves version %d of %d", got, version.Load())
			}
		}
	}
	change()
	change()
	c.Check(first.Close())
	change()
	change()
	if first.Live() || !errors.Is(first.Err(), client.ErrClosed) || second.Err() != nil {
		t.Errorf("after the first cache's Close, it is live: %v, and the errors are %v and %v", first.Live(), first.Err(), second.Err())
	}
	c.Check(second.Close())
	c.Await("the subscriber goes with the last cache", func() bool { return c.Info(news).Consumers == 1 })
}

func TestARemovalWaitsForTheLeaseOfASubscriberThatIsCutOff(t *testing.T) {
	t.Parallel()
	network := memnet.New()
	c := Site{Network: func(host string) server.Network { return network.Host(host) }}.Start(t, 1)
	s := c.Listen(c.DialWith(client.Config{Token: c.Token, Name: "far"}), news, client.ListenOptions{Coherent: true})
	c.Await("the subscriber is live", s.Live)
	heal := network.Block("node-1", "far")
	defer heal()
	c.Check(c.Admin.RemoveQueue(c.Ctx, news))
	if s.Live() {
		t.Error("the queue's name is free for other writers, and its subscriber is still live")
	}
}
