//go:build unix

package limits

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// Here clients ask a node or a proxy to hold several times its --memory for them. It must stay within that,
// lose no stored message, and go on serving the readers that keep up.

// staysWithin fails the test if any of its processes has ever had more than so many MiB, and an eighth more:
// the collector's limit is soft, and on a busy machine a large message or two can come before it has run.
func (s site) staysWithin(memory int) {
	for _, p := range append(s.Nodes[:len(s.Nodes):len(s.Nodes)], s.Proxies...) {
		peak := int(Must(p.Usage())(s.T).PeakRSS / mib)
		s.Logf("%s peaked at %d MiB of %d", p.Name, peak, memory)
		if peak > memory+memory/8 {
			s.Errorf("%s took more than its --memory", p.Name)
		}
	}
}

// atNodeAndProxy runs a test against a node, and with -large against a proxy too. Its site has the doors of the process that it is given.
func atNodeAndProxy(t *testing.T, memory int, test func(s site, at *launch.Process)) {
	for _, role := range []string{"node", "proxy"} {
		t.Run(role, func(t *testing.T) {
			if role == "proxy" {
				onlyIfLarge(t)
			}
			s := start(t, memory)
			at := s.Nodes[0]
			if role == "proxy" {
				at = Must(s.AddProxy(s.ctx, launch.ProxyConfig{}))(t)
				s.http, s.redis = doorsOf(t, at)
			}
			test(s, at)
			s.staysWithin(memory)
		})
	}
}

// broadcastBeside puts rounds of messages to the topics t0, t1 and so on. After every few it puts one to the topic "healthy",
// and calls read.
func (s site) broadcastBeside(queue string, topics, rounds, size int, read func()) {
	producer, message := Must(s.client.Producer(s.ctx, queue, client.ProducerOptions{}))(s.T), withBody(size)
	for i := range topics * rounds {
		message.Topic = fmt.Sprint("t", i%topics)
		Must(producer.Put(s.ctx, message))(s.T)
		if i%10 == 0 {
			message.Topic = "healthy"
			Must(producer.Put(s.ctx, message))(s.T)
			read()
		}
	}
}

func TestSlowlyEventStreamsStopReading(t *testing.T) {
	onlyIfSlow(t)
	atNodeAndProxy(t, 384, func(s site, _ *launch.Process) {
		const streams, size = 120, 500 * kib
		for i := range streams {
			defer Must(s.open(http.MethodGet, fmt.Sprint("broadcast/news/events?topic=t", i), nil))(s.T).Close()
		}
		healthy := Must(s.open(http.MethodGet, "broadcast/news/events?topic=healthy", nil))(s.T)
		defer healthy.Close()
		in := bufio.NewReader(healthy)
		s.broadcastBeside("broadcast/news", streams, 20, size, func() {
			for line := []byte{}; len(line) < size; {
				line = Must(in.ReadBytes('\n'))(s.T)
				if bytes.Contains(line, []byte(`"gap"`)) {
					s.Fatalf("the stream that keeps up got %s", line)
				}
			}
		})
	})
}

func TestSlowlyWorkersTakeTheLargestMessages(t *testing.T) {
	onlyIfSlow(t)
	atNodeAndProxy(t, 256, func(s site, at *launch.Process) { s.workOff("quic://"+at.Addr, 1) })
}

func TestWorkersOfManyQueuesTakeTheLargestMessages(t *testing.T) {
	onlyIfLarge(t)
	atNodeAndProxy(t, 256, func(s site, at *launch.Process) { s.workOff("quic://"+at.Addr, 32) })
}

func TestWorkersTakeTheLargestMessagesFromAReplica(t *testing.T) {
	onlyIfLarge(t)
	s := start(t, 256)
	for range 2 {
		Must(s.AddNode(s.ctx))(t)
	}
	s.check(s.WaitHealthy(s.ctx))
	for _, node := range s.Nodes {
		s.workOff("quic://"+node.Addr, 1)
	}
	s.workOff("quic://"+s.Nodes[0].Addr, 32)
	s.staysWithin(256)
}

