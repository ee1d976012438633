package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync"

	"github.com/google/pprof/profile"

	"github.com/ramify-mq/ramify/bench/peer"
	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
)

// guidePath is where the Go compiler looks for the profile that guides its optimisation of ramify.
const guidePath = "../cmd/ramify/default.pgo"

// guideLoads are profiled in every process, the clients' too.
var guideLoads = []bench.Options{
	{Workload: "crowd"},
	{Workload: "crowd", Mode: client.Stream},
	{Workload: "wide"},
	{Workload: "wide", Transport: "tls"},
	{Workload: "work"},
	{Workload: "work", Transport: "tls", Size: 128},
	{Workload: "apps"},
	{Workload: "filters"},
}

// renewGuide profiles the usual loads, and writes the result to guidePath.
func renewGuide(ctx context.Context, s settings) error {
	dir, err := os.MkdirTemp("", "ramify-pgo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	l := &lab{Binary: filepath.Join(dir, "ramify"), Duration: s.duration, profiles: dir}
	if err := l.build(ctx); err != nil {
		return err
	}
	for i, options := range guideLoads {
		if err := l.profileLoad(ctx, options, filepath.Join(dir, fmt.Sprint(i))); err != nil {
			return fmt.Errorf("profiling %s: %w", options.Workload, err)
		}
	}
	for _, entrance := range []peer.Entrance{peer.WebSocket, peer.QUIC} {
		if _, err := (linksRow{key: string(entrance), entrance: entrance}).trial(linksConnections, 0).measure(ctx, l); err != nil {
			return fmt.Errorf("profiling links: %w", err)
		}
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*"+peer.CPUProfileSuffix))
	guide, err := guideFrom(paths)
	if err != nil {
		return err
	}
	return os.WriteFile(guidePath, guide, 0o644)
}

// profileLoad saves a profile of each process, in a file whose path begins with prefix.
func (l *lab) profileLoad(ctx context.Context, options bench.Options, prefix string) error {
	httpAddrs := map[string]string{}
	for _, name := range []string{"node-1", "node-2", "node-3", "proxy-1", "proxy-2"} {
		port, err := ports.Reserve()
		if err != nil {
			return err
		}
		defer port.Release()
		httpAddrs[name] = port.Addr
	}
	options.Binary, options.Duration = l.Binary, l.Duration
	options.Place = func(name string) launch.Place { return launch.Place{Flags: []string{"--http", httpAddrs[name]}} }
	options.Around = func(cluster *launch.Cluster, _ *launch.Process, timed func() error) error {
		var own bytes.Buffer
		if err := pprof.StartCPUProfile(&own); err != nil {
			return err
		}
		var saving sync.WaitGroup
		errs := make([]error, len(cluster.Processes()))
		for i, p := range cluster.Processes() {
			saving.Go(func() {
				errs[i] = peer.SaveCPUProfile(ctx, httpAddrs[p.Name], cluster.AdminToken, l.Duration, prefix+p.Name)
			})
		}
		err := timed()
		pprof.StopCPUProfile()
		saving.Wait()
		return errors.Join(err, errors.Join(errs...), os.WriteFile(prefix+peer.CPUProfileSuffix, own.Bytes(), 0o644))
	}
	_, err := bench.Run(ctx, options)
	return err
}

// guideFrom merges the profiles in some files. It keeps only what the compiler reads, and so no path of this machine.
func guideFrom(paths []string) ([]byte, error) {
	profiles := make([]*profile.Profile, len(paths))
	for i, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if profiles[i], err = profile.ParseData(data); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		keepCalls(profiles[i])
	}
	merged, err := profile.Merge(profiles)
	if err != nil {
		return nil, err
	}
	var guide bytes.Buffer
	err = merged.Write(&guide)
	return guide.Bytes(), err
}

// keepCalls cuts each sample down to a function and its caller, which are known only by their names and lines.
func keepCalls(p *profile.Profile) {
	p.Mapping = nil
	for _, sample := range p.Sample {
		sample.Location = sample.Location[:min(len(sample.Location), 2)]
	}
	for _, location := range p.Location {
		location.Mapping, location.Address = nil, 0
	}
	for _, function := range p.Function {
		function.Filename = ""
	}
}
