package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/ramify-mq/ramify/bench/edge"
)

const (
	usersConnections = 60_000
	// shareOrder is the value of orderVariable that makes this program a load process of the workload users.
	shareOrder = "users"
)

var usersStudy = group{"users", []trial{{name: "users", measure: measureUsers}}}

func measureUsers(ctx context.Context, l *lab) (r run, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	users := edge.Users{Binary: l.Binary, Count: cmp.Or(l.connections, usersConnections), Duration: l.Duration}
	users.LoadProcess = func(ctx context.Context) *exec.Cmd {
		cmd := exec.CommandContext(ctx, self)
		cmd.Env = append(cmd.Environ(), orderVariable+"="+shareOrder)
		return cmd
	}
	r.Report, r.Users, err = users.Measure(ctx)
	return r, err
}

func usersTable(saved results) string {
	of := func(figure func(run) float64) string { return saved.sample("users", figure).String() }
	whole := newGrid("users", "messages/s", "put for, s", "all connected, s", "connections lost", "all caught up, s", "deliveries", "gaps", "repeated", "missing")
	whole.add(of(func(r run) float64 { return float64(r.Connections) }),
		of(func(r run) float64 { return float64(r.Rate) }),
		of(func(r run) float64 { return float64(r.Messages) / float64(r.Rate) }),
		of(func(r run) float64 { return partOf(r.Users).ConnectSeconds }),
		of(func(r run) float64 { return float64(partOf(r.Users).LostConnections) }),
		of(func(r run) float64 { return partOf(r.Users).CaughtUpSeconds }),
		of(func(r run) float64 { return float64(r.Deliveries) }),
		of(func(r run) float64 { return float64(r.Gaps) }),
		of(func(r run) float64 { return float64(r.Duplicates) }),
		of(func(r run) float64 { return float64(r.Missing) }))

	each := newGrid("proxy", "users before the kill", "memory, MiB", "users at the end", "peak memory, MiB")
	for i := range edge.Proxies {
		name := fmt.Sprint(i + 1)
		if i == 0 {
			name += ", killed and started again"
		}
		proxy := func(r run) edge.ProxyFigures { return partOf(r.Users).Proxies[i] }
		each.add(name, of(func(r run) float64 { return float64(proxy(r).UsersBefore) }),
			of(func(r run) float64 { return float64(proxy(r).RSSBefore) / (1 << 20) }),
			of(func(r run) float64 { return float64(proxy(r).UsersAfter) }),
			of(func(r run) float64 { return float64(proxy(r).PeakRSS) / (1 << 20) }))
	}
	return whole.String() + "\n" + each.String()
}