// workOff stores 32 messages of 16 MiB in some queues. Then 32 workers come at once, and must get each at its first attempt.
func (s site) workOff(addr string, queues int) {
	const workers, size = 32, 16 * mib
	prefix, message := newName(), withBody(size)
	queueOf := func(i int) string { return fmt.Sprint(prefix, "-", i%queues) }
	var clients []*client.Client
	for i := range workers {
		s.check(s.putByGo(queueOf(i), message))
		clients = append(clients, s.dial(addr))
	}
	s.check(together(workers, 0, workers, func(i int) error {
		consumer, err := clients[i].Consumer(s.ctx, queueOf(i), client.ConsumerOptions{Limit: 1})
		if err != nil {
			return err
		}
		defer consumer.Close()
		for d, err := range consumer.Messages(s.ctx) {
			if err != nil {
				return err
			}
			if d.Attempt != 1 || !bytes.Equal(d.Body, message.Body) {
				return fmt.Errorf("offset %d came with %d bytes, at attempt %d", d.Offset, len(d.Body), d.Attempt)
			}
			d.Ack()
		}
		return consumer.Close()
	}))
	for i := range queues {
		if lag := Must(s.Admin().Queue(s.ctx, queueOf(i)))(s.T).Apps[0].Lag; lag != 0 {
			s.Errorf("%s has %d messages left", queueOf(i), lag)
		}
	}
}

// stallingPath leads to a process over TLS. After stall it carries nothing more from there, and still all that goes there.
func (s site) stallingPath(to *launch.Process) (addr string, stall func()) {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(s.T)
	var stalled atomic.Bool
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(s.ctx)
	context.AfterFunc(ctx, func() { listener.Close() })
	s.Cleanup(running.Wait)
	s.Cleanup(cancel)
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			context.AfterFunc(ctx, func() { near.Close() })
			far, err := net.Dial("tcp", to.Addr)
			if err != nil {
				continue
			}
			context.AfterFunc(ctx, func() { far.Close() })
			running.Go(func() { _, _ = io.Copy(far, near) })
			running.Go(func() {
				buffer := make([]byte, 32*kib)
				for n, err := far.Read(buffer); err == nil && !stalled.Load(); n, err = far.Read(buffer) {
					_, _ = near.Write(buffer[:n])
				}
			})
		}
	})
	return "tls://" + listener.Addr().String(), func() { stalled.Store(true) }
}

// stalledClients are as patient as a client can be, so that no timeout ends them. They stop reading once each has been set up.
func (s site) stalledClients(at *launch.Process, count int, setUp func(i int, c *client.Client) error) {
	addr, stall := s.stallingPath(at)
	for i := range count {
		c := Must(client.Dial(s.ctx, client.Config{Token: s.AdminToken, Addrs: []string{addr}, Timeout: time.Minute}))(s.T)
		// Close would wait 10 s for an answer.
		s.Cleanup(func() { go c.Close() })
		s.check(setUp(i, c))
	}
	stall()
}

func TestSlowlySubscribersStopReading(t *testing.T) {
	onlyIfSlow(t)
	s := start(t, 128)
	s.stallSubscribers(s.Nodes[0], 30, 20)
	s.staysWithin(128)
}

func TestSlowlySubscribersOfAProxyStopReading(t *testing.T) {
	onlyIfSlow(t)
	s := start(t, 128)
	s.stallSubscribers(Must(s.AddProxy(s.ctx, launch.ProxyConfig{}))(t), 30, 20)
	s.staysWithin(128)
}

func TestManySubscribersStopReading(t *testing.T) {
	onlyIfLarge(t)
	atNodeAndProxy(t, 256, func(s site, at *launch.Process) { s.stallSubscribers(at, 60, 30) })
}

