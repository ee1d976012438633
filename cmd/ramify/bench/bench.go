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

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const nodes = 3

// Run measures a workload. Unless the options have a token it starts a cluster in a temporary directory,
// and removes both. Faulty deliveries are no error: see Report.Err.
func Run(ctx context.Context, options Options) (Report, error) {
	j, err := newJob(options)
	if err != nil {
		return Report{}, err
	}
	if j.Token != "" {
		return j.run(ctx, &target{token: j.Token, consumerAddrs: j.Servers})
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
	report := Report{Workload: j.Workload, Transport: j.Transport, Size: j.Size, Rate: j.Rate,
		Consumers: j.consumers, Connections: j.Connections, Proxies: j.Proxies}
	if j.Rate == 0 {
		report.Window = j.Window
	}
	measure := j.measureQueue
	if j.workload.manyQueues {
		measure = j.measureManyQueues
	}
	err := measure(ctx, s, queue, &report)
	return report, err
}
