// Package bench measures Ramify through its public client, on real processes.
// Start reading at [Run] and [Workloads]. Its subpackage load has all that does not depend on the broker.
package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const nodes = 3

// Run measures a workload. Unless the options have a token it starts a cluster in a temporary directory,
// and removes both. Faulty deliveries are no error: see Report.Err.
func Run(ctx context.Context, options Options) (Report, error) {
	j, err := newJob(options)
	if err != nil {
		return Report{}, OptionsError{err}
	}
	if j.Token != "" {
		return j.run(ctx, &target{token: j.Token, tokenSource: j.TokenSource, consumerAddrs: j.Servers})
	}

	j.Progress("starting a cluster", 0)
	dir, err := os.MkdirTemp("", "ramify-bench-")
	if err != nil {
		return Report{}, err
	}
	defer os.RemoveAll(dir)
	config, scheme := launch.Config{Binary: j.Binary, Dir: dir, Nodes: nodes, Flags: j.Flags, Place: j.Place}, "quic://"
	if j.Transport == "tls" {
		config.Flags = append([]string{"--transport", "tls"}, j.Flags...)
		scheme = "tls://"
	}
	cluster, err := launch.Start(ctx, config)
	if err != nil {
		return Report{}, err
	}
	defer cluster.Close()

	s := &target{cluster: cluster, token: cluster.AdminToken, scheme: scheme}
	for i := range j.Proxies {
		var config launch.ProxyConfig
		if j.Memory != 0 {
			config.Flags = []string{"--memory", fmt.Sprint(j.Memory)}
		}
		if j.Transport == "unix" {
			config.Socket = filepath.Join(dir, fmt.Sprintf("%d.sock", i+1))
		}
		proxy, err := cluster.AddProxy(ctx, config)
		if err != nil {
			return Report{}, err
		}
		addr := scheme + proxy.Addr
		if config.Socket != "" {
			addr = "unix://" + config.Socket
		}
		s.consumerAddrs = append(s.consumerAddrs, addr)
	}
	return j.run(ctx, s)
}

func (j job) run(ctx context.Context, s *target) (Report, error) {
	defer s.close()
	// The name is new, so that runs on one cluster never see each other's messages.
	queue := fmt.Sprintf("%s/bench-%s", j.workload.mode, strings.ToLower(rand.Text()[:8]))
	report := NewReport(j.shape())
	report.Workload, report.Transport, report.Proxies = j.Workload, j.Transport, j.Proxies
	report.Mode = j.Mode
	measure := j.workload.measure
	if measure == nil {
		measure = job.measureQueue
	}
	err := measure(j, ctx, s, queue, &report)
	return report, err
}

// Workload is a named load, with its defaults.
type Workload struct {
	Name, Summary string

	mode    client.Mode
	sharing load.Sharing
	// A rate of 0 saturates, within the window. With a size of 0 there are no bodies.
	size, rate, window int
	// With 0 connections each consumer has its own, and with 0 proxies they are made to the primary.
	consumers, connections, proxies int
	endsPrimary, manyQueues         bool
	// ownCluster marks one that needs its own proxies, just so many. unpaced marks one that has neither a rate nor a window.
	ownCluster, unpaced bool
	// These are the defaults of the options of the same names. Where one is 0, the option does not apply.
	away             time.Duration
	entries, readers int
	backlog, memory  int64

	// measure is nil for one producer that puts in one queue, for consumers that stay.
	measure func(j job, ctx context.Context, s *target, queue string, report *Report) error
}

// Workloads lists all that there are.
var Workloads = []Workload{
	{Name: "crowd", Summary: "broadcast, 128 B; 5,000 subscribers on 50 connections, behind 2 proxies",
		mode: client.Broadcast, sharing: load.Everyone, size: 128, window: 4096, consumers: 5000, connections: 50, proxies: 2},
	{Name: "wide", Summary: "broadcast, 128 B; 1,000 subscribers, a connection each, behind 2 proxies",
		mode: client.Broadcast, sharing: load.Everyone, size: 128, window: 1024, consumers: 1000, proxies: 2},
	{Name: "work", Summary: "priority, 1 KiB; 1 producer and 4 workers",
		mode: client.Priority, sharing: load.Anyone, size: 1024, window: 8192, consumers: 4},
	{Name: "apps", Summary: "fan-out, 1 KiB; 50 apps, a connection each, behind 1 proxy",
		mode: client.Fanout, sharing: load.Everyone, size: 1024, window: 2048, consumers: 50, proxies: 1},
	{Name: "latency", Summary: "priority, 1 KiB at 500 a second; the time from put to delivery",
		mode: client.Priority, sharing: load.Anyone, size: 1024, rate: 500, consumers: 1},
	{Name: "failover", Summary: "priority, 1 KiB at 200 a second; the longest pause in receipts when the primary is killed",
		mode: client.Priority, sharing: load.Anyone, size: 1024, rate: 200, consumers: 1, endsPrimary: true},
	{Name: "filters", Summary: "broadcast, 128 B; 10,000 subscribers, each with its own topic or filter; one match for a message",
		mode: client.Broadcast, sharing: load.Addressed, size: 128, window: 8192, consumers: 10_000, connections: 10, proxies: 2},
	{Name: "queues", Summary: "10,000 queues, each opened, given one message and drained; then what they cost when idle",
		mode: client.Priority, size: 128, window: 256, connections: 4, manyQueues: true, measure: job.measureManyQueues},
	{Name: "resume", Summary: "stream, 128 B at 1,000 a second; 10,000 subscribers, a topic each, move to another proxy after 5 s away",
		mode: client.Stream, sharing: load.Addressed, size: 128, rate: 1000, consumers: 10_000, connections: 100, proxies: 2,
		ownCluster: true, away: 5 * time.Second, measure: job.measureResume},
	{Name: "snapshot", Summary: "state, 128 B; 2,000 subscribers on 50 connections, behind 2 proxies, each take 10,000 entries",
		mode: client.State, size: 128, consumers: 2000, connections: 50, proxies: 2, unpaced: true, entries: 10_000, measure: job.measureSnapshot},
	{Name: "coherent", Summary: "stream; 1,000 caches on 50 connections, behind 2 proxies; how long Invalidate takes",
		mode: client.Stream, consumers: 1000, connections: 50, proxies: 2, unpaced: true, measure: job.measureCoherent},
	{Name: "replay", Summary: "stream, 1 KiB; how 1,000 readers scattered over 512 MiB, behind a proxy with 64 MiB, delay everyone else",
		mode: client.Stream, sharing: load.Everyone, size: 1024, rate: 200, consumers: 100, connections: 4, proxies: 1,
		ownCluster: true, readers: 1000, backlog: 512 << 20, memory: minMemory, measure: job.measureReplay},
}

// Names lists the workloads' names.
func Names() (names []string) {
	for _, w := range Workloads {
		names = append(names, w.Name)
	}
	return names
}
