package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/server"
	. "github.com/ramify-mq/ramify/internal/testcluster"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestClientsReportAnOutageLongerThanEveryTimeoutAndResume(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		at := w.behind(proxy, "client")
		p, s := w.Producer(at, queue), w.Consumer(at, queue, client.ConsumerOptions{})
		announcer, subscriber := w.Producer(at, broadcast), w.Listen(at, broadcast, client.ListenOptions{})
		w.Put(p, 0, 10)
		handling := make(chan context.Context)
		stopHandling := w.repeat(func(stopping context.Context) error {
			return s.Run(stopping, 1, func(ctx context.Context, _ *client.Delivery) error {
				handling <- ctx
				<-stopping.Done()
				return ctx.Err()
			})
		})
		handler := <-handling

		w.kill(w.Nodes...)
		early := Must(p.PutAsync(w.Ctx, Numbered(-2)))(t)
		w.pass(everyTimeout)
		proxy.Close()
		w.pass(wire.ProducerMemory + wire.PutDeadline)

		if _, err := early.Wait(w.Ctx); !errors.Is(err, client.ErrOutcomeUnknown) || w.Ctx.Err() != nil {
			t.Errorf("a put from the start of the outage: %v", err)
		}
		if cause := context.Cause(handler); !errors.Is(cause, client.ErrNotHeld) {
			t.Errorf("the handler's context ended with %v", cause)
		}
		if s.Live() || subscriber.Live() || s.Prefetched() > 0 {
			t.Errorf("live: consumer %v, subscriber %v; prefetched: %d", s.Live(), subscriber.Live(), s.Prefetched())
		}
		w.expectGap(subscriber, false)
		brief, cancel := context.WithTimeout(w.Ctx, time.Second)
		defer cancel()
		if _, err := at.Admin().Status(brief); !errors.Is(err, client.ErrUnreachable) {
			t.Errorf("an admin call: %v", err)
		}
		stopHandling()
		late := Must(p.PutAsync(w.Ctx, Numbered(10)))(t)

		w.start(w.Nodes...)
		proxy.Start()
		w.expectOffset(late, 10)
		w.Same("the messages", w.Drain(s, 11), Numbers(0, 11))
		w.expectGap(subscriber, true)
		w.Put(announcer, 0, 3)
		w.Same("the broadcast", w.Hear(subscriber, 3), Numbers(0, 3))
	})
}

func TestAllClientsOfARestartedProxyReturnWithoutAnElection(t *testing.T) {
	t.Run("in memory", func(t *testing.T) {
		logs, logged := observeLogs()
		simulate(t, 3, func(_ *testing.T, w *world) { restartCrowdedProxy(w.Cluster, logs, sized(300, 2000, 2000)) }, logged)
	})
	// Only here does the crowd take processor time from Raft, and that needs a machine with some to spare.
	t.Run("on sockets", func(t *testing.T) {
		if !*long {
			t.Skip("needs -long")
		}
		logs, logged := observeLogs()
		restartCrowdedProxy(Start(t, 3, logged), logs, 2000)
	})
}

func observeLogs() (*observer.ObservedLogs, tuning) {
	core, logs := observer.New(zap.InfoLevel)
	return logs, func(config *server.NodeConfig) { config.Logger = zap.New(core) }
}

func restartCrowdedProxy(c *Cluster, logs *observer.ObservedLogs, clients int) {
	t, proxy := c.T, c.AddProxy("proxy")
	consumers := make([]*client.Consumer, clients)
	for some := range slices.Chunk(Numbers(0, clients), 100) {
		var dialling sync.WaitGroup
		for _, i := range some {
			dialling.Go(func() {
				at := c.DialWith(client.Config{Token: c.Token, Addrs: []string{proxy.Addr()}, Name: fmt.Sprint("client-", i)})
				consumers[i] = c.Consumer(at, queue, client.ConsumerOptions{Window: 1})
			})
		}
		dialling.Wait()
	}
	elections := func() int { return logs.FilterMessage("leading").Len() }
	before := elections()

	proxy.Close()
	proxy.Start()
	c.Await("every client is back", func() bool {
		return !slices.ContainsFunc(consumers, func(s *client.Consumer) bool { return !s.Live() })
	})
	c.Put(c.Producer(c.Dial(proxy.Addr()), queue), 0, clients)
	for _, s := range consumers {
		c.Take(s, 1)
	}
	var closing sync.WaitGroup
	for _, s := range consumers {
		closing.Go(func() { s.Close() })
	}
	closing.Wait()
	if after := elections(); before == 0 || after != before {
		t.Fatalf("%d elections were won before the restart, and %d after it", before, after-before)
	}
}
