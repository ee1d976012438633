package bench

import (
	"context"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// CoherentFigures says how much the check for stale values is worth. The report's latencies are those of Invalidate.
type CoherentFigures struct {
	// HeldPercent is the share of the caches that were live and had the value before an invalidation.
	HeldPercent float64 `json:"held_percent"`
}

func (j job) measureCoherent(ctx context.Context, s *target, queue string, report *Report) error {
	ctx, cancel := context.WithTimeout(ctx, j.Duration+bulkPatience)
	defer cancel()
	if err := s.findPrimary(ctx, queue); err != nil {
		return err
	}
	const key = "7"
	var source load.Source
	fetch := func(context.Context, string) (uint64, error) { return source.Load(), nil }
	caches, err := openEach(ctx, j, s, func(ctx context.Context, c *client.Client, _ int) (load.Cache, error) {
		cache, err := client.NewCache(ctx, c, queue, fetch, client.CacheOptions{})
		return load.Cache{
			Get:        func(ctx context.Context) (uint64, error) { return cache.Get(ctx, key) },
			Invalidate: func(ctx context.Context) error { return cache.Invalidate(ctx, key) },
		}, err
	})
	if err != nil {
		return err
	}
	_, _, err = s.measure(report, func() (load.Result, error) {
		result, held, err := load.Invalidations(ctx, j.plan("measuring"), &source, caches)
		report.Coherent = &CoherentFigures{HeldPercent: rounded(100 * held)}
		return result, err
	})
	return err
}
