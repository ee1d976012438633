package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	overloadMemoryMiB = 256
	bystanderLoad     = "latency --rate 100"
	bystanderAlone    = "overload: none"
)

var overloaded = []string{"work", "apps", "crowd"}

func saturatedName(workload string) string { return "overload: " + workload + ", saturated" }
func doubledName(workload string) string   { return "overload: " + workload + ", twice that" }

func overloadStudy() group {
	alone := ramify(bystanderLoad)
	alone.name = bystanderAlone
	g := group{"overload", []trial{alone}}
	for _, workload := range overloaded {
		saturate := func(ctx context.Context, l *lab) (run, error) {
			return l.withBystander(ctx, bench.Options{Workload: workload})
		}
		double := func(ctx context.Context, l *lab) (run, error) {
			saturated := l.round[saturatedName(workload)]
			if saturated.Messages == 0 {
				return run{}, errors.New("the saturating run gave no rate to double")
			}
			r, err := l.withBystander(ctx, bench.Options{Workload: workload, Rate: int(math.Ceil(2 * saturated.MessagesPerSecond))})
			r.GapsAllowed = workload == "crowd"
			return r, err
		}
		g.trials = append(g.trials, trial{name: saturatedName(workload), measure: saturate}, trial{name: doubledName(workload), measure: double})
	}
	return g
}

// withBystander runs a load while another process times a quiet queue, through the same primary's node.
func (l *lab) withBystander(ctx context.Context, options bench.Options) (r run, err error) {
	options.Binary, options.Duration = l.Binary, l.Duration
	options.Flags = []string{"--memory", fmt.Sprint(overloadMemoryMiB, "MiB")}
	options.Around = func(cluster *launch.Cluster, primary *launch.Process, timed func() error) error {
		ended := make(chan error)
		go func() {
			bystander, err := l.ramifyBench(ctx, append(strings.Fields(bystanderLoad), "--token", "@"+cluster.AdminTokenFile, "--server", primary.Addr)...)
			r.Bystander = &bystander.Report
			ended <- err
		}()
		err := errors.Join(timed(), <-ended)
		for _, p := range cluster.Processes() {
			usage, usageErr := p.Usage()
			r.LargestRSSBytes, err = max(r.LargestRSSBytes, usage.PeakRSS), errors.Join(err, usageErr)
		}
		return err
	}
	r.Report, err = bench.Run(ctx, options)
	return r, err
}

func overloadTable(saved results) string {
	t := newGrid("load", "offered, messages/s", "accepted", "deliveries/s", "of saturated", "dropped, %",
		fmt.Sprintf("largest broker, MiB of %d", overloadMemoryMiB), "other queue: median, ms", "p99, ms")
	t.add("none", "", "", "", "", "", "", saved.sample(bystanderAlone, medianMillis.of).String(), saved.sample(bystanderAlone, p99Millis.of).String())
	for _, workload := range overloaded {
		saturated := saved.sample(saturatedName(workload), deliveryRate.of)
		for _, name := range []string{saturatedName(workload), doubledName(workload)} {
			of := func(figure func(run) float64) sample { return saved.sample(name, figure) }
			delivered := of(deliveryRate.of)
			label, offered, share := "`"+workload+"`, saturated", "", ""
			if name == doubledName(workload) {
				label, share = "twice that", times(delivered.median()/saturated.median())
				offered = number(of(func(r run) float64 { return float64(r.Rate) }).median())
			}
			t.add(label, offered, number(of(func(r run) float64 { return r.PutsPerSecond }).median()), delivered.String(), share,
				of(func(r run) float64 { return 100 * float64(r.Missing) / float64(r.Missing+r.Deliveries) }).String(),
				of(func(r run) float64 { return float64(r.LargestRSSBytes) / (1 << 20) }).String(),
				number(of(func(r run) float64 { return r.Bystander.P50Millis }).median()),
				of(func(r run) float64 { return r.Bystander.P99Millis }).String())
		}
	}
	return t.String()
}
