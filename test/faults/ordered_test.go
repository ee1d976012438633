package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// putKeyed stores Numbered messages from first on, one for each key.
func (w *world) putKeyed(p *client.Producer, first int, keys ...string) {
	w.T.Helper()
	for i, key := range keys {
		m := Numbered(first + i)
		m.Key = key
		Must(p.PutAsync(w.Ctx, m))(w.T)
	}
	w.Check(p.Flush(w.Ctx))
}

func TestAHeldKeyBlocksOnlyItselfThroughReleaseAndFailoverUntilItsMessageIsDead(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{Ordered: new(true)})
		proxy := w.AddProxy("proxy")
		p := w.Producer(w.Dial(), ruled)
		if _, err := p.Put(w.Ctx, client.Message{Urgent: true}); !errors.Is(err, client.ErrInvalid) {
			t.Fatalf("an urgent message gave %v", err)
		}
		first := w.Consumer(w.behind(proxy, "first"), ruled, client.ConsumerOptions{Window: 1})
		w.putKeyed(p, 0, "A", "A", "A")
		held := w.want(first, 0, 1)
		second := w.Consumer(w.behind(proxy, "second"), ruled, client.ConsumerOptions{})
		w.putKeyed(p, 3, "B", "C", "", "")
		others := w.Take(second, 4)
		w.failOver(ruled)
		w.wantNothing(second, everyTimeout, "key A is held")
		for _, d := range others {
			d.Ack()
		}

		held.ReleaseAfter(10 * time.Second)
		w.Check(first.Close())
		w.wantNothing(second, 9*time.Second, "key A is delayed")
		w.want(second, 0, 2).Reject("")
		held = w.want(second, 1, 1)
		w.Check(w.Admin.Redrive(w.Ctx, ruled, ""))
		w.wantNothing(second, time.Second, "key A is held")
		held.Ack()
		w.Same("the rest", w.Drain(second, 2), []int{2, 0})
		w.AwaitDrained(ruled)
	})
}

func TestAHeldKeyBlocksNoOtherWithinTheLookAheadAndAllBeyondIt(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(_ *testing.T, w *world) {
		const lookAhead = 100_000
		w.rule(client.DomainSettings{Ordered: new(true)})
		p, s := w.Producer(w.Dial(), ruled), w.Consumer(w.Dial(), ruled, client.ConsumerOptions{})
		w.putKeyed(p, 0, slices.Repeat([]string{"A"}, lookAhead-1)...)
		w.putKeyed(p, lookAhead-1, "B")
		w.putKeyed(p, lookAhead, "C")
		w.want(s, 0, 1)
		last := w.want(s, lookAhead-1, 1)
		w.wantNothing(s, time.Second, "key C is beyond the look-ahead")
		last.Ack()
		w.want(s, lookAhead, 1)
	})
}

func TestEightConsumersThatReleaseAtRandomKeepEachKeysOrderThroughAFailover(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.rule(client.DomainSettings{Ordered: new(true), MaxAttempts: new(0)})
		proxies, rng := []*Proxy{w.AddProxy("left"), w.AddProxy("right")}, rand.New(rand.NewPCG(1, 2))
		keys := make([]string, sized(300, 20_000))
		for i := range keys {
			keys[i] = fmt.Sprint(rng.IntN(1 + rng.IntN(40)))
		}
		w.putKeyed(w.Producer(w.Dial(), ruled), 0, keys...)

		var mu sync.Mutex
		var running sync.WaitGroup
		last, busy, done := map[string]int{}, map[string]bool{}, 0
		ctx, stop := context.WithCancel(context.Background())
		defer running.Wait()
		defer stop()
		for i := range 8 {
			s := w.Consumer(w.behind(proxies[i%2], fmt.Sprint("worker-", i)), ruled, client.ConsumerOptions{})
			running.Go(func() {
				_ = s.Run(ctx, 2, func(_ context.Context, d *client.Delivery) error {
					mu.Lock()
					if busy[d.Key] || Number(d.Message) < last[d.Key] {
						t.Errorf("message %d of key %s came after %d, or during another", Number(d.Message), d.Key, last[d.Key]-1)
					}
					busy[d.Key] = true
					mu.Unlock()
					time.Sleep(5 * time.Millisecond)
					mu.Lock()
					defer mu.Unlock()
					busy[d.Key] = false
					if rng.IntN(5) == 0 {
						d.ReleaseAfter(time.Millisecond)
					} else {
						last[d.Key], done = Number(d.Message)+1, done+1
					}
					return nil
				})
			})
		}
		w.Await("a third is done", func() bool { return w.app(ruled).Lag < len(keys)*2/3 })
		w.failOver(ruled)
		w.AwaitDrained(ruled)
		mu.Lock()
		defer mu.Unlock()
		if done != len(keys) {
			t.Errorf("%d of %d were done", done, len(keys))
		}
	})
}
