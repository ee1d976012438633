package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"
)

const (
	watchInterval                      = 200 * time.Millisecond
	ballastForEachConsumer, maxBallast = 256 << 10, 256 << 20
)

var errStalled = errors.New("the broker stopped answering")

// Run puts messages as the plan says, and returns when all are received, or when none has been for the plan's
// patience. Faulty deliveries are no error: they are in the result. It needs at least one consumer.
func Run(ctx context.Context, plan Plan, producer Producer, consumers []Consumer) (Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer runtime.KeepAlive(newBallast(len(consumers)))
	r := newReceivers(plan, len(consumers))
	var starting, running sync.WaitGroup
	starting.Add(len(consumers))
	for i, consume := range consumers {
		running.Go(func() {
			starting.Done()
			err := consume(ctx, r.tallies[i])
			stop(fmt.Errorf("consumer %d ended: %w", i, cmp.Or(err, errors.New("it was closed"))))
		})
	}
	starting.Wait()
	bodies := newBodyMaker(plan.Size, plan.Text)

	began := time.Now()
	running.Go(func() { stop(watch(ctx, plan, r)) })
	messages, err := produce(ctx, plan, r, producer, bodies)
	if err == nil {
		err = producer.Flush(ctx)
	}
	if err == nil {
		_, err = r.await(ctx, messages)
	}
	elapsed := time.Since(began)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	stop(nil)
	running.Wait()

	result := r.result(messages)
	result.Elapsed = elapsed
	if errors.Is(err, errStalled) && result.Missing > 0 {
		err = nil
	}
	return result, err
}

// newBallast keeps the collector from dominating a run, for every broker alike. This process stands for thousands of
// clients, and each collection scans the stacks of them all. Memory that is never touched counts as live,
// so for as long as it is kept, that much more garbage may gather between collections.
func newBallast(consumers int) []byte {
	return make([]byte, min(consumers*ballastForEachConsumer, maxBallast))
}

func produce(ctx context.Context, plan Plan, r *receivers, producer Producer, bodies *bodyMaker) (messages uint64, err error) {
	var pacing schedule = newWindow(plan, r)
	if plan.Rate > 0 {
		alarm, err := newAlarm()
		if err != nil {
			return 0, err
		}
		defer alarm.close()
		pacing = newPace(plan, r.start, alarm)
	}
	for seq := uint64(0); ; seq++ {
		permit, err := pacing.await(ctx, seq)
		if err == nil {
			err = producer.Put(ctx, seq, bodies.next(seq, permit.marked || permit.last, permit.due))
		}
		if err != nil {
			return seq, err
		}
		if permit.last {
			return seq + 1, nil
		}
	}
}

// watch shows progress until ctx ends, or until there has been none for too long.
func watch(ctx context.Context, plan Plan, r *receivers) error {
	patience := cmp.Or(plan.Patience, defaultPatience)
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	began := time.Now()
	for deliveries, moved := uint64(0), began; time.Since(moved) < patience; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if now := r.reachedInSum(); now != deliveries {
			deliveries, moved = now, time.Now()
		}
		if plan.Progress != nil {
			plan.Progress(time.Since(began), deliveries)
		}
	}
	return fmt.Errorf("%w for %v", errStalled, patience)
}

// Pause finds the longest time without a receipt while one was owed. One goroutine uses it at a time.
type Pause struct {
	Longest     time.Duration
	lastReceipt time.Time
}

// Note is called for each receipt, in order, with the times of the put and of the receipt.
func (p *Pause) Note(put, receipt time.Time) {
	p.Longest = max(p.Longest, min(receipt.Sub(put), receipt.Sub(p.lastReceipt)))
	p.lastReceipt = receipt
}
