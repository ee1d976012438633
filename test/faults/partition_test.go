package faults

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestTheOthersKeepCommittingWhileANodeCanSendButNotReceive(t *testing.T) {
	t.Parallel()
	deafness := map[string]func(*world, *Node) memnet.Heal{
		"anything": func(w *world, n *Node) memnet.Heal { return w.net.Block(memnet.Anyone, host(n)) },
		// Its links stay up, so the others go on hearing its heartbeats and its calls for votes.
		"other copies": func(w *world, n *Node) memnet.Heal {
			return w.net.Drop(anyNode, host(n), func(f wire.Frame) bool {
				_, fromCopy := f.(wire.PeerFrame)
				return fromCopy
			})
		},
	}
	for what, deafen := range deafness {
		for rank, who := range []string{"the primary", "one replica", "the other replica"} {
			t.Run(who+" does not hear "+what, func(t *testing.T) {
				simulate(t, 3, func(t *testing.T, w *world) {
					proxy, l := w.AddProxy("proxy"), w.newLedger()
					l.keepConsuming(w.behind(proxy, "consumer"), 0)
					stopPutting := l.keepPutting(w.behind(proxy, "producer"))
					deafen(w, w.ranked(queue)[rank])

					// Split votes have no upper bound, so the steady seconds are counted from the first progress.
					w.pass(3 * time.Second)
					l.awaitProgress(20)
					for second := range sized(2, 60) {
						confirmed, delivered := l.confirmed.Load(), l.delivered.Load()
						w.pass(time.Second)
						if l.confirmed.Load() < confirmed+200 || l.delivered.Load() < delivered+200 {
							t.Fatalf("in second %d, %d messages were stored and %d consumed",
								second, l.confirmed.Load()-confirmed, l.delivered.Load()-delivered)
						}
					}
					stopPutting()
					l.verify()
				})
			})
		}
	}
}

func TestAQueueDrainsAfterItsPrimarysLinksHaveFlapped(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy, l := w.AddProxy("proxy"), w.newLedger()
		l.keepConsuming(w.behind(proxy, "consumer-1"), 40)
		l.keepConsuming(w.behind(proxy, "consumer-2"), 40)
		stopPutting := l.keepPutting(w.behind(proxy, "producer"))
		// The outages end before an election, during one, and after the links have timed out.
		outages := []time.Duration{5 * time.Millisecond, 300 * time.Millisecond, time.Second, 1500 * time.Millisecond, 3 * time.Second}
		for flap := range 20 {
			l.awaitProgress(20)
			primary, _ := w.Primary(queue)
			heal := w.net.Freeze(host(primary))
			if flap%2 == 0 {
				heal()
				heal = w.net.Cut(host(primary), memnet.Anyone)
			}
			w.pass(outages[flap%len(outages)])
			heal()
		}
		stopPutting()
		l.verify()
	})
}

func TestTheEndOfAProxysOldUplinkLeavesItsNewOneWhole(t *testing.T) {
	t.Parallel()
	for name, ranks := range map[string][]int{"the primary": {0}, "one replica": {1}, "another replica": {1, 2}} {
		t.Run("to "+name, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				p := w.Producer(w.Dial(), queue)
				var upstream []string
				for _, rank := range ranks {
					upstream = append(upstream, w.ranked(queue)[rank].Addr())
				}
				s := w.Consumer(w.behind(w.AddProxy("proxy", upstream...), "consumer"), queue, client.ConsumerOptions{Priority: 1})
				standby := w.Consumer(w.Dial(), queue, client.ConsumerOptions{})
				w.Put(p, 0, 10)
				held := w.Take(s, 10)

				w.net.Sever("proxy", hostOf(upstream[0]))
				w.Await("the old and the new link overlap", func() bool { return w.app(queue).Consumers == 3 })
				w.Await("the old link has ended", func() bool { return w.app(queue).Consumers == 2 })
				w.pass(everyTimeout)

				if app := w.app(queue); app.Held != 10 || app.Consumers != 2 || s.Prefetched()+standby.Prefetched() > 0 {
					t.Fatalf("the consumer got %d again and the standby %d, with %+v", s.Prefetched(), standby.Prefetched(), app)
				}
				for _, d := range held {
					w.Check(d.AckWait(w.Ctx))
				}
				w.Put(p, 10, 20)
				w.Same("later messages", w.Drain(s, 10), Numbers(10, 20))
				w.AwaitDrained(queue)
			})
		})
	}
}