// stallSubscribers sends rounds of 500 KiB to each of some subscribers that read nothing. One beside them must get no gap.
func (s site) stallSubscribers(at *launch.Process, subscribers, rounds int) {
	s.stalledClients(at, subscribers, func(i int, c *client.Client) error {
		_, err := c.Listen(s.ctx, "broadcast/news", client.ListenOptions{Topic: fmt.Sprint("t", i)})
		return err
	})
	healthy := Must(s.dial(at.Addr).Listen(s.ctx, "broadcast/news", client.ListenOptions{Topic: "healthy"}))(s.T)
	s.broadcastBeside("broadcast/news", subscribers, rounds, 500*kib, func() {
		for event, err := range healthy.Messages(s.ctx) {
			s.check(err)
			if event.Gap != nil {
				s.Fatalf("the subscriber that keeps up got a %v", event.Gap)
			}
			break
		}
	})
}

func TestWorkersStopReading(t *testing.T) {
	onlyIfLarge(t)
	atNodeAndProxy(t, 256, func(s site, at *launch.Process) {
		const workers = 24
		s.stalledClients(at, workers, func(i int, c *client.Client) error {
			_, err := c.Consumer(s.ctx, fmt.Sprint("stalled", i), client.ConsumerOptions{})
			return err
		})
		for i := range workers {
			s.check(s.putByGo(fmt.Sprint("stalled", i), withBody(16*mib)))
		}
		s.workOff(at.Addr, 1)
	})
}

func TestSlowlyAWorkerThatIsEvictedCostsItsMessageNothing(t *testing.T) {
	onlyIfSlow(t)
	// Two messages are more than its budget.
	s := startWrapped(t, nil, 1, "--memory", "64MiB")
	s.stalledClients(s.Nodes[0], 2, func(_ int, c *client.Client) error {
		_, err := c.Consumer(s.ctx, "work", client.ConsumerOptions{Window: 1})
		return err
	})
	for range 3 {
		s.check(s.putByGo("work", withBody(16*mib)))
	}
	consumer := Must(s.client.Consumer(s.ctx, "work", client.ConsumerOptions{Limit: 2}))(t)
	var offsets []uint64
	for d, err := range consumer.Messages(s.ctx) {
		s.check(err)
		if d.Attempt != 1 {
			t.Errorf("offset %d came at attempt %d", d.Offset, d.Attempt)
		}
		offsets = append(offsets, d.Offset)
		d.Ack()
	}
	if evictions := s.metric("ramify_memory_evictions_total"); evictions == 0 {
		t.Errorf("offsets %v came without an eviction", offsets)
	}
}

func TestStreamsOfManyTokensShareALargeMessage(t *testing.T) {
	onlyIfLarge(t)
	s := start(t, 256)
	const size = 12 * mib
	streams := make([]io.ReadCloser, 50)
	for i := range streams {
		holder := s
		holder.token = Must(s.Admin().Invite(s.ctx, client.Invitation{Role: "client"}))(t)
		streams[i] = Must(holder.open(http.MethodGet, "broadcast/crowd/events", nil))(t)
		defer streams[i].Close()
	}
	read := make(chan error)
	go func() {
		read <- together(len(streams), 0, len(streams), func(i int) error {
			_, err := io.CopyN(io.Discard, streams[i], size)
			return err
		})
	}()
	s.check(s.putByGo("broadcast/crowd", withBody(size)))
	s.check(<-read)
	s.staysWithin(256)
}

func TestAMessageThatIsLargerThanTheBudgetGetsThrough(t *testing.T) {
	onlyIfLarge(t)
	s := start(t, 160)
	proxy := Must(s.AddProxy(s.ctx, launch.ProxyConfig{}))(t)
	s.client = s.dial(proxy.Addr)
	queue, message := s.newQueue(client.DomainSettings{MaxMessageSize: new(64 * mib)}), withBody(64*mib)
	consumer := Must(s.client.Consumer(s.ctx, queue, client.ConsumerOptions{Limit: 1}))(t)
	s.check(s.putByGo(queue, message))
	for d, err := range consumer.Messages(s.ctx) {
		s.check(err)
		if !bytes.Equal(d.Body, message.Body) {
			t.Errorf("%d bytes came", len(d.Body))
		}
	}
}
