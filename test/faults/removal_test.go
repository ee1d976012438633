package faults

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAcksOnTheirWayToARemovedQueueSettleNothingInItsSuccessor(t *testing.T) {
	for name, reconnects := range map[string]bool{"held up on their link": false, "resent on a new link": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxy := w.AddProxy("proxy")
				old := w.Consumer(w.behind(proxy, "worker"), queue, client.ConsumerOptions{})
				w.Put(w.Producer(w.Dial(), queue), 0, 10)
				held := w.Take(old, 10)
				heal := w.net.Block("worker", "proxy")
				if reconnects {
					heal()
					heal = w.net.Cut("worker", "proxy")
				}
				for _, d := range held {
					d.Ack()
				}

				w.Check(w.Admin.RemoveQueue(w.Ctx, queue))
				at := w.behind(proxy, "newcomer")
				w.Put(w.Producer(at, queue), 100, 110)
				heal()
				if err := held[9].AckWait(w.Ctx); err == nil {
					t.Error("an ack to a removed queue was confirmed")
				}
				for _, err := range old.Messages(w.Ctx) {
					if !errors.Is(err, client.ErrNotFound) {
						t.Fatalf("the old consumer got %v", err)
					}
				}
				w.pass(everyTimeout)
				for i, d := range w.Take(w.Consumer(at, queue, client.ConsumerOptions{}), 10) {
					if Number(d.Message) != 100+i || d.Offset != uint64(i) {
						t.Fatalf("got message %d at offset %d", Number(d.Message), d.Offset)
					}
				}
			})
		})
	}
}

func TestARemovalThatIsCutShortIsFinishedAndFreesTheDisk(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		// The partition must not be led by the node that is asked, which is the topology's.
		doomed, at := queue, w.Dial(w.Nodes[0].Addr())
		for ; w.Producer(at, doomed) != nil && w.Info(doomed).Primary == w.Nodes[0].Name(); doomed += "x" {
		}
		p := w.Producer(at, doomed)
		for n := range 200 {
			Must(p.PutAsync(w.Ctx, Padded(n, 10_000)))(t)
		}
		w.Check(p.Flush(w.Ctx))
		full := w.disk(w.Nodes[2]).UsedBytes()

		heal := w.net.Drop(host(w.Nodes[0]), anyNode, isCall("partition.change", ""))
		ctx, cancel := context.WithTimeout(w.Ctx, time.Second)
		defer cancel()
		if err := at.Admin().RemoveQueue(ctx, doomed); !errors.Is(err, client.ErrUnreachable) {
			t.Fatalf("a removal that the partition has not heard of gave %v", err)
		}
		w.kill(w.Nodes...)
		heal()
		w.start(w.Nodes...)
		w.pass(3 * everyTimeout)
		for _, n := range w.Nodes {
			if used := w.disk(n).UsedBytes(); used > full/4 {
				t.Errorf("%s still uses %d of %d bytes", n.Name(), used, full)
			}
		}
	})
}

func TestAPurgeDropsWhatIsHeldOrDelayedAndOutlivesAFailover(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const orders = "fanout/orders"
		at := w.behind(w.AddProxy("proxy"), "apps")
		purged := w.Consumer(at, orders, client.ConsumerOptions{App: "purged", Window: 5})
		spared := w.Consumer(at, orders, client.ConsumerOptions{App: "spared", Window: 5})
		p := w.Producer(at, orders)
		w.Put(p, 0, 20)
		held := w.Take(purged, 2)
		held[0].Release()

		w.Check(w.Admin.Purge(w.Ctx, orders, client.PurgeOptions{App: "purged"}))
		w.pass(everyTimeout)
		if err := held[1].AckWait(w.Ctx); !errors.Is(err, client.ErrNotHeld) {
			t.Errorf("the ack of a purged message gave %v", err)
		}
		w.Put(p, 20, 30)
		w.Same("the purged app", w.Drain(purged, 10), Numbers(20, 30))
		w.Same("the other app", w.Drain(spared, 10), Numbers(0, 10))

		w.Check(w.Admin.Purge(w.Ctx, orders, client.PurgeOptions{}))
		w.kill(w.ranked(orders)[0])
		w.pass(everyTimeout)
		w.Put(p, 30, 31)
		w.Same("after the whole queue's purge", w.Drain(spared, 1), []int{30})
		if info := w.Info(orders); info.Messages > 11 {
			t.Fatalf("the queue keeps %d messages", info.Messages)
		}
	})
}

func TestARepeatedRemovalOrPurgeSparesWhatCameAfterIt(t *testing.T) {
	for method, remove := range map[string]func(context.Context, client.Admin) error{
		wire.MethodQueueRm:    func(ctx context.Context, a client.Admin) error { return a.RemoveQueue(ctx, queue) },
		wire.MethodQueuePurge: func(ctx context.Context, a client.Admin) error { return a.Purge(ctx, queue, client.PurgeOptions{}) },
	} {
		t.Run(method, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, w *world) {
				w.Put(w.Producer(w.Dial(), queue), 0, 10)
				at := w.Dial()
				w.loseFirstAnswer(remove, func() { w.Put(w.Producer(at, queue), 10, 20) })
				w.Same("what was put afterwards", w.Drain(w.Consumer(at, queue, client.ConsumerOptions{}), 10), Numbers(10, 20))
			})
		})
	}
}

func TestAClientThatWasAwayDoesNotMakeARemovedQueueAgain(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		s := w.Consumer(w.behind(w.AddProxy("proxy"), "away"), queue, client.ConsumerOptions{})
		heal := w.net.Cut("away", "proxy")
		w.Check(w.Admin.RemoveQueue(w.Ctx, queue))
		heal()
		for _, err := range s.Messages(w.Ctx) {
			if queues := Must(w.Admin.Queues(w.Ctx))(t); !errors.Is(err, client.ErrNotFound) || len(queues) > 0 {
				t.Fatalf("the consumer got %v, and the queues are %+v", err, queues)
			}
		}
	})
}
