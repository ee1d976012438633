package faults

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func largeSegments(config *server.NodeConfig) { config.SegmentBytes = 4 << 20 }

func TestAConsumerKeepsPaceWithAProducerThatPutsFlatOut(t *testing.T) {
	if testing.Short() {
		t.Skip("it moves too many bytes for the race detector")
	}
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const window = 1000
		at := w.behind(w.AddProxy("proxy"), "client")
		p, s := w.Producer(at, queue), w.Consumer(at, queue, client.ConsumerOptions{Window: window})
		w.repeat(func(stopping context.Context) error {
			return s.Run(stopping, 1, func(context.Context, *client.Delivery) error { return nil })
		})
		worstLag := 0
		stopWatching := w.repeat(func(context.Context) error {
			info, err := w.Admin.Queue(w.Ctx, queue)
			if err == nil {
				worstLag = max(worstLag, info.Apps[0].Lag)
			}
			return err
		})
		for n := range sized(6000, 100_000) {
			Must(p.PutAsync(w.Ctx, Padded(n, 4<<10)))(t)
		}
		w.Check(p.Flush(w.Ctx))
		stopWatching()
		if worstLag > 2*window {
			t.Fatalf("the consumer fell %d messages behind", worstLag)
		}
		w.AwaitDrained(queue)
	}, largeSegments)
}

func TestAnAckOvertakesThePutsThatWaitOnItsLink(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const batches = 16
		at := w.behind(w.AddProxy("proxy"), "client")
		p := Must(at.Producer(w.Ctx, queue, client.ProducerOptions{BufferBytes: 32 << 20}))(t)
		s := w.Consumer(at, queue, client.ConsumerOptions{Limit: 1})
		w.Put(p, 0, 1)
		d := w.Take(s, 1)[0]

		w.net.Delay("client", "proxy", 50*time.Millisecond)
		var pending []client.Pending
		for n := range batches {
			pending = append(pending, Must(p.PutAsync(w.Ctx, Padded(n, 512<<10)))(t))
		}
		Must(pending[0].Wait(w.Ctx))(t)
		w.Check(d.AckWait(w.Ctx))
		if stored := w.Info(queue).NextOffset; stored > batches/4 {
			t.Fatalf("the ack was committed only when %d of %d batches were stored", stored, batches)
		}
		w.Check(p.Flush(w.Ctx))
	}, largeSegments)
}

// ackingCost is what the whole cluster allocates and what one node writes, for each message, to take a backlog
// and ack it in an order, a hundred messages at a time.
func ackingCost(t *testing.T, messages int, order func([]*client.Delivery)) (allocated, written int64) {
	simulate(t, 3, func(_ *testing.T, w *world) {
		at := w.behind(w.AddProxy("proxy"), "client")
		w.Put(w.Producer(at, queue), 0, messages)
		var logged atomic.Int64
		w.net.Watch(anyNode, host(w.ranked(queue)[1]), func(f wire.Frame) {
			if message, ok := f.(*wire.Raft); ok {
				for _, entry := range message.Entries {
					logged.Add(int64(len(entry.Data)))
				}
			}
		})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		held := w.Take(w.Consumer(at, queue, client.ConsumerOptions{Window: messages}), messages)
		order(held)
		for some := range slices.Chunk(held, 100) {
			for _, d := range some {
				d.Ack()
			}
			w.Check(some[0].AckWait(w.Ctx))
		}
		runtime.ReadMemStats(&after)
		allocated, written = int64(after.TotalAlloc-before.TotalAlloc)/int64(messages), logged.Load()/int64(messages)
		w.AwaitDrained(queue)
	}, largeSegments)
	return allocated, written
}

func TestSlowlyAckingInRandomOrderCostsAboutAsMuchAsInOrder(t *testing.T) {
	slow(t)
	shuffle := func(held []*client.Delivery) {
		rand.Shuffle(len(held), func(i, j int) { held[i], held[j] = held[j], held[i] })
	}
	messages := sized(20_000, 500_000)
	inOrder, writtenInOrder := ackingCost(t, messages, func([]*client.Delivery) {})
	atRandom, writtenAtRandom := ackingCost(t, messages, shuffle)
	// An offset that is in no range with others takes a few bytes of its own.
	if atRandom > 3*inOrder || writtenAtRandom > writtenInOrder+8 {
		t.Errorf("a message allocates %d bytes and writes %d in order, and %d and %d at random", inOrder, writtenInOrder, atRandom, writtenAtRandom)
	}
	if ofFewer, _ := ackingCost(t, messages/10, shuffle); atRandom > ofFewer*3/2 {
		t.Errorf("a message allocates %d bytes, and %d among a tenth as many holes", atRandom, ofFewer)
	}
}

func TestSlowlyAMatchBehindAMillionThatMatchNobodyComesWithoutReadingThem(t *testing.T) {
	slow(t)
	t.Parallel()
	smallCache := func(config *server.NodeConfig) { config.Memory = 64 << 20 }
	simulate(t, 3, func(t *testing.T, w *world) {
		unmatched := sized(300_000, 1_000_000)
		proxy := w.AddProxy("proxy")
		s := w.Consumer(w.behind(proxy, "consumer"), queue, client.ConsumerOptions{Topic: "rare"})
		p := w.Producer(w.behind(proxy, "producer"), queue)
		for range unmatched {
			Must(p.PutAsync(w.Ctx, client.Message{Topic: "common", Body: []byte("unwanted")}))(t)
		}
		w.Check(p.Flush(w.Ctx))
		// The filter's first pass, the scrub and compaction read the disk too, and must be over.
		w.pass(everyTimeout)
		primary, _ := w.Primary(queue)
		var reads atomic.Int64
		w.disk(primary).SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpRead {
				reads.Add(1)
			}
			return nil
		})
		getsAtOnce := func(n int) {
			t.Helper()
			Must(p.Put(w.Ctx, client.Message{Topic: "rare", Body: Numbered(n).Body}))(t)
			w.Same("the match", w.Drain(s, 1), []int{n})
			if reads.Load() > 0 {
				t.Fatalf("match %d took %d reads from disk", n, reads.Load())
			}
		}
		getsAtOnce(1)
		w.net.Cut("consumer", "proxy")()
		getsAtOnce(2)
		w.net.Cut("proxy", anyNode)()
		getsAtOnce(3)

		// A new filter does read the backlog. While it is stuck at that, a queue in the same loop goes on.
		neighbour, at := w.neighbourOf(queue), w.behind(proxy, "neighbour")
		stuck := make(chan struct{})
		unstick := sync.OnceFunc(func() { close(stuck) })
		defer unstick()
		w.disk(primary).SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpRead && reads.Add(1) == 1 {
				<-stuck
			}
			return nil
		})
		Must(p.Put(w.Ctx, client.Message{Topic: "new", Body: Numbered(4).Body}))(t)
		newcomer := w.Consumer(at, queue, client.ConsumerOptions{Topic: "new"})
		w.Await("the backlog is read", func() bool { return reads.Load() > 0 })
		w.Put(w.Producer(at, neighbour), 0, 100)
		w.Same("the neighbour's messages", w.Drain(w.Consumer(at, neighbour, client.ConsumerOptions{}), 100), Numbers(0, 100))
		unstick()
		w.Same("the newcomer's match", w.Drain(newcomer, 1), []int{4})
	}, largeSegments, smallCache)
}
