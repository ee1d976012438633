package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"path/filepath"
	"time"

	"github.com/ramify-mq/ramify/bench/peer"
)

const (
	linksConnections, idleConnections = 3000, 15_000
	// roundOfPings is the longest that the WebSocket door takes to ping a quiet connection and to give up on it.
	roundOfPings = 80 * time.Second
)

// linksRow has either a peer or one of Ramify's entrances.
type linksRow struct {
	key, label string
	entrance   peer.Entrance
	peer       *peer.Peer
}

var linksRows = []linksRow{
	{key: "ws", label: "Ramify, WebSocket", entrance: peer.WebSocket},
	{key: "nats", label: "NATS", peer: peer.NATS},
	{key: "centrifugo", label: "Centrifugo, WebSocket", peer: peer.Centrifugo},
	{key: "redis", label: "Redis", peer: peer.Redis},
	{key: "wss", label: "Ramify, WebSocket with TLS", entrance: peer.WebSocketTLS},
	{key: "tls", label: "Ramify, Go client over TLS", entrance: peer.TLS},
	{key: "quic", label: "Ramify, Go client over QUIC", entrance: peer.QUIC},
	{key: "events", label: "Ramify, events", entrance: peer.Events},
	{key: "redis-door", label: "Ramify, Redis door", entrance: peer.RedisDoor},
}

func linksStudy() group {
	g := group{name: "links"}
	for _, row := range linksRows {
		g.trials = append(g.trials, row.trial(linksConnections, 0))
	}
	g.trials = append(g.trials, linksRow{key: "idle", entrance: peer.WebSocket}.trial(idleConnections, roundOfPings))
	return g
}

// trial is idle for the lab's duration, unless it is given another time.
func (row linksRow) trial(connections int, idle time.Duration) trial {
	return trial{name: "links " + row.key, peer: row.peer, measure: func(ctx context.Context, l *lab) (r run, err error) {
		running, err := cmp.Or(row.peer, peer.Ramify(l.Binary, row.entrance)).Start(ctx)
		if err != nil {
			return r, err
		}
		defer running.Stop()
		links := peer.Links{Connections: cmp.Or(l.connections, connections), Busy: l.Duration, Idle: cmp.Or(idle, l.Duration)}
		if l.profiles != "" {
			links.Profiles = filepath.Join(l.profiles, "links-"+row.key)
		}
		r.Version = running.Version
		r.Report, r.Links, err = running.MeasureLinks(ctx, links)
		return r, err
	}}
}

func linksTable(saved results) string {
	cpu := func(r run) float64 { return partOf(r.Links).DeliveryMicros }
	memory := func(r run) float64 { return partOf(r.Links).KiB }
	idle := func(r run) float64 { return partOf(r.Links).IdlePercent }
	connections := func(r run) float64 { return float64(r.Connections) }
	lowerCPU := math.Min(saved.sample("links nats", cpu).median(), saved.sample("links centrifugo", cpu).median())
	centrifugoMemory := saved.sample("links centrifugo", memory).median()

	t := newGrid("server and client", "connections", "CPU for a delivery, µs", "ratio", "memory for a connection, KiB", "ratio",
		"idle, % of a core", "median, ms", "p99, ms", "CPU to connect, µs")
	addRow := func(key, label string) {
		if saved.runsOf("links "+key) == nil {
			return
		}
		of := func(figure func(run) float64) sample { return saved.sample("links "+key, figure) }
		t.add(label, number(of(connections).median()), of(cpu).String(), times(of(cpu).median()/lowerCPU),
			of(memory).String(), times(of(memory).median()/centrifugoMemory), of(idle).String(),
			number(of(medianMillis.of).median()), number(of(p99Millis.of).median()),
			number(of(func(r run) float64 { return partOf(r.Links).ConnectMicros }).median()))
	}
	for _, row := range linksRows {
		addRow(row.key, row.label)
	}
	addRow("idle", fmt.Sprintf("Ramify, WebSocket, idle for %v s", roundOfPings.Seconds()))
	return t.String()
}
