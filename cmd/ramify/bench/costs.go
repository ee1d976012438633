package bench

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// usageSample is the resources that the processes have used up to a moment.
// load is this process's, and is all that is known with a cluster that was already running.
type usageSample struct {
	at   time.Time
	load launch.Usage
	// brokers has the nodes, and then the proxies.
	brokers []launch.Usage
	// primary is nil unless the run has one primary that is still up.
	primary   *launch.Usage
	diskBytes int64
}

func (s *target) sampleUsage() (r usageSample, err error) {
	r.at = time.Now()
	r.load, err = launch.UsageOf(os.Getpid())
	if errors.Is(err, errors.ErrUnsupported) {
		return r, nil
	} else if err != nil || s.cluster == nil {
		return r, err
	}
	for _, p := range s.cluster.Processes() {
		usage, err := p.Usage()
		if err != nil {
			return r, err
		}
		r.brokers = append(r.brokers, usage)
		if p == s.primary && p.Running() {
			r.primary = &usage
		}
	}
	for _, node := range s.cluster.Nodes {
		size, err := sizeOfFiles(node.DataDir)
		if err != nil {
			return r, err
		}
		r.diskBytes += size
	}
	return r, nil
}

func sizeOfFiles(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				size += info.Size()
			}
		}
		// A running node deletes segments under the walk.
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return size, err
}

// measure runs a load between two samples, and reports what it counted and what it cost.
func (s *target) measure(report *Report, run func() (load.Result, error)) (before, after usageSample, err error) {
	if before, err = s.sampleUsage(); err != nil {
		return before, after, err
	}
	result, err := run()
	if err != nil {
		return before, after, err
	}
	if after, err = s.sampleUsage(); err == nil {
		report.SetResult(result)
		report.setCosts(before, after)
	}
	return before, after, err
}

// setCosts fills in the CPU, memory and disk that were used between two samples. SetResult must come first.
func (r *Report) setCosts(before, after usageSample) {
	r.LoadCPUSeconds = rounded((after.load.CPU - before.load.CPU).Seconds())
	if after.brokers == nil {
		return
	}
	cpu, peak := spent(before.brokers, after.brokers)
	r.CPUSeconds, r.PeakRSSBytes = &cpu, &peak
	r.ProxiesCPUSeconds, r.ProxiesPeakRSSBytes = spent(before.brokers[nodes:], after.brokers[nodes:])
	r.DiskBytes = new(after.diskBytes - before.diskBytes)
	r.DiskBytesPerMessage = r.perMessage(float64(*r.DiskBytes))
	if after.primary != nil {
		r.PrimaryCPUMicrosPerMessage = r.perMessage(float64((after.primary.CPU - before.primary.CPU).Microseconds()))
	}
}

// spent sums the CPU time that some processes used between two samples, and their peaks of memory.
func spent(before, after []launch.Usage) (cpuSeconds float64, peakRSSBytes int64) {
	var cpu time.Duration
	for i, usage := range after {
		cpu += usage.CPU - before[i].CPU
		peakRSSBytes += max(usage.PeakRSS, before[i].PeakRSS)
	}
	return rounded(cpu.Seconds()), peakRSSBytes
}

// setIdleCosts fills in what idle queues cost. It takes the worst node's figures, since every node has a copy of every queue.
func (r *Report) setIdleCosts(empty, filled, rested usageSample) {
	if rested.brokers == nil {
		return
	}
	var cpu time.Duration
	var growth int64
	for i, usage := range rested.brokers[:nodes] {
		cpu = max(cpu, usage.CPU-filled.brokers[i].CPU)
		growth = max(growth, usage.RSS-empty.brokers[i].RSS)
	}
	r.IdleCPUPercent = new(rounded(100 * cpu.Seconds() / rested.at.Sub(filled.at).Seconds()))
	r.IdleBytesPerQueue = new(growth / int64(r.Queues))
}

// setTraffic fills in what the primary sent, from its links' counters, which are new with the queue. SetResult must come first.
func (r *Report) setTraffic(primary client.Hop) {
	var bytes, bodies uint64
	for _, child := range primary.Children {
		if child.Link != nil {
			bytes, bodies = bytes+child.Link.Bytes, bodies+child.Link.Bodies
		}
	}
	r.PrimaryBodyBytesPerMessage, r.PrimaryCopiesPerMessage = r.perMessage(float64(bytes)), r.perMessage(float64(bodies))
}

func (r *Report) perMessage(total float64) *float64 {
	return new(rounded(total / float64(max(r.Messages, 1))))
}
