package bench

import (
	"math"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// Report is the figures of one run. A nil figure could not be measured, or does not apply.
type Report struct {
	Workload    string `json:"workload"`
	Transport   string `json:"transport,omitempty"`
	Size        int    `json:"size"`
	Rate        int    `json:"rate,omitempty"`
	Window      int    `json:"window,omitempty"`
	Consumers   int    `json:"consumers"`
	Connections int    `json:"connections"`
	Proxies     int    `json:"proxies,omitempty"`
	Queues      int    `json:"queues,omitempty"`
	// Signal is what the primary was sent in a failover.
	Signal string `json:"signal,omitempty"`
	// BodiesFromFile says that the bodies were lines of a file, and not random.
	BodiesFromFile bool `json:"bodies_from_file,omitempty"`
	// Mode is set only if it was chosen.
	Mode client.Mode `json:"mode,omitempty"`

	Messages            uint64  `json:"messages"`
	Deliveries          uint64  `json:"deliveries"`
	ElapsedSeconds      float64 `json:"elapsed_s"`
	MessagesPerSecond   float64 `json:"messages_per_s"`
	DeliveriesPerSecond float64 `json:"deliveries_per_s"`
	P50Millis           float64 `json:"p50_ms"`
	P99Millis           float64 `json:"p99_ms"`
	// PutsPerSecond runs only until the last receipt. It is below the rate if the producer was slowed.
	PutsPerSecond float64 `json:"puts_per_s,omitempty"`
	// LongestPauseMillis is the longest time without a receipt while one was owed.
	LongestPauseMillis float64 `json:"longest_pause_ms"`
	load.Faults

	// CPUSeconds and PeakRSSBytes are sums over the nodes and proxies. LoadCPUSeconds is that of the producer
	// and the consumers.
	CPUSeconds     *float64 `json:"cpu_s"`
	PeakRSSBytes   *int64   `json:"peak_rss_bytes"`
	LoadCPUSeconds float64  `json:"load_cpu_s"`
	// The proxies' share of those, all proxies together.
	ProxiesCPUSeconds   float64 `json:"proxies_cpu_s,omitempty"`
	ProxiesPeakRSSBytes int64   `json:"proxies_peak_rss_bytes,omitempty"`
	// DiskBytes is the growth of all the nodes' files together.
	DiskBytes           *int64   `json:"disk_bytes,omitempty"`
	DiskBytesPerMessage *float64 `json:"disk_bytes_per_message,omitempty"`

	PrimaryCPUMicrosPerMessage *float64 `json:"primary_cpu_us_per_message,omitempty"`
	// These count the copies of messages that the primary sent down the tree: neither framing nor replication.
	// A replica is sent no copy of a stored message, since it has its log.
	PrimaryBodyBytesPerMessage *float64 `json:"primary_body_bytes_per_message,omitempty"`
	PrimaryCopiesPerMessage    *float64 `json:"primary_copies_per_message,omitempty"`

	// IdleBytesPerQueue is the growth of a node's resident memory, garbage included, and IdleCPUPercent is of one core.
	IdleBytesPerQueue *int64   `json:"idle_bytes_per_queue,omitempty"`
	IdleCPUPercent    *float64 `json:"idle_cpu_percent,omitempty"`

	// These belong to the workloads of their names. Of a workload with two runs, the figures above are the second's, and the faults are of both.
	Resume   *ResumeFigures   `json:"resume,omitempty"`
	Snapshot *SnapshotFigures `json:"snapshot,omitempty"`
	Coherent *CoherentFigures `json:"coherent,omitempty"`
	Replay   *ReplayFigures   `json:"replay,omitempty"`
}

// NewReport describes a run that is yet to be measured.
func NewReport(s Shape) Report {
	report := Report{Size: s.Size, BodiesFromFile: len(s.Text) > 0, Rate: s.Rate, Consumers: s.Consumers, Connections: s.Connections}
	if s.Rate == 0 {
		report.Window = s.Window
	}
	return report
}

// SetResult fills in what the load counted.
func (r *Report) SetResult(result load.Result) {
	seconds := result.Elapsed.Seconds()
	r.Messages, r.Deliveries, r.Faults = result.Messages, result.Deliveries, result.Faults
	r.ElapsedSeconds = rounded(seconds)
	r.MessagesPerSecond, r.DeliveriesPerSecond = rounded(float64(r.Messages)/seconds), rounded(float64(r.Deliveries)/seconds)
	r.P50Millis, r.P99Millis = millis(result.P50), millis(result.P99)
}

func rounded(x float64) float64 { return math.Round(x*1000) / 1000 }

func millis(d time.Duration) float64 { return rounded(d.Seconds() * 1000) }

// Err names the deliveries that broke the queue's promise. At least once allows duplicates, but only a failover excuses them.
func (r Report) Err() error {
	if r.Signal != "" {
		r.Duplicates = 0
	}
	return r.Faults.Err()
}
