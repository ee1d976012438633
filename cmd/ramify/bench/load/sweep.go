package load

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Visit opens the queue of that number, puts the body in it, takes and acks one message, and returns that one's body.
type Visit func(ctx context.Context, queue int, body []byte) ([]byte, error)

// Sweep visits so many queues, a window of them at a time. Of the plan it uses only Size, Text, Window and Progress.
// Latencies are those of whole visits.
func Sweep(ctx context.Context, plan Plan, queues int, visit Visit) (Result, error) {
	var (
		latencies histogram
		// mu guards bodies and result.
		mu     sync.Mutex
		bodies = newBodyMaker(plan.Size, plan.Text)
		result = Result{Messages: uint64(queues)}
	)
	began := time.Now()
	err := Each(ctx, queues, plan.Window, func(ctx context.Context, queue int) error {
		mu.Lock()
		sent := bytes.Clone(bodies.next(uint64(queue), false, 0))
		mu.Unlock()
		opened := time.Now()
		received, err := visit(ctx, queue, sent)
		if err != nil {
			return err
		}
		latencies.record(time.Since(opened))

		mu.Lock()
		defer mu.Unlock()
		if !bytes.Equal(sent, received) {
			result.Strays++
			return nil
		}
		result.Deliveries++
		if plan.Progress != nil {
			plan.Progress(time.Since(began), result.Deliveries)
		}
		return nil
	})
	result.Elapsed = time.Since(began)
	result.Missing = result.Messages - result.Deliveries
	result.P50, result.P99 = latencies.quantile(0.5), latencies.quantile(0.99)
	return result, err
}

// Each calls do with every number below count, from so many goroutines. The first error ends it.
func Each(ctx context.Context, count, goroutines int, do func(ctx context.Context, i int) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var taken atomic.Int64
	var running sync.WaitGroup
	for range min(goroutines, count) {
		running.Go(func() {
			for i := int(taken.Add(1)) - 1; i < count && ctx.Err() == nil; i = int(taken.Add(1)) - 1 {
				if err := do(ctx, i); err != nil {
					stop(err)
				}
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
