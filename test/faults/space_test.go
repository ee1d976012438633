package faults

import (
	"fmt"
	"math"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestSlowlyOneHeldMessagePinsNoLogAndReachesNodesThatComeLater(t *testing.T) {
	slow(t)
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const budget, bodyBytes, together = 32 * segmentBytes, 4 << 10, 10
		at := w.behind(w.AddProxy("proxy"), "client")
		w.Put(w.Producer(at, queue), 0, 1)
		queues := []string{queue, w.neighbourOf(queue)}
		var producers []*client.Producer
		var consumers []*client.Consumer
		for _, name := range queues {
			producers, consumers = append(producers, w.Producer(at, name)), append(consumers, w.Consumer(at, name, client.ConsumerOptions{}))
		}
		w.Take(consumers[0], 1)

		for round := range 10 * budget / (together * bodyBytes) {
			for n := range together {
				Must(producers[round%2].PutAsync(w.Ctx, Padded(1+n, bodyBytes)))(t)
			}
			w.Same("the passing messages", w.Drain(consumers[round%2], together), Numbers(1, 1+together))
			for name, disk := range w.disks {
				if used := disk.UsedBytes(); used > budget {
					t.Fatalf("in round %d, %s uses %d bytes", round, name, used)
				}
			}
		}
		w.Check(at.Close())

		// In the end no copy is left that saw the message put.
		for _, n := range w.Nodes {
			w.wipe(n)
			w.AwaitHealth()
		}
		w.Same("the held message", w.Drain(w.Consumer(w.Dial(), queue, client.ConsumerOptions{}), 1), []int{0})
		w.AwaitDrained(queue)
	})
}

func TestSlowlyAttachingAndDetachingLeavesDiskAndMemoryFlat(t *testing.T) {
	slow(t)
	simulate(t, 3, func(t *testing.T, w *world) {
		const clients = 20
		proxy := w.AddProxy("proxy")
		var crowd []*client.Client
		for i := range clients {
			crowd = append(crowd, w.behind(proxy, fmt.Sprint("client-", i)))
		}
		// Every attachment brings a filter and a priority of its own, which is the most that could be left behind.
		attached := 0
		churn := func(times int) {
			for end := attached + times; attached < end; attached += clients {
				var attaching sync.WaitGroup
				for i, at := range crowd {
					attaching.Go(func() {
						s, err := at.Consumer(w.Ctx, queue, client.ConsumerOptions{Filter: fmt.Sprint("n == ", attached+i), Priority: attached + i})
						if err == nil {
							err = s.Close()
						}
						if err != nil {
							t.Error(err)
						}
					})
				}
				attaching.Wait()
				// Each renewal stays on the heap until the test ends.
				if attached%1000 == 0 {
					w.RenewPatience()
				}
			}
		}
		// Disk and heap rise with the log's tail and fall at each checkpoint, which comes about every 4,000
		// attachments. Only their lowest over such a round can be compared.
		const samples, apart = 10, 500
		lowest := func() (disk, heap int64) {
			disk, heap = math.MaxInt64, math.MaxInt64
			for range samples {
				churn(apart)
				w.pass(everyTimeout)
				var used int64
				for _, d := range w.disks {
					used += d.UsedBytes()
				}
				disk, heap = min(disk, used), min(heap, liveHeap())
			}
			return disk, heap
		}
		const warmUp = 2000
		times := sized(10_000, 100_000)
		churn(warmUp)
		diskBefore, heapBefore := lowest()
		churn(times)
		disk, heap := lowest()
		if disk-diskBefore > 3*segmentBytes || heap-heapBefore > 512<<10 {
			t.Fatalf("%d attachments grew the disks by %d bytes and the heap by %d", times, disk-diskBefore, heap-heapBefore)
		}
	})
}
