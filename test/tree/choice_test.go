package tree

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// prefetched waits until some consumers together have a number of messages, and returns what each has.
func prefetched(c *Cluster, total int, consumers ...*client.Consumer) []int {
	c.T.Helper()
	counts := make([]int, len(consumers))
	c.Await("every message is with a consumer", func() bool {
		sum := 0
		for i, s := range consumers {
			counts[i] = s.Prefetched()
			sum += counts[i]
		}
		return sum >= total
	})
	return counts
}

func TestChoiceOfConsumer(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	left, right := c.AddProxy("left").Addr(), c.AddProxy("right").Addr()
	from := c.Dial()

	t.Run("the highest priority gets everything, and the standby what it leaves", func(t *testing.T) {
		c := c.In(t)
		standby := c.Consumer(c.Dial(right), "standby", client.ConsumerOptions{Priority: 1})
		active := c.Consumer(c.Dial(left), "standby", client.ConsumerOptions{Priority: 10, Window: 20})
		c.Put(c.Producer(from, "standby"), 0, 100)
		c.Same("active", c.Drain(active, 30), Numbers(0, 30))
		c.Same("while the active one is full", prefetched(c, 20, active, standby), []int{20, 0})
		c.Check(active.Close())
		for i, d := range c.Take(standby, 70) {
			if Number(d.Message) != 30+i || d.Attempt != 1 {
				t.Fatalf("delivery %d is message %d at attempt %d", i, Number(d.Message), d.Attempt)
			}
		}
	})

	t.Run("equals share by consumer and not by branch", func(t *testing.T) {
		c := c.In(t)
		var consumers []*client.Consumer
		for _, addr := range []string{left, right, right, right} {
			consumers = append(consumers, c.Consumer(c.Dial(addr), "equals", client.ConsumerOptions{}))
		}
		p := c.Producer(from, "equals")
		for n := range 40 {
			c.Put(p, n, n+1)
		}
		c.Same("one at a time", prefetched(c, 40, consumers...), []int{10, 10, 10, 10})
		c.Put(p, 40, 2000)
		c.Same("in a burst", prefetched(c, 2000, consumers...), []int{500, 500, 500, 500})
	})

	t.Run("a burst is spread over all that are idle", func(t *testing.T) {
		c := c.In(t)
		var consumers []*client.Consumer
		clients := []*client.Client{c.Dial(left), c.Dial(right), c.Dial(right), from}
		for i := range 50 {
			consumers = append(consumers, c.Consumer(clients[i%4], "burst", client.ConsumerOptions{}))
		}
		c.Put(c.Producer(from, "burst"), 0, 5000)
		if counts := prefetched(c, 5000, consumers...); slices.Min(counts) < 95 {
			t.Fatalf("the shares are %v", counts)
		}
	})

	t.Run("priority counts only among those that match", func(t *testing.T) {
		c := c.In(t)
		low := c.Consumer(c.Dial(left), "matching", client.ConsumerOptions{Filter: "n < 20"})
		high := c.Consumer(c.Dial(right), "matching", client.ConsumerOptions{Priority: 5, Topic: "odd", Window: 1})
		c.Put(c.Producer(from, "matching"), 0, 24)
		c.Same("low", c.Drain(low, 10), []int{0, 2, 4, 6, 8, 10, 12, 14, 16, 18})
		c.Same("high", c.Drain(high, 12), []int{1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23})
		c.Same("what nobody matched", c.Drain(c.Consumer(from, "matching", client.ConsumerOptions{}), 2), []int{20, 22})
		c.AwaitDrained("matching")
	})

	t.Run("different filters of one priority share what both match", func(t *testing.T) {
		c := c.In(t)
		a := c.Consumer(c.Dial(left), "overlap", client.ConsumerOptions{Filter: "n >= 0"})
		b := c.Consumer(c.Dial(right), "overlap", client.ConsumerOptions{Filter: "n < 1000"})
		c.Put(c.Producer(from, "overlap"), 0, 200)
		c.Same("shares", prefetched(c, 200, a, b), []int{100, 100})
	})

	t.Run("consumers that stop acking do not slow their neighbour", func(t *testing.T) {
		c := c.In(t)
		at := c.Dial(left)
		for range 9 {
			c.Consumer(at, "stalled", client.ConsumerOptions{Window: 10})
		}
		working := c.Consumer(at, "stalled", client.ConsumerOptions{Window: 10})
		c.Put(c.Producer(from, "stalled"), 0, 1090)
		c.Drain(working, 1000)
	})

	t.Run("the messages of the only match behind a proxy go to another branch", func(t *testing.T) {
		c := c.In(t)
		c.Consumer(c.Dial(left), "branches", client.ConsumerOptions{Topic: "odd"})
		leaving := c.Consumer(c.Dial(left), "branches", client.ConsumerOptions{Topic: "even"})
		c.Put(c.Producer(from, "branches"), 0, 6)
		prefetched(c, 3, leaving)
		other := c.Consumer(c.Dial(right), "branches", client.ConsumerOptions{Topic: "even"})
		c.Check(leaving.Close())
		c.Same("moved", c.Drain(other, 3), []int{0, 2, 4})
	})

	t.Run("a window bounds messages and bytes", func(t *testing.T) {
		c := c.In(t)
		c.Put(c.Producer(from, "windows"), 0, 100)
		few := c.Consumer(c.Dial(left), "windows", client.ConsumerOptions{Window: 5})
		small := c.Consumer(c.Dial(left), "windows", client.ConsumerOptions{WindowBytes: 1})
		limited := c.Consumer(c.Dial(left), "windows", client.ConsumerOptions{Limit: 2})
		prefetched(c, 8, few, small, limited)
		c.Drain(limited, 2)
		c.Drain(c.Consumer(c.Dial(left), "windows", client.ConsumerOptions{}), 92)
		c.Same("held", prefetched(c, 6, few, small, limited), []int{5, 1, 0})
	})

	t.Run("taking one and closing costs no attempt and keeps the order", func(t *testing.T) {
		c := c.In(t)
		c.Put(c.Producer(from, "closing"), 0, 100)
		at := c.Dial(left)
		for n := range 10 {
			s := c.Consumer(at, "closing", client.ConsumerOptions{})
			d := c.Take(s, 1)[0]
			if Number(d.Message) != n || d.Attempt != 1 {
				t.Fatalf("take %d gave message %d at attempt %d", n, Number(d.Message), d.Attempt)
			}
			d.Ack()
			c.Check(s.Close())
		}
	})

	t.Run("a released message comes back at its next attempt", func(t *testing.T) {
		c := c.In(t)
		s := c.Consumer(c.Dial(left), "released", client.ConsumerOptions{})
		c.Put(c.Producer(from, "released"), 0, 2)
		taken := c.Take(s, 2)
		taken[0].Release()
		taken[1].ReleaseAfter(0)
		if err := taken[1].AckWait(c.Ctx); !errors.Is(err, client.ErrNotHeld) {
			t.Fatalf("an ack after a release gave %v", err)
		}
		again := c.Take(s, 1)[0]
		if Number(again.Message) != 1 || again.Attempt != 2 {
			t.Fatalf("got message %d at attempt %d", Number(again.Message), again.Attempt)
		}
		c.Check(again.AckWait(c.Ctx))
		if app := c.Info("released").Apps[0]; app.Lag != 1 {
			t.Fatalf("after a committed ack: %+v", app)
		}
	})

	t.Run("Run acks what its handler accepts and releases the rest", func(t *testing.T) {
		c := c.In(t)
		c.Put(c.Producer(from, "run"), 0, 100)
		s := c.Consumer(c.Dial(left), "run", client.ConsumerOptions{Limit: 100})
		var handled atomic.Int64
		c.Check(s.Run(c.Ctx, 8, func(_ context.Context, d *client.Delivery) error {
			handled.Add(1)
			if d.Offset == 7 {
				return errors.New("not now")
			}
			return nil
		}))
		c.Check(s.Close())
		if app := c.Info("run").Apps[0]; handled.Load() != 100 || app.Lag != 1 || app.Delayed != 1 {
			t.Fatalf("handled %d, leaving %+v", handled.Load(), app)
		}
	})
}
