package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// ruled is a queue of the domain that rule makes.
const ruled = "ruled/work"

// rule makes the domain of the queue ruled, or changes it.
func (w *world) rule(settings client.DomainSettings) {
	w.T.Helper()
	settings.Name, settings.Mode = "ruled", client.Priority
	Must(w.Admin.ApplyDomain(w.Ctx, settings))(w.T)
}

// takeWithin returns a consumer's next delivery, or nil if none comes in time.
func (w *world) takeWithin(s *client.Consumer, d time.Duration) *client.Delivery {
	defer w.RenewPatience()
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	for delivery, err := range s.Messages(ctx) {
		if ctx.Err() == nil {
			w.Check(err)
		}
		return delivery
	}
	return nil
}

func (w *world) wantNothing(s *client.Consumer, d time.Duration, why string) {
	w.T.Helper()
	if got := w.takeWithin(s, d); got != nil {
		w.T.Fatalf("message %d came at attempt %d, although %s", Number(got.Message), got.Attempt, why)
	}
}

func (w *world) want(s *client.Consumer, number, attempt int) *client.Delivery {
	w.T.Helper()
	d := w.takeWithin(s, Patience)
	if d == nil {
		w.T.Fatalf("message %d did not come", number)
	} else if Number(d.Message) != number || d.Attempt != attempt {
		w.T.Fatalf("got message %d at attempt %d, want %d at attempt %d", Number(d.Message), d.Attempt, number, attempt)
	}
	return d
}

// crash ends a client as kill -9 would.
func (w *world) crash(c *client.Client, name string) {
	w.net.Cut(name, memnet.Anyone)
	_ = c.Close() // What it has not reported is lost, which is the point.
	w.RenewPatience()
}

// failOver kills a queue's primary, and waits until that node leads again and all paths have followed.
func (w *world) failOver(queue string) {
	w.T.Helper()
	primary, _ := w.Primary(queue)
	w.kill(primary)
	w.pass(3 * time.Second)
	w.start(primary)
	w.AwaitHealth()
	w.pass(2 * time.Second)
}

func TestReleasesBackOffUntilTheMessageIsDeadAndARedriveStartsAgain(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{MaxAttempts: new(3), RetryDelay: new(20 * time.Second)})
		at := w.behind(w.AddProxy("proxy"), "worker")
		s := w.Consumer(at, ruled, client.ConsumerOptions{Filter: "n >= 0"})
		w.Put(w.Producer(at, ruled), 0, 2)
		d := w.want(s, 0, 1)
		w.want(s, 1, 1).Reject("it is odd")
		for i, delay := range []time.Duration{20 * time.Second, 40 * time.Second} {
			released := time.Now()
			d.Release()
			w.Await("the release is committed", func() bool { return w.app(ruled).Delayed == 1 })
			if i == 0 {
				w.failOver(ruled)
			}
			d = w.want(s, 0, i+2)
			if time.Since(released) < delay || time.Since(released) > delay+time.Second {
				t.Fatalf("attempt %d came after %v, want %v", d.Attempt, time.Since(released), delay)
			}
		}
		d.ReleaseBecause("no such customer")
		w.Await("both are dead", func() bool { return w.app(ruled).Dead == 2 })
		w.kill(w.Nodes...)
		w.start(w.Nodes...)
		w.AwaitHealth()
		if app := w.app(ruled); app.Dead != 2 || app.Lag != 0 {
			t.Fatalf("after a restart the app is %+v", app)
		}

		letters := w.Consumer(at, ruled, client.ConsumerOptions{Dead: true})
		tired, rejected := w.want(letters, 0, 3), w.want(letters, 1, 1)
		if tired.Reason != "out of attempts (3): no such customer" || rejected.Reason != "it is odd" {
			t.Fatalf("the reasons are %q and %q", tired.Reason, rejected.Reason)
		}
		w.Check(rejected.AckWait(w.Ctx))
		tired.Release()
		w.wantNothing(letters, 10*time.Second, "a released dead letter waits")
		tired = w.want(letters, 0, 3)
		w.Check(w.Admin.Redrive(w.Ctx, ruled, ""))
		w.Check(w.want(s, 0, 1).AckWait(w.Ctx))
		if err := tired.AckWait(w.Ctx); !errors.Is(err, client.ErrNotHeld) || w.app(ruled).Dead != 0 || w.Info(ruled).Messages != 0 {
			t.Fatalf("the ack of a redriven dead letter gave %v, and the queue is %+v", err, w.Info(ruled))
		}
	})
}

