package load

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"
)

// Source stands for the database behind some caches. It has one value, which is a number that only rises.
type Source struct{ version, loads atomic.Uint64 }

// Load is what a cache calls when it lacks the value.
func (s *Source) Load() uint64 {
	s.loads.Add(1)
	return s.version.Load()
}

// Cache keeps the value of a Source. When Invalidate has returned, no cache may serve an older one.
type Cache struct {
	Get        func(ctx context.Context) (uint64, error)
	Invalidate func(ctx context.Context) error
}

// Invalidations changes the value again and again, one change at a time, and has each cache in turn invalidate it. It then reads every cache.
// Of the plan it uses only Duration and Progress. Messages are invalidations, latencies are theirs, and deliveries are the fresh reads after them.
// held is the share of the caches that had the value before a change: only those could have been stale.
func Invalidations(ctx context.Context, plan Plan, source *Source, caches []Cache) (result Result, held float64, err error) {
	defer runtime.KeepAlive(newBallast(len(caches)))
	var latencies histogram
	var misses uint64
	// The first is not timed: a broker that has just started may wait for the leases of an earlier one.
	if err := caches[0].Invalidate(ctx); err != nil {
		return result, 0, err
	}
	if _, err := countStale(ctx, source, caches, 0); err != nil {
		return result, 0, err
	}
	for began := time.Now(); result.Messages == 0 || result.Elapsed < plan.Duration; result.Elapsed = time.Since(began) {
		writer := int(result.Messages % uint64(len(caches)))
		loads := source.loads.Load()
		if _, err := countStale(ctx, source, caches, 0); err != nil {
			return result, 0, err
		}
		misses += source.loads.Load() - loads

		source.version.Add(1)
		called := time.Now()
		if err := caches[writer].Invalidate(ctx); err != nil {
			return result, 0, fmt.Errorf("invalidating through cache %d: %w", writer, err)
		}
		latencies.record(time.Since(called))
		// The caches that are read first have had least time, so the first is another each time.
		stale, err := countStale(ctx, source, caches, writer+1)
		if err != nil {
			return result, 0, err
		}
		result.Messages++
		result.Stale += stale
		result.Deliveries += uint64(len(caches)) - stale
		if plan.Progress != nil {
			plan.Progress(result.Elapsed, result.Deliveries)
		}
	}
	result.P50, result.P99 = latencies.quantile(0.5), latencies.quantile(0.99)
	return result, 1 - float64(misses)/float64(result.Deliveries+result.Stale), nil
}

// countStale reads every cache, beginning with one of them.
func countStale(ctx context.Context, source *Source, caches []Cache, first int) (stale uint64, err error) {
	for n := range caches {
		i := (first + n) % len(caches)
		version, err := caches[i].Get(ctx)
		if err != nil {
			return stale, fmt.Errorf("reading cache %d: %w", i, err)
		}
		if version != source.version.Load() {
			stale++
		}
	}
	return stale, nil
}
