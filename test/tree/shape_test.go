package tree

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// reader is an app, and in plain Go what its filters should let through.
type reader struct {
	options client.ConsumerOptions
	wants   func(n int) bool
}

func randomReaders(rng *rand.Rand, total int) []reader {
	mod, low := 2+rng.IntN(9), rng.IntN(total)
	readers := []reader{
		{client.ConsumerOptions{}, func(int) bool { return true }},
		{client.ConsumerOptions{Topic: "odd"}, func(n int) bool { return n%2 == 1 }},
		{client.ConsumerOptions{Filter: fmt.Sprintf("n %% %d == 0", mod)}, func(n int) bool { return n%mod == 0 }},
		{client.ConsumerOptions{AppFilter: fmt.Sprintf("n >= %d", low), Topic: "even"}, func(n int) bool { return n >= low && n%2 == 0 }},
		{client.ConsumerOptions{Filter: "n < 0"}, func(int) bool { return false }},
	}
	for i := range readers {
		readers[i].options.App = fmt.Sprint("app-", i)
		readers[i].options.Window = []int{3, 40, 1000}[rng.IntN(3)]
		readers[i].options.WindowBytes = []int{700, 1 << 20}[rng.IntN(2)]
	}
	return readers
}

func padded(n int) client.Message { return Padded(n, n*n%601) }

func TestEachAppGetsTheSameMessagesThroughAnyNumberOfProxies(t *testing.T) {
	rounds, sizes := 3, []int64{700, 5000, 70_000, 0}
	if testing.Short() {
		rounds, sizes = 1, sizes[2:]
	}
	for seed, segmentBytes := range sizes {
		t.Run(fmt.Sprint("segments of ", segmentBytes), func(t *testing.T) {
			t.Parallel()
			rng := rand.New(rand.NewPCG(uint64(seed), 1))
			c := Start(t, 3, func(config *server.NodeConfig) { config.SegmentBytes = segmentBytes })
			first := c.AddProxy("first")
			second := c.AddProxy("second", first.Addr())
			places := []*client.Client{c.Dial(), c.Dial(first.Addr()), c.Dial(second.Addr())}
			for round := range rounds {
				c.RenewPatience()
				total, batchBytes := 50+rng.IntN(250), 1<<rng.IntN(18)
				readers := randomReaders(rng, total)
				for proxies, at := range places {
					name := fmt.Sprintf("round-%d-through-%d", round, proxies)
					checkFanout(c, places[rng.IntN(3)], at, "fanout/"+name, total, batchBytes, readers)
					checkBroadcast(c, places[rng.IntN(3)], at, "broadcast/"+name, total, batchBytes, readers[:3])
				}
			}
		})
	}
}

func putPadded(c *Cluster, from *client.Client, queue string, first, end, batchBytes int) {
	p := Must(from.Producer(c.Ctx, queue, client.ProducerOptions{BatchBytes: batchBytes}))(c.T)
	for n := first; n < end; n++ {
		Must(p.PutAsync(c.Ctx, padded(n)))(c.T)
	}
	c.Check(p.Close())
}

func (r reader) expected(total int) []int {
	return slices.DeleteFunc(Numbers(0, total), func(n int) bool { return !r.wants(n) })
}

// checkFanout has half the messages wait as a backlog, and half arrive while the apps are attached.
func checkFanout(c *Cluster, from, at *client.Client, queue string, total, batchBytes int, readers []reader) {
	putPadded(c, from, queue, 0, total/2, batchBytes)
	var consumers []*client.Consumer
	for _, r := range readers {
		consumers = append(consumers, c.Consumer(at, queue, r.options))
	}
	putPadded(c, from, queue, total/2, total, batchBytes)
	for i, r := range readers {
		for _, n := range r.expected(total) {
			d := c.Take(consumers[i], 1)[0]
			if want := padded(n); !bytes.Equal(d.Body, want.Body) || d.Offset != uint64(n) || d.Topic != want.Topic || d.Props["n"] != int64(n) {
				c.T.Fatalf("%s, %+v: got message %d at offset %d, want %d", queue, r.options, Number(d.Message), d.Offset, n)
			}
			d.Ack()
		}
		if extra := consumers[i].Prefetched(); extra > 0 {
			c.T.Fatalf("%s, %+v: %d messages too many", queue, r.options, extra)
		}
		c.Check(consumers[i].Close())
	}
}

func checkBroadcast(c *Cluster, from, at *client.Client, queue string, total, batchBytes int, readers []reader) {
	var subscribers []*client.Subscriber
	for _, r := range readers {
		subscribers = append(subscribers, c.Listen(at, queue, client.ListenOptions{Topic: r.options.Topic, Filter: r.options.Filter}))
	}
	putPadded(c, from, queue, 0, total, batchBytes)
	for i, r := range readers {
		want := r.expected(total)
		c.Same(fmt.Sprintf("%s, %+v", queue, r.options), c.Hear(subscribers[i], len(want)), want)
		c.Check(subscribers[i].Close())
	}
}
