package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ramify-mq/ramify/bench/peer"
	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

// group is trials that are compared with each other, and so are always measured together, in turn.
type group struct {
	name   string
	trials []trial
}

// trial is one load on one broker.
type trial struct {
	// name is unique, and is the key of the saved runs.
	name string
	// peer is nil for Ramify.
	peer *peer.Peer
	// isolated runs it in a process with network namespaces of its own.
	isolated bool
	measure  func(context.Context, *lab) (run, error)
}

var workloads = []group{
	{"crowd", slices.Concat(
		[]trial{ramify("crowd"), ramify("crowd --transport tls")},
		beside("crowd", bench.Options{Workload: "crowd"}, peer.NATS),
		[]trial{ramify("crowd --rate 1000")})},
	{"wide", slices.Concat(
		[]trial{ramify("wide"), ramify("wide --transport tls"), ramify("wide --transport unix")},
		beside("wide", bench.Options{Workload: "wide"}, peer.NATS, peer.Redis),
		[]trial{throughRedisDoor("wide")})},
	{"work", slices.Concat(
		[]trial{ramify("work"), ramify("work --transport tls")},
		beside("work", bench.Options{Workload: "work"}, peer.JetStreamSyncing, peer.JetStreamNotSyncing, peer.RabbitMQ),
		[]trial{ramify("work --size 128")},
		beside("work --size 128", bench.Options{Workload: "work", Size: 128}, peer.JetStreamSyncing))},
	{"apps", slices.Concat(
		[]trial{ramify("apps"), ramify("apps --transport unix")},
		beside("apps", bench.Options{Workload: "apps"}, peer.JetStreamSyncing),
		// RabbitMQ is no faster with the whole window, and takes half a minute to drain it.
		beside("apps", bench.Options{Workload: "apps", Window: 512}, peer.RabbitMQ))},
	{"latency", slices.Concat(
		[]trial{ramify("latency"), ramify("latency --transport tls")},
		beside("latency", bench.Options{Workload: "latency"}, peer.JetStreamSyncing, peer.RabbitMQ))},
	{"failover", []trial{
		ramify("failover"), onPeer("failover", bench.Options{Workload: "failover"}, peer.JetStreamSyncing, syscall.SIGKILL),
		ramify("failover --graceful")}},
	{"filters", []trial{ramify("filters"), ramify("filters --subscribers 10")}},
	{"queues", []trial{ramify("queues")}},
}

var streamsStudy = group{"streams", slices.Concat(
	[]trial{ramify("crowd --mode broadcast"), ramify("crowd --mode stream")},
	// JetStream is about as fast with the whole window, and takes far longer to drain it.
	beside("crowd --mode stream", bench.Options{Workload: "crowd", Mode: client.Stream, Window: 512}, peer.JetStreamAlone),
	[]trial{ramify("resume"), ramify("snapshot")},
	beside("snapshot", bench.Options{Workload: "snapshot"}, peer.JetStreamAlone),
	[]trial{ramify("coherent"), ramify("coherent --connections 1000")})}

var studies = []group{streamsStudy, linksStudy(), usersStudy, scaleStudy(), overloadStudy(), lossyStudy(), sizingStudy(), {"replay", []trial{ramify("replay")}}}

var peersByKey = map[string][]*peer.Peer{
	"nats":       {peer.NATS, peer.JetStreamSyncing, peer.JetStreamNotSyncing, peer.JetStreamAlone},
	"centrifugo": {peer.Centrifugo},
	"redis":      {peer.Redis},
	"rabbitmq":   {peer.RabbitMQ},
}

func peerKeys() []string { return slices.Sorted(maps.Keys(peersByKey)) }

// ramify is the very command that a user would run.
func ramify(args string) trial {
	return trial{name: args, measure: func(ctx context.Context, l *lab) (run, error) { return l.ramifyBench(ctx, strings.Fields(args)...) }}
}

func beside(load string, options bench.Options, peers ...*peer.Peer) (trials []trial) {
	for _, p := range peers {
		trials = append(trials, onPeer(load, options, p, nil))
	}
	return trials
}

