package faults

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// request asks for the echo of a number, and gives the outcome later.
func (w *world) request(from *client.Client, n int) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
		defer cancel()
		reply, err := from.Request(ctx, queue, Numbered(n))
		if err == nil && Number(reply) != n {
			err = fmt.Errorf("request %d got the reply to %d", n, Number(reply))
		}
		outcome <- err
	}()
	return outcome
}

func (w *world) echo(d *client.Delivery) {
	w.T.Helper()
	w.Check(d.Reply(w.Ctx, d.Message))
	d.Ack()
}

func (w *world) replyQueues() (names []string) {
	for _, q := range Must(w.Admin.Queues(w.Ctx))(w.T) {
		if model.IsReplyQueue(q.Name) {
			names = append(names, q.Name)
		}
	}
	return names
}

func TestAReplyOutlivesItsPrimaryAndARestartOfEveryNode(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		requester, worker := w.behind(proxy, "requester"), w.Consumer(w.behind(proxy, "worker"), queue, client.ConsumerOptions{})
		for n, strike := range []func(){
			func() {
				primary, _ := w.Primary(w.replyQueues()[0])
				w.kill(primary)
				w.pass(time.Second)
				w.start(primary)
			},
			func() {
				w.cutPower(nil, w.Nodes...)
				// The time without a primary must not count as time without a consumer.
				w.pass(time.Minute)
				w.start(w.Nodes...)
			},
		} {
			outcome := w.request(requester, n)
			d := w.Take(worker, 1)[0]
			heal := w.net.Cut("requester", memnet.Anyone)
			w.echo(d)
			w.AwaitDrained(queue)
			strike()
			heal()
			w.Check(<-outcome)
			w.AwaitHealth()
		}
	})
}

func TestEveryRequestIsAnsweredWhileEachNodeInTurnIsKilled(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		requester, worker := w.behind(proxy, "requester"), w.Consumer(w.behind(proxy, "worker"), queue, client.ConsumerOptions{})
		go func() {
			_ = worker.Run(context.Background(), 4, func(ctx context.Context, d *client.Delivery) error { return d.Reply(ctx, d.Message) })
		}()
		for _, n := range w.Nodes {
			var outcomes []<-chan error
			for number := range 40 {
				outcomes = append(outcomes, w.request(requester, number))
				if number == 20 {
					w.kill(n)
				}
				time.Sleep(100 * time.Microsecond)
			}
			for _, outcome := range outcomes {
				w.Check(<-outcome)
			}
			w.start(n)
			w.AwaitHealth()
		}
	})
}

func TestAClientKeepsFewProducersForItsRequestsAndNoneForLong(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const limit = 1024
		requester := w.Dial()
		name := func(n int) string { return fmt.Sprint("broadcast/", n) }
		attached := func(n int) bool { return len(Must(w.Admin.Tree(w.Ctx, name(n)))(t).Children) > 0 }
		for n := range limit + 1 {
			if _, err := requester.Request(w.Ctx, name(n), Numbered(n)); !errors.Is(err, client.ErrNoSubscribers) {
				t.Fatal(err)
			}
			time.Sleep(time.Microsecond)
		}
		synctest.Wait()
		if attached(0) || !attached(1) {
			t.Errorf("the oldest is attached: %t, and the next: %t", attached(0), attached(1))
		}
		w.pass(everyTimeout)
		if attached(limit) {
			t.Error("a producer that is not used keeps its queue from being idle")
		}
	})
}

func TestSlowlyAClientThatWasCutOffLosesItsReplyQueueAndMakesAnother(t *testing.T) {
	slow(t)
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		requester, worker := w.behind(proxy, "requester"), w.Consumer(w.behind(proxy, "worker"), queue, client.ConsumerOptions{})
		before := w.request(requester, 0)
		d := w.Take(worker, 1)[0]
		w.pass(time.Minute)
		if len(w.replyQueues()) != 1 {
			t.Fatal("the reply queue of a client that is waiting has gone")
		}

		heal := w.net.Freeze("requester")
		w.pass(everyTimeout)
		during := w.request(requester, 1)
		w.Await("the reply queue is deleted", func() bool { return len(w.replyQueues()) == 0 })
		w.echo(d)
		heal()
		if err := <-before; !errors.Is(err, client.ErrOutcomeUnknown) {
			t.Errorf("the request whose reply was lost ended with %v", err)
		}
		w.echo(w.Take(worker, 1)[0])
		w.Check(<-during)
		w.AwaitDrained(queue)
	})
}

func TestAClientWhoseReplyConsumerWasKickedMakesAnother(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		requester, worker := w.Dial(), w.Consumer(w.Dial(), queue, client.ConsumerOptions{})
		outcome := w.request(requester, 0)
		w.want(worker, 0, 1).Ack()
		kicked := w.replyQueues()[0]
		w.Check(w.Admin.Kick(w.Ctx, Must(w.Admin.Consumers(w.Ctx, kicked))(t)[0].ID))
		if err := <-outcome; !errors.Is(err, client.ErrOutcomeUnknown) {
			t.Fatalf("the request gave %v", err)
		}
		outcome = w.request(requester, 1)
		w.echo(w.want(worker, 1, 1))
		w.Check(<-outcome)
		w.pass(time.Minute)
		if len(w.replyQueues()) != 1 {
			t.Fatalf("the reply queues are %v, and %s is of no use", w.replyQueues(), kicked)
		}
	})
}
