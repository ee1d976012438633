package faults

import (
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// putWithoutReceipt stores message 0, and loses its receipts until heal is called.
func (w *world) putWithoutReceipt(p *client.Producer) (pending client.Pending, heal memnet.Heal) {
	w.T.Helper()
	var lost atomic.Bool
	heal = w.net.Drop("proxy", "producer", func(f wire.Frame) bool {
		_, isReceipt := f.(*wire.Receipt)
		lost.Store(lost.Load() || isReceipt)
		return isReceipt
	})
	pending = Must(p.PutAsync(w.Ctx, Numbered(0)))(w.T)
	w.Await("the receipt is lost", lost.Load)
	return pending, heal
}

func (w *world) expectOffset(pending client.Pending, want uint64) {
	w.T.Helper()
	if got := Must(pending.Wait(w.Ctx))(w.T).Offset; got != want {
		w.T.Fatalf("the receipt has offset %d, want %d", got, want)
	}
}

func TestAPutWhoseReceiptIsLostBeforeAFailoverIsStoredOnce(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		p := w.Producer(w.behind(proxy, "producer"), queue)
		pending, heal := w.putWithoutReceipt(p)
		primary, _ := w.Primary(queue)
		w.kill(primary)
		heal()

		w.expectOffset(pending, 0)
		w.Put(p, 1, 3)
		w.Same("the messages", w.Drain(w.Consumer(w.behind(proxy, "consumer"), queue, client.ConsumerOptions{}), 3), Numbers(0, 3))
	})
}

func TestAPutWhoseReceiptIsLostIsNotStoredAgainAfterItWasConsumedAndAllNodesRestarted(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		p := w.Producer(w.behind(proxy, "producer"), queue)
		s := w.Consumer(w.behind(proxy, "consumer"), queue, client.ConsumerOptions{})
		pending, heal := w.putWithoutReceipt(p)
		w.Check(w.Take(s, 1)[0].AckWait(w.Ctx))
		// By then the put is in no log, and only a checkpoint remembers it.
		w.pass(everyTimeout)
		w.cutPower(nil, w.Nodes...)
		heal()
		w.start(w.Nodes...)

		w.expectOffset(pending, 0)
		w.expectOffset(Must(p.PutAsync(w.Ctx, Numbered(1)))(t), 1)
		w.Same("the next message", w.Drain(s, 1), []int{1})
	})
}

func TestABatchThatIsDroppedOnItsWayIsStoredBeforeTheOneBehindIt(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"producer", "proxy", anyNode} {
		t.Run("from "+from, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxy := w.AddProxy("proxy")
				p := w.Producer(w.behind(proxy, "producer"), queue)
				for n := range 4 {
					Must(p.Put(w.Ctx, Numbered(n)))(t)
				}
				var dropped atomic.Bool
				w.net.Drop(from, memnet.Anyone, func(f wire.Frame) bool {
					put, isPut := f.(*wire.Put)
					return isPut && put.Seq == 5 && !dropped.Swap(true)
				})
				fifth := Must(p.PutAsync(w.Ctx, Numbered(4)))(t)
				w.Await("the fifth batch is dropped", dropped.Load)
				sixth := Must(p.PutAsync(w.Ctx, Numbered(5)))(t)

				w.expectOffset(sixth, 5)
				w.expectOffset(fifth, 4)
				w.Put(p, 6, 8)
				w.Same("the messages", w.Drain(w.Consumer(w.behind(proxy, "consumer"), queue, client.ConsumerOptions{}), 8), Numbers(0, 8))
			})
		})
	}
}