func TestAVerdictIsNeitherLostNorCountedTwiceWhenItsPathBreaks(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"the verdict", "its confirmation"} {
		t.Run(lost, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxy := w.AddProxy("proxy")
				at := w.behind(proxy, "worker")
				s := w.Consumer(at, queue, client.ConsumerOptions{Window: 2})
				w.Put(w.Producer(at, queue), 0, 2)
				both := w.Take(s, 2)
				from, to := "proxy", anyNode
				if lost == "its confirmation" {
					from, to = to, from
				}
				resume := w.net.Block(from, to)
				both[0].ReleaseAfter(0)
				both[1].Reject("bad")
				w.Check(s.SetWindow(3, 0))
				w.pass(200 * time.Millisecond)
				w.net.Sever("proxy", anyNode)
				w.net.Cut("proxy", anyNode)()
				resume()
				w.Check(w.want(s, 0, 2).AckWait(w.Ctx))
				w.wantNothing(s, everyTimeout, "one is acked and one rejected")
				if w.app(queue).Dead != 1 {
					t.Fatalf("the app is %+v", w.app(queue))
				}
			})
		})
	}
}

func TestTheAckTimeoutRunsFromTheTakeAndCanBeExtended(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{MaxAttempts: new(2)})
		at := w.behind(w.AddProxy("proxy"), "worker")
		s := w.Consumer(at, ruled, client.ConsumerOptions{Window: 100})
		w.rule(client.DomainSettings{AckTimeout: new(5 * time.Second)})
		w.Put(w.Producer(at, ruled), 0, 21)
		for n := range 20 {
			d := w.want(s, n, 1)
			w.pass(time.Second)
			d.Ack()
		}
		slow := w.want(s, 20, 1)
		for range 3 {
			w.pass(4 * time.Second)
			if !slow.Extend() {
				t.Fatal("an extended message was taken away")
			}
		}
		w.pass(6 * time.Second)
		if err := slow.AckWait(w.Ctx); !errors.Is(err, client.ErrNotHeld) || slow.Extend() {
			t.Fatalf("an ack after the timeout gave %v", err)
		}

		ctx, stop := context.WithCancel(w.Ctx)
		var cause error
		_ = s.Run(ctx, 1, func(handling context.Context, d *client.Delivery) error {
			<-handling.Done()
			cause = context.Cause(handling)
			stop()
			return nil
		})
		dead := w.want(w.Consumer(at, ruled, client.ConsumerOptions{Dead: true}), 20, 2)
		if !errors.Is(cause, client.ErrNotHeld) || !strings.Contains(dead.Reason, "ack timeout of 5s") {
			t.Fatalf("the handler ended with %v, and the message died of %q", cause, dead.Reason)
		}
	})
}

func TestACleanCloseAndTheLossOfAProxyOrANodeCostNoAttempt(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{MaxAttempts: new(1)})
		proxy := w.AddProxy("proxy")
		at := w.behind(proxy, "worker")
		w.Put(w.Producer(at, ruled), 0, 100)
		for range 10 {
			s := w.Consumer(at, ruled, client.ConsumerOptions{})
			w.want(s, 0, 1)
			w.Check(s.Close())
		}
		w.want(w.Consumer(at, ruled, client.ConsumerOptions{}), 0, 1)
		w.failOver(ruled)
		w.net.Freeze("proxy")
		w.pass(everyTimeout)
		w.want(w.Consumer(w.Dial(), ruled, client.ConsumerOptions{}), 0, 1)
	})
}

func TestPoisonTakesNoNeighbourWithIt(t *testing.T) {
	t.Parallel()
	for _, attempts := range []int{2, 5} {
		t.Run(fmt.Sprint(attempts, " attempts"), func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				w.rule(client.DomainSettings{MaxAttempts: &attempts})
				proxy := w.AddProxy("proxy")
				w.Put(w.Producer(w.Dial(), ruled), 0, 100)
				crashes := 0
				for life := 0; w.app(ruled).Lag > 0; life++ {
					name := fmt.Sprint("worker-", life)
					at := w.behind(proxy, name)
					s := w.Consumer(at, ruled, client.ConsumerOptions{})
					for d := w.takeWithin(s, 2*time.Second); d != nil; d = w.takeWithin(s, 2*time.Second) {
						if Number(d.Message) != 50 {
							d.Ack()
							continue
						}
						if d.Attempt > max(attempts-2, 1) {
							w.wantNothing(s, time.Second, "a suspect is being tried")
						}
						crashes++
						if crashes == attempts {
							w.failOver(ruled)
						}
						w.crash(at, name)
					}
				}
				dead := w.want(w.Consumer(w.Dial(), ruled, client.ConsumerOptions{Dead: true}), 50, attempts)
				if app := w.app(ruled); app.Dead != 1 || crashes != attempts || !strings.Contains(dead.Reason, "crashed") {
					t.Fatalf("after %d crashes the app is %+v, and the reason %q", crashes, app, dead.Reason)
				}
			})
		})
	}
}
