// Package metrics shows one process to Prometheus. docs/monitoring.md lists the series and their bounds.
package metrics

import (
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/tally"
)

const (
	// MaxDomains is how many domains have a label of their own, in the order in which the process met them. The rest share tally.Other.
	MaxDomains = 100

	maxScrapes     = 8
	scrapePatience = 10 * time.Second
	// A snapshot is used again for this many times as long as it took, which bounds the share of the loops' time
	// that scrapes can have, and for longestReuse at most.
	reuseFactor  = 20
	longestReuse = time.Second
)

// Snapshot is a process at one moment.
type Snapshot struct {
	Name, Role string
	Ready      bool
	// Domains is those that exist. Each has its series from the start, so that its first event shows as an increase.
	Domains     []string
	Traffic     tally.Book
	Survey      tally.Survey
	Partitions  []Partition
	Connections map[Connection]int
	// UplinksUp is a part of Uplinks.
	Uplinks, UplinksUp, HTTPConnections int
	// Expiries has the end of each certificate, by its use.
	Expiries map[string]time.Time
	Memory   *budget.Budget
	// LongestTurn is that of any loop, lately.
	LongestTurn time.Duration
	// Disk is nil on a proxy.
	Disk *Disk
	// Redis is nil without that door.
	Redis *tally.Redis
}

// Connection is a kind of link from below.
type Connection struct{ Role, Transport string }

// Partition is a node's copy of a Raft group.
type Partition struct {
	ID                 int
	Leading, HasLeader bool
	Term               uint64
	// Copies is known to the leader alone.
	Copies []Copy
}

// Copy is one member of a group, as its leader sees it.
type Copy struct {
	Node     string
	CaughtUp bool
	Behind   uint64
}

// Disk is a node's data directory.
type Disk struct {
	// Free is negative if it is not known.
	Free  int64
	Full  bool
	Syncs tally.Durations
}

// Handler serves the metrics. Calls of take never overlap.
func Handler(take func() *Snapshot) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		&collector{take: take, named: map[string]bool{}})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, Timeout: scrapePatience})
}

type collector struct {
	take func() *Snapshot

	mu     sync.Mutex
	series series
	stale  time.Time
	// named has the domains with a label of their own. None ever loses it, or the counters of tally.Other would jump.
	named map[string]bool
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, f := range families {
		out <- f.desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, metric := range c.current() {
		out <- metric
	}
}

func (c *collector) current() series {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began := time.Now(); !began.Before(c.stale) {
		snapshot := c.take()
		c.stale = time.Now().Add(min(reuseFactor*time.Since(began), longestReuse))
		c.series = nil
		c.series.addProcess(snapshot)
		c.series.addDomains(c.byLabel(snapshot))
		c.series.addApps(snapshot.Survey.Worst())
		c.series.addPartitions(snapshot.Partitions)
		c.series.addMemory(snapshot.Memory)
		c.series.addDisk(snapshot.Disk)
		c.series.addRedis(snapshot.Redis)
	}
	return c.series
}

var version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
})
