package main

import "github.com/ramify-mq/ramify/cmd/ramify/bench"

func replayTable(saved results) string {
	of := func(figure func(*bench.ReplayFigures) float64) string {
		return saved.sample("replay", func(r run) float64 { return figure(partOf(r.Replay)) }).String()
	}
	t := newGrid("figure", "without old readers", "with them")
	addDelay := func(name string, delay func(bench.Delays) float64) {
		t.add(name, of(func(f *bench.ReplayFigures) float64 { return delay(f.Without) }), of(func(f *bench.ReplayFigures) float64 { return delay(f.With) }))
	}
	addDelay("live subscribers: median, ms", func(d bench.Delays) float64 { return d.LiveP50Millis })
	addDelay("live subscribers: p99, ms", func(d bench.Delays) float64 { return d.LiveP99Millis })
	addDelay("other queue: median, ms", func(d bench.Delays) float64 { return d.NeighbourP50Millis })
	addDelay("other queue: p99, ms", func(d bench.Delays) float64 { return d.NeighbourP99Millis })
	t.add("old readers' deliveries/s", "", of(func(f *bench.ReplayFigures) float64 { return f.OldDeliveriesPerSecond }))
	t.add("proxy's peak memory, MiB", "", of(func(f *bench.ReplayFigures) float64 { return float64(f.ProxyPeakRSSBytes) / (1 << 20) }))
	return t.String()
}
