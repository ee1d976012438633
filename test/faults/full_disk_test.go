package faults

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// fillDisks leaves not a byte free, as another program would.
func (w *world) fillDisks(nodes ...*Node) (makeRoom func()) {
	for _, n := range nodes {
		const ample = 1 << 40
		w.disk(n).SetCapacity(ample)
		w.disk(n).SetCapacity(ample - Must(w.disk(n).FreeBytes(dataDir))(w.T))
	}
	return func() {
		for _, n := range nodes {
			w.disk(n).SetCapacity(0)
		}
	}
}

// putUntil puts one message at a time until one ends as wanted, and lets any other be stored or refused for want of room.
func (w *world) putUntil(want error, put func() error) {
	w.T.Helper()
	w.Await("a put ends as it should", func() bool {
		err := put()
		if full := errors.Is(err, client.ErrQueueFull) && strings.Contains(err.Error(), "disk"); err != nil && !full {
			w.T.Fatalf("a put was neither stored nor refused for a full disk: %v", err)
		}
		return errors.Is(err, want)
	})
}

func TestAFullDiskRefusesPutsAndTakesAcksUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	for name, full := range map[string]struct{ nodes, first, end int }{
		"of a lone node": {1, 0, 1}, "of every node": {3, 0, 3}, "of both replicas": {3, 1, 3},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, full.nodes, func(t *testing.T, w *world) {
				proxy, l := w.AddProxy("proxy"), w.newLedger()
				p := l.producer(w.behind(proxy, "producer"))
				put := func() error {
					_, err := p.put(w.Ctx, 1)
					return err
				}
				Must(p.put(w.Ctx, 100))(t)

				makeRoom := w.fillDisks(w.ranked(queue)[full.first:full.end]...)
				w.putUntil(client.ErrQueueFull, put)
				s := l.consumer(w.behind(proxy, "consumer"), 10)
				for range 50 {
					w.Check(s.ackWait(w.Ctx, Must(s.take(w.Ctx))(t)))
				}
				w.Check(s.Close())
				w.pass(everyTimeout)

				makeRoom()
				w.putUntil(nil, put)
				for _, n := range w.Nodes {
					w.Check(failure(n))
				}
				l.drainAndVerify(w.behind(proxy, "consumer"))
			})
		})
	}
}

func TestPutsResumeWhenConsumersHaveFreedTheDiskThatTheyFilled(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.disk(w.Nodes[0]).SetCapacity(24 * segmentBytes)
		l, at := w.newLedger(), w.Dial()
		p := l.producer(at)
		put := func() error {
			_, err := p.put(w.Ctx, 4)
			return err
		}
		w.putUntil(client.ErrQueueFull, put)
		l.keepConsuming(at, 0)
		w.putUntil(nil, put)
		w.Check(failure(w.Nodes[0]))
		l.verify()
	})
}

func TestABatchBehindOneThatWasRefusedIsRefusedToo(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		p, probe := w.Producer(w.behind(proxy, "producer"), queue), w.Producer(w.Dial(), w.neighbourOf(queue))
		putProbe := func() error {
			_, err := probe.Put(w.Ctx, Padded(0, 1000))
			return err
		}
		for n := range 4 {
			Must(p.Put(w.Ctx, Numbered(n)))(t)
		}
		makeRoom := w.fillDisks(w.Nodes...)
		w.putUntil(client.ErrQueueFull, putProbe)

		// The producer hears of nothing until the sixth batch has met a disk with room.
		var receipts atomic.Int64
		w.net.Watch("proxy", "producer", func(f wire.Frame) {
			if _, ok := f.(*wire.Receipt); ok {
				receipts.Add(1)
			}
		})
		tell := w.net.Block("proxy", "producer")
		fifth := Must(p.PutAsync(w.Ctx, Numbered(4)))(t)
		w.Await("the fifth batch is answered", func() bool { return receipts.Load() == 1 })
		makeRoom()
		w.putUntil(nil, putProbe)
		sixth := Must(p.PutAsync(w.Ctx, Numbered(5)))(t)
		w.Await("the sixth batch is answered", func() bool { return receipts.Load() == 2 })
		tell()

		for _, pending := range []client.Pending{fifth, sixth} {
			if _, err := pending.Wait(w.Ctx); !errors.Is(err, client.ErrQueueFull) {
				t.Fatalf("got %v, want a refusal", err)
			}
		}
		w.expectOffset(Must(p.PutAsync(w.Ctx, Numbered(6)))(t), 4)
		w.Same("the messages", w.Drain(w.Consumer(w.Dial(), queue, client.ConsumerOptions{}), 5), []int{0, 1, 2, 3, 6})
	})
}

func TestAPurgeFreesAFullDisk(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		p := w.Producer(w.Dial(), queue)
		put := func() error {
			_, err := p.Put(w.Ctx, Padded(0, 1000))
			return err
		}
		for range 1000 {
			w.Check(put())
		}
		w.fillDisks(w.Nodes...)
		w.putUntil(client.ErrQueueFull, put)
		w.Check(w.Admin.Purge(w.Ctx, queue, client.PurgeOptions{}))
		w.putUntil(nil, put)
		for _, n := range w.Nodes {
			w.Check(failure(n))
		}
	})
}

func TestHistoryGivesWayToAFullDiskBeforeAPutIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves too many bytes for the race detector")
	}
	t.Parallel()
	for name, full := range map[string]struct{ nodes, first int }{"of a lone node": {1, 0}, "of every node": {3, 0}, "of one replica": {3, 2}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, full.nodes, func(t *testing.T, w *world) {
				const orders, capacity = "fanout/orders", 48 * segmentBytes
				at := w.Dial()
				p, s := w.Producer(at, orders), w.Consumer(at, orders, client.ConsumerOptions{App: "quick"})
				for _, n := range w.ranked(orders)[full.first:] {
					w.disk(n).SetCapacity(capacity)
				}
				const size, messages = 4000, 3 * capacity / 4000
				for n := range messages {
					Must(p.Put(w.Ctx, Padded(n, size)))(t)
					w.Same("the app", w.Drain(s, 1), []int{n})
					w.pass(20 * time.Millisecond)
				}
				w.awaitWarning(client.WarnHistoryDropped)
				w.AwaitHealth()

				// The oldest have gone, and no more of them than the disk needed.
				late := w.Consumer(at, orders, client.ConsumerOptions{App: "late"})
				first := w.Drain(late, 1)[0]
				if kept := (messages - first) * size; kept > capacity || kept < capacity/3 {
					t.Errorf("%d bytes are kept on a disk of %d", kept, capacity)
				}
				w.Same("the history", w.Drain(late, messages-first-1), Numbers(first+1, messages))
			})
		})
	}
}
