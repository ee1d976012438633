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
	Connections map[Connection]int
	// UplinksUp is a part of Uplinks.
	Uplinks, UplinksUp int
	// EventStreams is a part of HTTPConnections.
	HTTPConnections, EventStreams int
	WebSockets                    tally.WebSockets
	// Expiries has the end of each certificate, by its use.
	Expiries map[string]time.Time
	Memory   *budget.Budget
	// Disk is nil on a proxy.
	Disk *Disk
	// Proxies counts the cluster's proxies by their state. It is nil but on the nodes that keep the list of proxies.
	Proxies map[string]int
	// Redis is nil without that door.
	Redis *tally.Redis
	// ofLoops has the series that AddLoops has made.
	ofLoops series
}

// Connection is a kind of link from below.
type Connection struct{ Role, Transport string }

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

// Describe announces nothing, since each series is described where it is made.
func (c *collector) Describe(chan<- *prometheus.Desc) {}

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
		c.series = snapshot.ofLoops
		c.series.addProcess(snapshot)
		for name, d := range c.byLabel(snapshot) {
			c.series.addDomain(name, d)
		}
		c.series.addApps(&snapshot.Survey)
		c.series.addMemory(snapshot.Memory)
		c.series.addDisk(snapshot.Disk)
		c.series.addWebSockets(snapshot.WebSockets)
		c.series.addRedis(snapshot.Redis)
	}
	return c.series
}

type domain struct {
	traffic tally.Traffic
	stock   tally.Stock
}

// byLabel sums the figures of a snapshot by the label that each domain has.
func (c *collector) byLabel(snapshot *Snapshot) map[string]*domain {
	domains := map[string]*domain{}
	of := func(name string) *domain {
		if len(c.named) < MaxDomains {
			c.named[name] = true
		}
		if !c.named[name] {
			name = tally.Other
		}
		if domains[name] == nil {
			domains[name] = new(domain)
		}
		return domains[name]
	}
	for _, name := range snapshot.Domains {
		of(name)
	}
	for name, traffic := range snapshot.Traffic {
		of(name).traffic.Add(traffic)
	}
	for name, stock := range snapshot.Survey.Domains {
		of(name).stock.Add(*stock)
	}
	return domains
}

// Version is that of this program.
var Version = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
})
