package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/ramify-mq/ramify/bench/netlab"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// series is one paced load with ever more consumers behind the same proxies.
type series struct {
	workload, consumers string
	rate                int
	counts              []int
	// base is the count that the others are compared with.
	base int
}

const scaleConnections = 50

var (
	subscriberSeries = series{workload: "crowd", consumers: "subscribers", rate: 50, counts: []int{50, 5000, 50_000}, base: 50}
	appSeries        = series{workload: "apps", consumers: "apps", rate: 100, counts: []int{1, 5, 50, 500}, base: 5}
)

func (s series) trialName(count int) string {
	return fmt.Sprintf("scale: %d %s at %d/s", count, s.consumers, s.rate)
}

func scaleStudy() group {
	g := group{name: "scale"}
	for _, s := range []series{subscriberSeries, appSeries} {
		for _, count := range s.counts {
			options := bench.Options{Workload: s.workload, Rate: s.rate, Subscribers: count, Connections: scaleConnections}
			if s.workload == "apps" {
				options.Subscribers, options.Apps = 0, count
			}
			g.trials = append(g.trials, trial{name: s.trialName(count), isolated: true,
				measure: func(ctx context.Context, l *lab) (run, error) { return l.countWireBytes(ctx, options) }})
		}
	}
	return g
}

// countWireBytes gives each node a host of its own, so that the kernel counts what the primary sends.
func (l *lab) countWireBytes(ctx context.Context, options bench.Options) (r run, err error) {
	options.Binary, options.Duration = l.Binary, l.Duration
	if options.Place, err = netlab.Switched("node-1", "node-2", "node-3", "proxy-1", "proxy-2"); err != nil {
		return r, err
	}
	options.Around = func(_ *launch.Cluster, primary *launch.Process, timed func() error) error {
		before, beforeErr := netlab.SentBytes(primary.Pid())
		err := timed()
		after, afterErr := netlab.SentBytes(primary.Pid())
		r.PrimaryWireBytes = after - before
		return errors.Join(err, beforeErr, afterErr)
	}
	r.Report, err = bench.Run(ctx, options)
	return r, err
}

func scaleTable(saved results) string {
	cpu := func(r run) float64 { return valueOf(r.PrimaryCPUMicrosPerMessage) }
	wire := func(r run) float64 { return float64(r.PrimaryWireBytes) / float64(r.Messages) }
	disk := func(r run) float64 { return valueOf(r.DiskBytesPerMessage) }
	t := newGrid("load", "consumers", "median, ms", "primary's CPU, µs", "ratio", "primary's bytes sent", "ratio", "disk, bytes on 3 nodes")
	for _, s := range []series{subscriberSeries, appSeries} {
		for _, count := range s.counts {
			of := func(figure func(run) float64) (sample, float64) {
				here := saved.sample(s.trialName(count), figure)
				return here, here.median() / saved.sample(s.trialName(s.base), figure).median()
			}
			cpuHere, cpuRatio := of(cpu)
			wireHere, wireRatio := of(wire)
			var onDisk string
			if s.workload == "apps" {
				onDisk = saved.sample(s.trialName(count), disk).String()
			}
			t.add(fmt.Sprintf("`%s --rate %d`", s.workload, s.rate), commas(count), number(saved.sample(s.trialName(count), medianMillis.of).median()),
				cpuHere.String(), times(cpuRatio), wireHere.String(), times(wireRatio), onDisk)
		}
	}
	return t.String()
}
