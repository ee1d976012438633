package faults

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func identified(n int) client.Message {
	m := Numbered(n)
	m.ID = "id-" + strconv.Itoa(n)
	return m
}

// expectPutByID puts from a new client, so that nothing but the ID can tell a repeat.
func (w *world) expectPutByID(proxy *Proxy, n int, offset uint64, duplicate bool) {
	w.T.Helper()
	at := w.behind(proxy, "producer")
	defer at.Close()
	if got := Must(w.Producer(at, queue).Put(w.Ctx, identified(n)))(w.T); got.Offset != offset || got.Duplicate != duplicate {
		w.T.Fatalf("message %d has the receipt %+v, want offset %d and duplicate %t", n, got, offset, duplicate)
	}
}

func TestAnIDIsRememberedThroughAFailoverAndARestartUntilItsTimeEnds(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		s := w.Consumer(w.behind(proxy, "consumer"), queue, client.ConsumerOptions{})
		start := time.Now()
		w.expectPutByID(proxy, 0, 0, false)
		w.expectPutByID(proxy, 1, 1, false)
		w.Same("the messages", w.Drain(s, 2), []int{0, 1})

		primary, _ := w.Primary(queue)
		w.kill(primary)
		w.expectPutByID(proxy, 1, 1, true)
		w.start(primary)

		// By then the messages are in no log, and only a checkpoint has their IDs.
		w.pass(everyTimeout)
		w.cutPower(nil, w.Nodes...)
		w.start(w.Nodes...)
		w.expectPutByID(proxy, 0, 0, true)

		// A duplicate does not start the time again.
		w.pass(115*time.Second - time.Since(start))
		w.expectPutByID(proxy, 1, 1, true)
		w.pass(10 * time.Second)
		w.expectPutByID(proxy, 1, 2, false)
		w.expectPutByID(proxy, 2, 3, false)
		w.Same("the later messages", w.Drain(s, 2), []int{1, 2})
	})
}

func TestAResentBatchHasTheSameReceiptsForItsDuplicatesAndItsRefusal(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const small = "small/work"
		Must(w.Admin.ApplyDomain(w.Ctx, client.DomainSettings{Name: "small", Mode: client.Priority, MaxMessages: new(int64(5))}))(t)
		proxy := w.AddProxy("proxy")
		const batchBytes = 16 << 10
		p := Must(w.behind(proxy, "producer").Producer(w.Ctx, small, client.ProducerOptions{BatchBytes: batchBytes}))(t)
		_, heal := w.putWithoutReceipt(p)
		// The first two batches leave at once. The third gathers the rest, until the large one fills it.
		puts := []struct{ n, offset int }{{1, 1}, {2, 2}, {1, 1}, {3, 3}, {2, 2}, {4, 4}, {5, -1}, {6, -1}}
		var pending []client.Pending
		for _, put := range puts {
			pending = append(pending, Must(p.PutAsync(w.Ctx, identified(put.n)))(t))
		}
		Must(p.PutAsync(w.Ctx, Padded(7, batchBytes)))(t)
		w.Await("the queue is full", func() bool { return w.Info(small).NextOffset == 5 })
		primary, _ := w.Primary(small)
		w.kill(primary)
		heal()

		seen := map[int]bool{}
		for i, put := range puts {
			receipt, err := pending[i].Wait(w.Ctx)
			if put.offset < 0 && !errors.Is(err, client.ErrQueueFull) ||
				put.offset >= 0 && (err != nil || receipt.Offset != uint64(put.offset) || receipt.Duplicate != seen[put.n]) {
				t.Errorf("put %d ended with %+v and %v", i, receipt, err)
			}
			seen[put.n] = true
		}
		w.Same("the messages", w.Drain(w.Consumer(w.behind(proxy, "consumer"), small, client.ConsumerOptions{}), 5), Numbers(0, 5))
	})
}