func takesDuration(workload string) bool {
	return bench.Options{Workload: workload, Duration: time.Second}.Check() == nil
}

func nameOn(load string, p *peer.Peer) string { return load + " on " + p.Name }

func onPeer(load string, options bench.Options, p *peer.Peer, signal os.Signal) trial {
	return trial{name: nameOn(load, p), peer: p, measure: func(ctx context.Context, l *lab) (run, error) {
		if takesDuration(options.Workload) {
			options.Duration = l.Duration
		}
		shape, err := options.Shape()
		if err != nil {
			return run{}, err
		}
		return l.measurePeer(ctx, p, peer.Load{Shape: shape, Signal: signal})
	}}
}

// throughRedisDoor gives Ramify the load and the client that Redis is given.
func throughRedisDoor(workload string) trial {
	return trial{name: workload + " through --redis", measure: func(ctx context.Context, l *lab) (run, error) {
		r, err := onPeer(workload, bench.Options{Workload: workload}, peer.Ramify(l.Binary, peer.RedisDoor), nil).measure(ctx, l)
		return run{Report: r.Report}, err
	}}
}

func namesOf(groups []group) (names []string) {
	for _, g := range groups {
		names = append(names, g.name)
	}
	return names
}

// choose returns the named groups, less the trials of some peers.
func choose(names, without []string) (chosen []group, err error) {
	var absent []*peer.Peer
	for _, key := range without {
		if peersByKey[key] == nil {
			return nil, fmt.Errorf("there is no peer %.40q: choose from %s", key, strings.Join(peerKeys(), ", "))
		}
		absent = append(absent, peersByKey[key]...)
	}
	if len(names) == 0 {
		names = []string{"workloads"}
	}
	all := slices.Concat(workloads, studies)
	known := append([]string{"workloads", "studies"}, namesOf(all)...)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no group %.40q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	for i, g := range all {
		kind := "workloads"
		if i >= len(workloads) {
			kind = "studies"
		}
		if slices.Contains(names, g.name) || slices.Contains(names, kind) {
			g.trials = slices.DeleteFunc(slices.Clone(g.trials), func(t trial) bool { return slices.Contains(absent, t.peer) })
			chosen = append(chosen, g)
		}
	}
	return chosen, nil
}

const workWithBodies = "work --bodies FILE"

// withBodies adds to the group work the trials that fill their bodies from a file, if there is one.
func withBodies(groups []group, path string) []group {
	i := slices.IndexFunc(groups, func(g group) bool { return g.name == "work" })
	if i < 0 || path == "" {
		return groups
	}
	more := []trial{{name: workWithBodies, measure: func(ctx context.Context, l *lab) (run, error) { return l.ramifyBench(ctx, "work", "--bodies", path) }}}
	if slices.ContainsFunc(groups[i].trials, func(t trial) bool { return t.peer == peer.JetStreamSyncing }) {
		more = append(more, beside(workWithBodies, bench.Options{Workload: "work", Bodies: path}, peer.JetStreamSyncing)...)
	}
	groups[i].trials = slices.Concat(groups[i].trials, more)
	return groups
}

func trialsOf(groups []group) (trials []trial) {
	for _, g := range groups {
		trials = append(trials, g.trials...)
	}
	return trials
}

// narrow keeps only the named trials. A name leaves out that of its group: "ws" stands for "links ws".
func narrow(groups []group, names []string) (narrowed []group, err error) {
	if len(names) == 0 {
		return groups, nil
	}
	var known []string
	for _, g := range groups {
		kept := group{name: g.name}
		for _, t := range g.trials {
			short := strings.TrimPrefix(t.name, g.name+" ")
			known = append(known, short)
			if slices.Contains(names, short) {
				kept.trials = append(kept.trials, t)
			}
		}
		if kept.trials != nil {
			narrowed = append(narrowed, kept)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("these groups have no row %.40q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return narrowed, nil
}
