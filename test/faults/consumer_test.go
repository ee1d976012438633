package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAWindowHoldsThroughLateAcksDoubleAcksReleasesAndReconnects(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const window = 5
		Must(w.Admin.ApplyDomain(w.Ctx, client.DomainSettings{Name: "priority", MaxAttempts: new(0)}))(t)
		proxy, l := w.AddProxy("proxy"), w.newLedger()
		Must(l.producer(w.behind(proxy, "producer")).put(w.Ctx, 400))(t)
		s := l.consumer(w.behind(proxy, "consumer"), window)
		reconnects := []func(){
			func() { w.net.Cut("consumer", "proxy")() },
			func() { w.net.Sever("consumer", "proxy") },
			func() { w.net.Cut("proxy", anyNode)() },
			func() { w.net.Sever("proxy", anyNode) },
		}
		var late []*client.Delivery
		ackLate := func() {
			// Only its ack tells whether a message was still held, or had been taken back.
			held := s.Prefetched()
			for _, d := range late {
				s.ack(d)
			}
			for _, d := range late {
				if err := d.AckWait(w.Ctx); !errors.Is(err, client.ErrNotHeld) {
					w.Check(err)
					held++
				}
			}
			late = nil
			if held > window {
				t.Fatalf("the consumer held %d messages", held)
			}
		}
		for w.app(queue).Lag > 0 {
			if s.Prefetched() == 0 || len(late) >= window {
				ackLate()
				continue
			}
			d := Must(s.take(w.Ctx))(t)
			switch choice := rand.N(10); {
			case choice < 3 && d.Attempt < 3:
				s.record.Released(named(d))
				d.ReleaseAfter(time.Duration(choice) * 10 * time.Millisecond)
				d.Ack()
			case choice < 6:
				s.ack(d)
				d.Ack()
			default:
				late = append(late, d)
			}
			if rand.N(15) == 0 {
				reconnects[rand.N(len(reconnects))]()
			}
		}
		ackLate()
		l.verify()
	})
}

func TestWhatAFrozenConsumerHoldsGoesToAnotherWithinItsTimeout(t *testing.T) {
	t.Parallel()
	for _, timeout := range []time.Duration{500 * time.Millisecond, 5 * time.Second} {
		t.Run(timeout.String(), func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxy := w.AddProxy("proxy")
				at := w.DialWith(client.Config{Token: w.Token, Addrs: []string{proxy.Addr()}, Name: "frozen", Timeout: timeout})
				frozen := w.Consumer(at, queue, client.ConsumerOptions{})
				w.Put(w.Producer(w.Dial(), queue), 0, 10)
				held := w.Take(frozen, 10)
				other := w.Consumer(w.behind(proxy, "other"), queue, client.ConsumerOptions{})

				thaw := w.net.Freeze("frozen")
				// Silence is counted in tenths of the timeout, and the messages then have some hops to go.
				w.pass(timeout + timeout/10 + 50*time.Millisecond)
				if got := other.Prefetched(); got != 10 {
					t.Fatalf("the other consumer has %d messages", got)
				}
				thaw()
				if err := held[0].AckWait(w.Ctx); !errors.Is(err, client.ErrNotHeld) {
					t.Fatalf("the ack after the thaw: %v", err)
				}
				w.Same("the messages", w.Drain(other, 10), Numbers(0, 10))
				w.AwaitDrained(queue)
			})
		})
	}
}

func TestNoCallHangsAndTheLastSettingsHoldWhenThePrimaryIsKilledTwice(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		at := w.behind(proxy, "consumer")
		options := client.ConsumerOptions{Topic: "even", Window: 3}
		s := w.Consumer(at, queue, options)
		var changes atomic.Int64
		stopChanging := w.repeat(func(context.Context) error {
			options.Priority--
			next, err := at.Consumer(w.Ctx, queue, options)
			if err != nil {
				return err
			}
			err, s = s.Close(), next
			changes.Add(1)
			return err
		})
		passing := w.behind(proxy, "passing")
		stopPassing := w.repeat(func(context.Context) error {
			s, err := passing.Consumer(w.Ctx, queue, client.ConsumerOptions{Priority: 1})
			if err != nil {
				return err
			}
			return s.Close()
		})
		awaitChanges := func() {
			target := changes.Load() + 10
			w.Await("consumers open and close", func() bool { return changes.Load() >= target })
		}

		awaitChanges()
		first, _ := w.Primary(queue)
		w.kill(first)
		second, _ := w.Primary(queue)
		w.start(first)
		w.kill(second)
		awaitChanges()
		stopChanging()
		stopPassing()

		w.Put(w.Producer(at, queue), 0, 20)
		w.Await("the window is full", func() bool { return s.Prefetched() >= 3 })
		w.pass(everyTimeout)
		tree := Must(w.Admin.Tree(w.Ctx, queue))(t)
		if len(tree.Children) != 1 || len(tree.Children[0].Groups) != 1 {
			t.Fatalf("the primary knows of %+v", tree.Children)
		}
		if g := tree.Children[0].Groups[0]; g.Topic != "even" || g.Priority != options.Priority || g.Consumers != 1 || g.Held != 3 {
			t.Fatalf("the primary knows of %+v, want %+v", g, options)
		}
		w.Same("the messages", w.Drain(s, 10), []int{0, 2, 4, 6, 8, 10, 12, 14, 16, 18})
	})
}

func TestAHigherPriorityDrainsWhatTheActiveConsumerKeepsReleasing(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		active := w.Consumer(w.behind(proxy, "active"), queue, client.ConsumerOptions{Window: 10})
		w.Put(w.Producer(w.Dial(), queue), 0, 200)
		var released atomic.Int64
		w.repeat(func(stopping context.Context) error {
			return active.Run(stopping, 1, func(_ context.Context, d *client.Delivery) error {
				d.ReleaseAfter(time.Duration(d.Offset%2) * time.Second)
				released.Add(1)
				return nil
			})
		})
		w.Await("messages are released", func() bool { return released.Load() >= 15 })

		got := w.Drain(w.Consumer(w.behind(proxy, "newcomer"), queue, client.ConsumerOptions{Priority: 1}), 200)
		w.Same("the newcomer's messages", slices.Sorted(slices.Values(got)), Numbers(0, 200))
		w.AwaitDrained(queue)
	})
}
