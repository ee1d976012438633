package main

import (
	"context"
	"errors"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server"
)

const (
	// A server may gather the garbage of garbageSeconds before it collects. That is at least minGarbageBytes.
	garbageSeconds  = 10
	minGarbageBytes = 4 << 20
	// These are values of GOGC. The larger is Go's default.
	garbagePercentStep, maxGarbagePercent = 20, 100
	// A trim needs a growth of at least minTrimBytes, and comes at most once in trimSeconds.
	minTrimBytes = 12 << 20
	trimSeconds  = 60
)

// containerMemory is the default of --memory where the process's cgroup has a limit, and otherwise 0.
// It leaves a quarter for the kernel's socket buffers and page cache, which count against that limit too.
func containerMemory(logger *zap.Logger) int64 {
	limit, err := memlimit.FromCgroup()
	switch {
	case errors.Is(err, memlimit.ErrNoLimit), errors.Is(err, memlimit.ErrNoCgroup), errors.Is(err, memlimit.ErrCgroupsNotSupported):
		return 0
	case err != nil:
		logger.Info("no memory limit could be read from a cgroup: in a container, give --memory", zap.Error(err))
		return 0
	}
	return max(int64(min(limit, math.MaxInt64))/4*3, server.MinMemory)
}

// limitCollector sets the memory limit of Go's collector from --memory or, without that and GOMEMLIMIT, from the container's.
// The limit is the whole process's, so it is set here and not by package server, which may run inside another program.
func limitCollector(given, ofContainer int64) {
	memory := given
	if memory == 0 && os.Getenv("GOMEMLIMIT") == "" {
		memory = ofContainer
	}
	if memory > 0 {
		// The rest is for what the collector does not see, such as the program itself.
		debug.SetMemoryLimit(memory / 100 * 85)
	}
}

// paceCollector has Go's collector keep less garbage while little is made, until ctx ends, unless the user has set GOGC.
// A crowd's memory lives long, and by default would stay doubled by the garbage of its arrival.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	pace, allocated := collectorPace{percent: maxGarbagePercent}, uint64(0)
	for seconds := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-seconds:
		}
		metrics.Read(samples)
		perSecond, before := samples[0].Value.Uint64()-allocated, pace.percent
		allocated += perSecond
		trim := pace.afterSecond(perSecond, samples[1].Value.Uint64()+samples[2].Value.Uint64())
		if pace.percent != before {
			debug.SetGCPercent(pace.percent)
		}
		if trim {
			debug.FreeOSMemory()
		}
	}
}

// collectorPace decides how much garbage the process keeps.
type collectorPace struct {
	// percent is GOGC.
	percent int
	// leastLive is the fewest bytes that have been in use since the last trim, which was trimSeconds less untilTrim ago.
	leastLive uint64
	untilTrim int
}

// afterSecond takes the bytes that were allocated in a second, and those in use. It reports whether to trim:
// to collect at once and give memory back to the system, which is due when the process has grown and then calmed down.
func (p *collectorPace) afterSecond(allocated, live uint64) (trim bool) {
	garbage := max(allocated*garbageSeconds, minGarbageBytes)
	steps := 1 + garbage*100/garbagePercentStep/max(live, 1)
	p.percent = int(min(steps*garbagePercentStep, maxGarbagePercent))
	p.leastLive, p.untilTrim = min(p.leastLive, live), max(p.untilTrim-1, 0)
	if p.percent == maxGarbagePercent || p.untilTrim > 0 || live < p.leastLive+max(p.leastLive/2, minTrimBytes) {
		return false
	}
	p.leastLive, p.untilTrim = live, trimSeconds
	return true
}
