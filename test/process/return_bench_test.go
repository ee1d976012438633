//go:build unix

package process

import (
	"context"
	"crypto/tls"
	"flag"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var (
	crowdSize     = flag.Int("crowd", 10_000, "how many clients BenchmarkReturnToARestartedProxy connects")
	crowdPatience = flag.Duration("crowd.patience", 3*time.Minute, "how long it waits for them to connect, and again to return")
	// At the default timeout, the heartbeats of 10,000 clients fill a small machine by themselves.
	crowdTimeout = flag.Duration("crowd.timeout", link.MaxTimeout, "the clients' Timeout")
)

// firstDialsAtOnce is how many clients make their first connection at a time.
const firstDialsAtOnce = 100

// BenchmarkReturnToARestartedProxy compares the time that a crowd needs to connect in good order with the time that it
// needs when all lose their proxy at once, from the signal that stops the proxy until every consumer is live again.
// The clients share this process, and so its queue of redials.
// It also reports the proxy's CPU time, which a busy machine changes less.
func BenchmarkReturnToARestartedProxy(b *testing.B) {
	var first, back, firstCPU, backCPU time.Duration
	for range b.N {
		cluster := Must(launch.Start(b.Context(), launch.Config{Binary: program.Path, Dir: b.TempDir(), Nodes: 3}))(b)
		b.Cleanup(cluster.Close)
		proxy := Must(cluster.AddProxy(b.Context(), launch.ProxyConfig{}))(b)

		start := time.Now()
		crowd := connectCrowd(b, cluster.AdminToken, proxy.Addr)
		first += time.Since(start)
		firstCPU += Must(proxy.Usage())(b).CPU
		b.Logf("all were connected after %v", time.Since(start))

		start = time.Now()
		if err := proxy.Terminate(); err != nil {
			b.Fatal(err)
		}
		crowd.proxyStopped.Store(true)
		if err := proxy.Restart(b.Context()); err != nil {
			b.Fatal(err)
		}
		crowd.awaitReturn(b)
		back += time.Since(start)
		backCPU += Must(proxy.Usage())(b).CPU

		crowd.close()
		cluster.Close()
	}
	runs := float64(b.N)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(first.Seconds()/runs, "first-s")
	b.ReportMetric(back.Seconds()/runs, "return-s")
	b.ReportMetric(back.Seconds()/first.Seconds(), "return/first")
	b.ReportMetric(firstCPU.Seconds()/runs, "first-proxy-cpu-s")
	b.ReportMetric(backCPU.Seconds()/runs, "return-proxy-cpu-s")
}

// crowdOfClients is clients with one consumer each.
type crowdOfClients struct {
	members      []crowdMember
	proxyStopped atomic.Bool
}

type crowdMember struct {
	client   *client.Client
	consumer *client.Consumer
	// redialled tells a consumer that is live again from one that has yet to notice its loss.
	redialled atomic.Bool
}

func connectCrowd(b *testing.B, token, addr string) *crowdOfClients {
	ctx, cancel := context.WithTimeout(b.Context(), *crowdPatience)
	defer cancel()
	crowd := &crowdOfClients{members: make([]crowdMember, *crowdSize)}
	b.Cleanup(crowd.close)
	config := client.Config{Token: token, Addrs: []string{addr}, Timeout: *crowdTimeout}
	for group := range slices.Chunk(Numbers(0, *crowdSize), firstDialsAtOnce) {
		var dialling sync.WaitGroup
		for _, i := range group {
			dialling.Go(func() {
				if err := crowd.connect(ctx, &crowd.members[i], config); err != nil {
					b.Errorf("client %d: %v", i, err)
				}
			})
		}
		dialling.Wait()
		if b.Failed() {
			b.FailNow()
		}
	}
	return crowd
}

func (c *crowdOfClients) connect(ctx context.Context, m *crowdMember, config client.Config) (err error) {
	dial := func(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error) {
		conn, err := transport.Dial(ctx, addr, conf)
		m.redialled.Store(c.proxyStopped.Load())
		return conn, err
	}
	m.client, err = client.Dial(link.WithDialFunc(ctx, dial), config)
	if err != nil {
		return err
	}
	m.consumer, err = m.client.Consumer(ctx, "priority/jobs", client.ConsumerOptions{Window: 1})
	return err
}

func (c *crowdOfClients) awaitReturn(b *testing.B) {
	for giveUp := time.Now().Add(*crowdPatience); ; time.Sleep(100 * time.Millisecond) {
		back := 0
		for i := range c.members {
			if m := &c.members[i]; m.redialled.Load() && m.consumer.Live() {
				back++
			}
		}
		if back == len(c.members) {
			return
		}
		if time.Now().After(giveUp) {
			b.Fatalf("after %v, %d of %d clients are back", *crowdPatience, back, len(c.members))
		}
	}
}

func (c *crowdOfClients) close() {
	var closing sync.WaitGroup
	for i := range c.members {
		if m := &c.members[i]; m.client != nil {
			closing.Go(func() { m.client.Close() })
		}
	}
	closing.Wait()
	c.members = nil
}
