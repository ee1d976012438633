package faults

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func (w *world) expectGap(s *client.Subscriber, live bool) {
	w.T.Helper()
	if event := w.Next(s); event.Gap == nil || event.Gap.Live != live {
		w.T.Fatalf("got the gap %+v and the body %.20q, want a gap with Live %v", event.Gap, event.Body, live)
	}
}

// hearUpToGap returns the numbers of the messages that come before a subscriber's next gap.
func (w *world) hearUpToGap(s *client.Subscriber) (numbers []int) {
	w.T.Helper()
	for event := w.Next(s); event.Gap == nil; event = w.Next(s) {
		numbers = append(numbers, Number(event.Message))
	}
	return numbers
}

func TestAFrozenSubscriberDelaysNoOtherAndWakesToAGap(t *testing.T) {
	freezes := map[string]func(*world) memnet.Heal{
		"its process":     func(w *world) memnet.Heal { return w.net.Freeze("frozen") },
		"its application": func(*world) memnet.Heal { return func() {} },
	}
	for name, freeze := range freezes {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				const (
					bodyBytes          = 48 << 10
					baseline, messages = 50, 1200
					heapAllowed        = 24 << 20
				)
				proxy := w.AddProxy("proxy")
				at := w.DialWith(client.Config{Token: w.Token, Addrs: []string{proxy.Addr()}, Name: "frozen", Timeout: time.Minute})
				frozen := w.Listen(at, broadcast, client.ListenOptions{BufferBytes: 8 << 20})
				awake := w.Listen(w.behind(proxy, "awake"), broadcast, client.ListenOptions{})
				primary, _ := w.Primary(broadcast)
				p := w.Producer(w.Dial(primary.Addr()), broadcast)

				// Latency is on the bubble's clock, where only links and timers take time.
				latencies := func(first, end int) (mean, worst time.Duration) {
					for n := first; n < end; n++ {
						sent := time.Now()
						Must(p.PutAsync(w.Ctx, Padded(n, bodyBytes)))(t)
						w.Same("the next message", w.Hear(awake, 1), []int{n})
						mean, worst = mean+time.Since(sent)/time.Duration(end-first), max(worst, time.Since(sent))
						w.Check(p.Flush(w.Ctx))
					}
					return mean, worst
				}
				usualMean, usualWorst := latencies(0, baseline)
				w.Hear(frozen, baseline)

				before, thaw := liveHeap(), freeze(w)
				if mean, worst := latencies(baseline, messages); mean > usualMean*5/4 || worst > 2*usualWorst {
					t.Errorf("the mean latency went from %v to %v, and the worst from %v to %v", usualMean, mean, usualWorst, worst)
				}
				if grown := liveHeap() - before; grown > heapAllowed {
					t.Errorf("the heap grew by %d bytes", grown)
				}

				thaw()
				early := w.hearUpToGap(frozen)
				w.Same("the messages before the gap", early, Numbers(baseline, baseline+len(early)))
				w.Put(p, messages, messages+1)
				late := w.Hear(frozen, 1)
				w.Same("the messages after the gap", append(late, w.Hear(frozen, messages-late[0])...), Numbers(late[0], messages+1))
			})
		})
	}
}

func TestSubscribersGetAGapBeforeAnyLaterMessageWhenTheirProxyLosesItsUplink(t *testing.T) {
	t.Parallel()
	cuts := map[string]func(*world) memnet.Heal{
		"by a reset": func(w *world) memnet.Heal { return w.net.Cut("proxy", anyNode) },
		"in silence": func(w *world) memnet.Heal { return w.net.Block(anyNode, "proxy") },
	}
	for name, cut := range cuts {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxy := w.AddProxy("proxy")
				subscribers := []*client.Subscriber{
					w.Listen(w.behind(proxy, "near"), broadcast, client.ListenOptions{}),
					w.Listen(w.behind(w.AddProxy("chained", proxy.Addr()), "far"), broadcast, client.ListenOptions{}),
				}
				p := w.Producer(w.Dial(), broadcast)
				w.Put(p, 0, 5)
				for _, s := range subscribers {
					w.Same("before the cut", w.Hear(s, 5), Numbers(0, 5))
				}

				heal := cut(w)
				w.Put(p, 5, 10)
				for _, s := range subscribers {
					w.expectGap(s, false)
					if s.Live() {
						t.Fatal("a subscriber is live without a path")
					}
				}
				heal()
				for _, s := range subscribers {
					w.expectGap(s, true)
				}
				w.Put(p, 10, 15)
				for _, s := range subscribers {
					w.Same("after the gap", w.Hear(s, 5), Numbers(10, 15))
				}
			})
		})
	}
}
