package faults

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestSpillGivesTheNextPriorityOnlyWhatTheTopHasNoRoomFor(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{})
		top := w.Consumer(w.behind(w.AddProxy("left"), "top"), ruled, client.ConsumerOptions{Priority: 2, Window: 5})
		next := w.Consumer(w.behind(w.AddProxy("right"), "next"), ruled, client.ConsumerOptions{Priority: 1, Window: 3})
		p := w.Producer(w.Dial(), ruled)
		w.Put(p, 0, 8)
		w.wantNothing(next, time.Second, "the domain does not spill")
		w.rule(client.DomainSettings{Spill: new(true)})
		w.Same("the next", w.Drain(next, 3), Numbers(5, 8))
		w.Same("the top", w.Drain(top, 5), Numbers(0, 5))
		w.AwaitDrained(ruled)
		w.Put(p, 8, 13)
		w.Same("the top, with room again", w.Drain(top, 5), Numbers(8, 13))
	})
}

func TestAnUrgentMessageGoesBeforeAllThatWait(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		at := w.behind(w.AddProxy("proxy"), "worker")
		p := w.Producer(at, queue)
		putUrgent := func(n int) {
			m := Numbered(n)
			m.Urgent = true
			Must(p.Put(w.Ctx, m))(t)
		}
		// More wait than are sorted in one turn.
		const backlog = 70_000
		w.Put(p, 0, backlog)
		putUrgent(backlog)
		putUrgent(backlog + 1)
		w.kill(w.Nodes...)
		w.start(w.Nodes...)
		s := w.Consumer(at, queue, client.ConsumerOptions{Window: 3, Filter: "n >= 0"})
		w.Same("the first", w.Drain(s, 3), []int{backlog, backlog + 1, 0})
		w.pass(time.Second)
		w.Check(s.Pause(w.Ctx))
		putUrgent(backlog + 2)
		w.Check(s.Resume(w.Ctx))
		w.Same("after a pause", w.Drain(s, 2), []int{backlog + 2, 1})

		roomy := w.Consumer(at, "roomy", client.ConsumerOptions{})
		p = w.Producer(at, "roomy")
		w.Put(p, 0, 5)
		putUrgent(5)
		w.pass(time.Second)
		w.Same("among prefetched ones", w.Drain(roomy, 6), []int{5, 0, 1, 2, 3, 4})
	})
}

func TestARunningConsumerIsPausedAndChanged(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		s := w.Consumer(w.behind(w.AddProxy("left"), "active"), queue, client.ConsumerOptions{Priority: 10, Window: 4})
		standby := w.Consumer(w.behind(w.AddProxy("right"), "standby"), queue, client.ConsumerOptions{Priority: 5})
		p := w.Producer(w.Dial(), queue)
		w.Put(p, 0, 10)
		kept := w.want(s, 0, 1)
		w.Await("the window is full", func() bool { return s.Prefetched() == 3 })
		w.Check(s.Pause(w.Ctx))
		w.Same("while paused", w.Drain(standby, 9), Numbers(1, 10))
		w.Check(s.Resume(w.Ctx))

		w.Check(s.SetFilter(w.Ctx, "odd", ""))
		if err := s.SetFilter(w.Ctx, "", "n = 1"); !errors.Is(err, client.ErrBadFilter) {
			t.Fatalf("a bad filter gave %v", err)
		}
		w.Check(s.Resume(w.Ctx))
		w.failOver(queue)
		w.Put(p, 10, 14)
		w.Same("with a filter", w.Drain(s, 2), []int{11, 13})
		w.Same("what it does not match", w.Drain(standby, 2), []int{10, 12})

		w.Check(s.SetPriority(w.Ctx, 1))
		w.Put(p, 14, 16)
		w.Same("at a lower priority", w.Drain(standby, 2), []int{14, 15})
		w.Check(standby.Close())
		w.Check(s.SetWindow(2, 0))
		w.Put(p, 16, 30)
		w.pass(time.Second)
		if s.Prefetched() != 1 {
			t.Fatalf("a window of 2, with one message taken before, has %d more", s.Prefetched())
		}
		w.Check(kept.AckWait(w.Ctx))
		w.Same("at the end", w.Drain(s, 7), []int{17, 19, 21, 23, 25, 27, 29})
		w.Check(s.Close())
		if app := w.app(queue); app.Lag != 7 || app.Held != 0 || app.Consumers != 0 {
			t.Fatalf("the app is %+v", app)
		}
	})
}

func TestAnExclusiveDomainHasOneActiveConsumerWithARisingEpoch(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{})
		proxy := w.AddProxy("proxy")
		var clients []*client.Client
		var consumers []*client.Consumer
		for i := range 3 {
			clients = append(clients, w.behind(proxy, fmt.Sprint("worker-", i)))
			consumers = append(consumers, w.Consumer(clients[i], ruled, client.ConsumerOptions{Window: 2}))
			w.pass(time.Millisecond)
		}
		w.rule(client.DomainSettings{Exclusive: new(true)})
		w.pass(time.Second)
		p := w.Producer(w.Dial(), ruled)
		w.Put(p, 0, 10)
		first := w.want(consumers[0], 0, 1)
		w.failOver(ruled)
		w.wantNothing(consumers[1], everyTimeout, "the oldest is active")
		w.Check(first.AckWait(w.Ctx))
		w.want(consumers[0], 1, 1).Ack()
		if again := w.want(consumers[0], 2, 1); first.Epoch == 0 || again.Epoch != first.Epoch {
			t.Fatalf("one turn has the epochs %d and %d", first.Epoch, again.Epoch)
		}

		w.pass(time.Second)
		w.crash(clients[0], "worker-0")
		second := w.want(consumers[1], 2, 2)
		higher := w.Consumer(w.Dial(), ruled, client.ConsumerOptions{Priority: 1})
		w.want(consumers[1], 3, 2).Ack()
		w.wantNothing(higher, everyTimeout, "its predecessor holds a message")
		w.wantNothing(consumers[1], time.Second, "it has a successor")
		second.Ack()
		third := w.want(higher, 4, 1)
		w.wantNothing(consumers[2], time.Second, "it was never the oldest")
		if second.Epoch <= first.Epoch || third.Epoch <= second.Epoch {
			t.Fatalf("the epochs are %d, %d and %d", first.Epoch, second.Epoch, third.Epoch)
		}
	})
}
