package main

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/bench/netlab"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	lossyDelay = 20 * time.Millisecond
	lossyLoss  = 0.01
)

// lossyLoad has all its clients at one end of the link, and the cluster at the other.
type lossyLoad struct {
	name    string
	options bench.Options
	figures []figure
}

var lossyLoads = []lossyLoad{
	{"latency --rate 100", bench.Options{Workload: "latency", Rate: 100}, []figure{medianMillis, p99Millis}},
	{"crowd --rate 100", bench.Options{Workload: "crowd", Rate: 100}, []figure{medianMillis, p99Millis}},
	// The window is small enough for the slowest transport to drain it in seconds.
	{"work --window 2048", bench.Options{Workload: "work", Window: 2048}, []figure{messageRate}},
}

type lossyTransport struct{ name, transport, congestion string }

var lossyTransports = []lossyTransport{{"QUIC", "quic", "cubic"}, {"TLS, TCP with CUBIC", "tls", "cubic"}, {"TLS, TCP with BBR", "tls", "bbr"}}

func (l lossyLoad) trialName(t lossyTransport) string { return "lossy: " + l.name + ", " + t.name }

func lossyStudy() group {
	g := group{name: "lossy"}
	for _, load := range lossyLoads {
		for _, t := range lossyTransports {
			g.trials = append(g.trials, trial{name: load.trialName(t), isolated: true, measure: func(ctx context.Context, l *lab) (r run, err error) {
				far, err := netlab.Distant(netlab.Link{Delay: lossyDelay, Loss: lossyLoss, Congestion: t.congestion})
				if err != nil {
					return r, err
				}
				options := load.options
				options.Binary, options.Duration, options.Transport = l.Binary, l.Duration, t.transport
				options.Place = func(string) launch.Place { return far }
				r.Report, err = bench.Run(ctx, options)
				return r, err
			}})
		}
	}
	return g
}

func lossyTable(saved results) string {
	headings := []string{"load", "figure"}
	for _, t := range lossyTransports {
		headings = append(headings, t.name)
	}
	table := newGrid(headings...)
	for _, load := range lossyLoads {
		for _, f := range load.figures {
			cells := []string{"`" + load.name + "`", f.name}
			for _, t := range lossyTransports {
				cells = append(cells, saved.sample(load.trialName(t), f.of).String())
			}
			table.add(cells...)
		}
	}
	return table.String()
}
