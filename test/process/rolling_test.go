//go:build unix

package process

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// flow is one producer's numbered messages, and the consumers that must each get them all.
type flow struct {
	queue   string
	stored  atomic.Int64
	readers []*reader
}

type reader struct {
	name string
	// got counts the different numbers that have come.
	got  atomic.Int64
	seen map[int]bool
}

const flowBurst = 20

func (f *flow) produce(ctx context.Context, producer *client.Producer, stop *atomic.Bool) error {
	for n := 0; !stop.Load(); time.Sleep(2 * time.Millisecond) {
		for range flowBurst {
			if _, err := producer.PutAsync(ctx, client.Message{Body: []byte(strconv.Itoa(n))}); err != nil {
				return err
			}
			n++
		}
		if err := producer.Flush(ctx); err != nil {
			return err
		}
		f.stored.Store(int64(n))
	}
	return nil
}

func (r *reader) consume(ctx context.Context, consumer *client.Consumer) error {
	for d, err := range consumer.Messages(ctx) {
		if err != nil {
			if ctx.Err() != nil {
				break
			}
			return err
		}
		n, err := strconv.Atoi(string(d.Body))
		if err != nil || uint64(n) != d.Offset || d.Attempt != 1 {
			return fmt.Errorf("offset %d has %q, on attempt %d", d.Offset, d.Body, d.Attempt)
		}
		r.seen[n] = true
		r.got.Store(int64(len(r.seen)))
		d.Ack()
	}
	return nil
}

func TestSlowlyARollingRestartGivesNoClientAnErrorAndLosesNothing(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	t.Parallel()
	c := startCluster(t)
	c.addProxy()
	c.addProxy()
	// Clients know both proxies, or only one and must wait for it, or only the nodes.
	places := [][]*launch.Process{c.Proxies, c.Proxies[1:], c.Nodes}
	var clients []*client.Client
	dial := func(place int) *client.Client {
		dialled, err := c.Dial(c.ctx, launch.Addrs(places[place%len(places)])...)
		c.must(err)
		t.Cleanup(func() { dialled.Close() })
		clients = append(clients, dialled)
		return dialled
	}
	var stop atomic.Bool
	var producing, consuming sync.WaitGroup
	ctx, endLoad := context.WithCancel(c.ctx)
	defer consuming.Wait()
	defer producing.Wait()
	defer endLoad()
	report := func(who string, err error) {
		if err != nil {
			t.Errorf("%s: %v", who, err)
		}
	}

	// Six queues in a row have a primary on every node.
	var flows []*flow
	for i := range 6 {
		f, apps := &flow{queue: fmt.Sprintf("priority/q%d", i)}, []string{""}
		if i%2 == 1 {
			f.queue, apps = fmt.Sprintf("fanout/q%d", i), []string{"audit", "billing"}
		}
		for j, app := range apps {
			consumer, err := dial(i+j+1).Consumer(ctx, f.queue, client.ConsumerOptions{App: app})
			c.must(err)
			r := &reader{name: "the consumer of " + f.queue + " " + app, seen: map[int]bool{}}
			f.readers = append(f.readers, r)
			consuming.Go(func() { report(r.name, r.consume(ctx, consumer)) })
		}
		producer, err := dial(i).Producer(ctx, f.queue, client.ProducerOptions{})
		c.must(err)
		producing.Go(func() { report("the producer of "+f.queue, f.produce(ctx, producer, &stop)) })
		flows = append(flows, f)
	}
	awaitAll := func(beyond int64) {
		t.Helper()
		for _, f := range flows {
			mark := f.stored.Load() + beyond
			c.await(fmt.Sprintf("all have %d of %s", mark, f.queue), func() bool {
				return t.Failed() || !slices.ContainsFunc(f.readers, func(r *reader) bool { return r.got.Load() < mark })
			})
		}
	}

	awaitAll(flowBurst)
	for _, p := range c.Processes() {
		c.must(p.Terminate())
		c.must(p.Restart(c.ctx))
		c.must(c.WaitHealthy(c.ctx))
		awaitAll(flowBurst)
	}
	stop.Store(true)
	producing.Wait()
	awaitAll(0)
	endLoad()
	consuming.Wait()
	for _, dialled := range clients {
		report("closing a client", dialled.Close())
	}
	for _, f := range flows {
		info, err := c.Admin().Queue(c.ctx, f.queue)
		c.must(err)
		if int64(info.NextOffset) != f.stored.Load() || slices.ContainsFunc(info.Apps, func(a client.AppInfo) bool { return a.Lag+a.Dead > 0 }) {
			t.Errorf("%d messages had receipts, and all were acked, but the queue is %+v", f.stored.Load(), info)
		}
	}
}
