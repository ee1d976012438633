package main

import (
	"errors"
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server"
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
