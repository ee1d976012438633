package faults

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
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

func TestAQueueThatCannotBeOpenedSaysWhatStandsInTheWay(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		at := w.behind(proxy, "client")
		w.Put(w.Producer(at, queue), 0, 1)
		failsWith := func(queue, want string) {
			t.Helper()
			w.pass(time.Second)
			brief, cancel := context.WithTimeout(w.Ctx, time.Second)
			defer cancel()
			_, err := at.Consumer(brief, queue, client.ConsumerOptions{})
			if !errors.Is(err, client.ErrUnreachable) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), want) {
				t.Errorf("opening %s ended with %v, want %q in it", queue, err, want)
			}
		}
		w.kill(w.Nodes...)
		failsWith(queue, "a majority of its copies may be down")
		failsWith("priority/new", "the proxy has no link")
		proxy.Close()
		failsWith(queue, "no Ramify server answers at "+proxy.Addr())
		failsWith("priority/new", "no Ramify server answers at "+proxy.Addr())
	})
}
