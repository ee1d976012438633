package tree

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestFanOut(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	first := c.AddProxy("first")
	second, aside := c.AddProxy("second", first.Addr()), c.AddProxy("aside")
	from := c.Dial()
	linkTo := func(c *Cluster, queue, name string) client.Link {
		hop, ok := hopNamed(Must(c.Admin.Tree(c.Ctx, queue))(c.T), name)
		if !ok {
			c.T.Fatalf("the tree of %s has no %s", queue, name)
		}
		return *hop.Link
	}

	t.Run("a body crosses each link once, however the apps drift apart", func(t *testing.T) {
		c := c.In(t)
		const queue, apps, total = "fanout/once", 20, 500
		at := c.DialWith(client.Config{Token: c.Token, Addrs: []string{second.Addr()}, Name: "apps"})
		var consumers []*client.Consumer
		for i := range apps {
			consumers = append(consumers, c.Consumer(at, queue, client.ConsumerOptions{App: fmt.Sprint("app-", i), Window: 10 + 7*i}))
		}
		c.Consumer(c.Dial(aside.Addr()), queue, client.ConsumerOptions{App: "picky", Filter: "n < 0"})
		c.Put(c.Producer(from, queue), 0, total)
		for _, s := range consumers {
			c.Same("an app", c.Drain(s, total), Numbers(0, total))
		}
		for _, name := range []string{"first", "second", "apps"} {
			if link := linkTo(c, queue, name); link.Bodies != total || link.Deliveries != apps*total {
				t.Errorf("the link to %s: %+v", name, link)
			}
		}
		if link := linkTo(c, queue, "aside"); link.Bodies != 0 {
			t.Errorf("the branch where nothing matches: %+v", link)
		}
		for _, hop := range Must(c.Admin.Tree(c.Ctx, queue))(t).Children {
			if hop.Role == "replica" && hop.Link.Bodies != 0 {
				t.Errorf("replica %s has the log, and was sent bodies too: %+v", hop.Name, hop.Link)
			}
		}
	})

	t.Run("a broadcast crosses each link once, and only where it is wanted", func(t *testing.T) {
		c := c.In(t)
		const queue = "broadcast/once"
		at := c.Dial(second.Addr())
		var everything []*client.Subscriber
		for range 30 {
			everything = append(everything, c.Listen(at, queue, client.ListenOptions{}))
		}
		few := c.Listen(c.Dial(aside.Addr()), queue, client.ListenOptions{Topic: "odd", Filter: "n < 4"})
		p := c.Producer(from, queue)
		for n, want := range []int{30, 31, 30, 31, 30} {
			if receipt := Must(p.Put(c.Ctx, Numbered(n)))(t); receipt.Subscribers != want {
				t.Errorf("message %d went to %d subscribers, want %d", n, receipt.Subscribers, want)
			}
		}
		for _, s := range everything {
			c.Same("all", c.Hear(s, 5), Numbers(0, 5))
		}
		c.Same("filtered", c.Hear(few, 2), []int{1, 3})
		if link := linkTo(c, queue, "second"); link.Bodies != 5 || link.Deliveries != 150 {
			t.Errorf("the link to the crowd: %+v", link)
		}
		if link := linkTo(c, queue, "aside"); link.Bodies != 2 {
			t.Errorf("the filtered branch: %+v", link)
		}
	})

	t.Run("an app has its messages held, and a late one starts at the oldest that is kept", func(t *testing.T) {
		c := c.In(t)
		const queue = "fanout/late"
		c.Check(c.Consumer(from, queue, client.ConsumerOptions{App: "away"}).Close())
		c.Put(c.Producer(from, queue), 0, 10)
		for _, app := range []string{"away", "late"} {
			s := c.Consumer(from, queue, client.ConsumerOptions{App: app})
			c.Same(app, c.Drain(s, 10), Numbers(0, 10))
			c.Check(s.Close())
		}
		c.AwaitDrained(queue)
	})

	t.Run("an app's filter discards, and a consumer's does not", func(t *testing.T) {
		c := c.In(t)
		const queue = "fanout/sifted"
		p := c.Producer(from, queue)
		c.Put(p, 0, 10)
		c.Check(c.Consumer(from, queue, client.ConsumerOptions{App: "app", AppFilter: "n % 5 == 0"}).Close())
		c.Check(c.Consumer(from, queue, client.ConsumerOptions{App: "consumer", Filter: "n % 5 == 0"}).Close())
		c.Put(p, 10, 20)
		c.Await("only the app's filter has discarded", func() bool {
			apps := c.Info(queue).Apps
			return apps[0].Lag == 4 && apps[1].Lag == 20
		})
		c.Same("sifted", c.Drain(c.Consumer(from, queue, client.ConsumerOptions{App: "app"}), 4), []int{0, 5, 10, 15})
		_, err := from.Consumer(c.Ctx, queue, client.ConsumerOptions{App: "app", AppFilter: "n > 1"})
		if !errors.Is(err, client.ErrConflict) {
			t.Fatalf("another app filter gave %v", err)
		}
	})

	t.Run("a subscriber that stalls wakes to a gap, and its neighbour misses nothing", func(t *testing.T) {
		c := c.In(t)
		const queue = "broadcast/slow"
		at := c.Dial(first.Addr())
		stalled := c.Listen(at, queue, client.ListenOptions{BufferBytes: 1 << 20})
		quick := c.Listen(at, queue, client.ListenOptions{})
		p := c.Producer(from, queue)
		for n := range 40 {
			Must(p.Put(c.Ctx, Padded(n, 100<<10)))(t)
			c.Same("the neighbour", c.Hear(quick, 1), []int{n})
		}
		if stalled.Live() {
			t.Error("a subscriber that has lost messages, and has not been told, is live")
		}
		if gap := c.Next(stalled).Gap; gap == nil || !gap.Live || !stalled.Live() {
			t.Fatalf("the stalled subscriber woke to %+v", gap)
		}
		resumed := c.Hear(stalled, 1)[0]
		c.Same("after the gap", c.Hear(stalled, 39-resumed), Numbers(resumed+1, 40))
	})
}
