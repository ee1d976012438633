package faults

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memnet"
)

func TestASuspectThatWasDroppedBeforeItsTrialIsDeliveredAgain(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{MaxAttempts: new(3)})
		proxy := w.AddProxy("proxy")
		w.Put(w.Producer(w.Dial(), ruled), 0, 1)
		first := w.behind(proxy, "first")
		w.want(w.Consumer(first, ruled, client.ConsumerOptions{}), 0, 1)
		w.crash(first, "first")

		s := w.Consumer(w.behind(proxy, "second"), ruled, client.ConsumerOptions{})
		w.Await("the suspect is prefetched", func() bool { return s.Prefetched() == 1 })
		heal := w.net.Cut("proxy", anyNode)
		w.Await("the path is down", func() bool { return !s.Live() })
		w.wantNothing(s, everyTimeout, "the primary has not heard of the trial")
		heal()
		w.want(s, 0, 2)
	})
}

func TestNothingFollowsASuspectUntilItsVerdictIsCommitted(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{MaxAttempts: new(2)})
		p := w.Producer(w.Dial(), ruled)
		w.Put(p, 0, 1)
		first := w.DialWith(client.Config{Token: w.Token, Name: "first"})
		w.want(w.Consumer(first, ruled, client.ConsumerOptions{}), 0, 1)
		w.crash(first, "first")

		s := w.Consumer(w.DialWith(client.Config{Token: w.Token, Name: "second"}), ruled, client.ConsumerOptions{})
		innocent := w.want(s, 0, 2)
		w.Put(p, 1, 2)
		synctest.Wait()
		resume := w.net.Block("second", memnet.Anyone)
		innocent.Ack()
		w.wantNothing(s, time.Second, "a crash now would be blamed on the message before it")
		resume()
		w.want(s, 1, 1)
	})
}

func TestAnApplicationThatHangsLosesAllItsMessagesAtTheAckTimeout(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{AckTimeout: new(5 * time.Second)})
		proxy := w.AddProxy("proxy")
		hung := w.Consumer(w.behind(proxy, "hung"), ruled, client.ConsumerOptions{})
		p := w.Producer(w.Dial(), ruled)
		w.Put(p, 0, 10)
		w.want(hung, 0, 1)
		healthy := w.Consumer(w.behind(proxy, "healthy"), ruled, client.ConsumerOptions{})
		w.pass(6 * time.Second)
		w.Put(p, 10, 20)
		for _, d := range w.Take(healthy, 20) {
			if charged := d.Attempt > 1; charged != (d.Offset == 0) {
				t.Errorf("message %d came at attempt %d", d.Offset, d.Attempt)
			}
			d.Ack()
		}
		w.Check(healthy.Close())
		w.Put(p, 20, 21)
		w.want(hung, 20, 1)
	})
}

func TestACallThatWaitsBehindAReportEndsWhenItsConsumerIsRefused(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const orders = "fanout/orders"
		s := w.Consumer(w.DialWith(client.Config{Token: w.Token, Name: "worker"}), orders, client.ConsumerOptions{App: "audit"})
		resume := w.net.Block("worker", memnet.Anyone)
		w.Check(s.SetWindow(5, 0))
		outcome := make(chan error, 1)
		go func() { outcome <- s.Pause(context.Background()) }()
		synctest.Wait()
		w.Check(w.Admin.RemoveApp(w.Ctx, orders, "audit"))
		resume()
		select {
		case err := <-outcome:
			if !errors.Is(err, client.ErrNotFound) {
				t.Fatalf("Pause gave %v", err)
			}
		case <-time.After(everyTimeout):
			t.Fatal("Pause has not returned")
		}
	})
}
