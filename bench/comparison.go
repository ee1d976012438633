package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/bench/peer"
)

// row is one line of the table of workloads. It compares a figure of one of Ramify's trials with the same figure of other trials.
type row struct {
	trial  string
	figure figure
	// The ratio is to the first of others, or with toBest to the best of them.
	others []other
	toBest bool
}

// other is a trial that a row compares with: a peer's, or Ramify's own under another load.
type other struct {
	label, trial string
	isPeer       bool
}

func on(load string, peers ...*peer.Peer) (others []other) {
	for _, p := range peers {
		others = append(others, other{p.Name, nameOn(load, p), true})
	}
	return others
}

var (
	crowdPeers   = on("crowd", peer.NATS)
	widePeers    = on("wide", peer.NATS, peer.Redis)
	workPeers    = on("work", peer.JetStreamSyncing, peer.JetStreamNotSyncing, peer.RabbitMQ)
	smallPeers   = on("work --size 128", peer.JetStreamSyncing)
	appsPeers    = on("apps", peer.JetStreamSyncing, peer.RabbitMQ)
	latencyPeers = on("latency", peer.RabbitMQ, peer.JetStreamSyncing)
	streamPeer   = on("crowd --mode stream", peer.JetStreamAlone)
	snapshotPeer = on("snapshot", peer.JetStreamAlone)
	failoverPeer = on("failover", peer.JetStreamSyncing)
)

var rows = []row{
	{trial: "crowd", figure: deliveryRate, others: crowdPeers},
	{trial: "crowd --transport tls", figure: deliveryRate, others: crowdPeers},
	{trial: "crowd --rate 1000", figure: medianMillis},
	{trial: "crowd --rate 1000", figure: p99Millis},
	{trial: "wide", figure: deliveryRate, others: widePeers, toBest: true},
	{trial: "wide --transport tls", figure: deliveryRate, others: widePeers, toBest: true},
	{trial: "wide --transport unix", figure: deliveryRate, others: widePeers, toBest: true},
	{trial: "wide through --redis", figure: deliveryRate, others: on("wide", peer.Redis)},
	{trial: "work", figure: messageRate, others: workPeers},
	{trial: "work --transport tls", figure: messageRate, others: workPeers},
	{trial: workWithBodies, figure: messageRate, others: on(workWithBodies, peer.JetStreamSyncing)},
	{trial: "work --size 128", figure: messageRate, others: smallPeers},
	{trial: "apps", figure: deliveryRate, others: appsPeers},
	{trial: "apps --transport unix", figure: deliveryRate, others: appsPeers},
	{trial: "latency", figure: medianMillis, others: latencyPeers},
	{trial: "latency --transport tls", figure: medianMillis, others: latencyPeers},
	{trial: "latency", figure: p99Millis, others: latencyPeers},
	{trial: "latency --transport tls", figure: p99Millis, others: latencyPeers},
	{trial: "failover", figure: pauseMillis, others: failoverPeer},
	{trial: "failover --graceful", figure: pauseMillis},
	{trial: "filters", figure: messageRate, others: []other{{label: "Ramify with 10 subscribers", trial: "filters --subscribers 10"}}},
	{trial: "queues", figure: figure{name: "seconds", of: func(r run) float64 { return r.ElapsedSeconds }}},
	{trial: "queues", figure: figure{name: "idle, KiB each", of: func(r run) float64 { return valueOf(r.IdleBytesPerQueue) / 1024 }}},
	{trial: "queues", figure: figure{name: "idle, % of a core", of: func(r run) float64 { return valueOf(r.IdleCPUPercent) }}},
}

var streamRows = []row{
	{trial: "crowd --mode stream", figure: deliveryRate, others: append([]other{{label: "Ramify's `crowd`", trial: "crowd --mode broadcast"}}, streamPeer...)},
	{trial: "resume", figure: figure{name: "all caught up, s", of: func(r run) float64 { return partOf(r.Resume).CatchUpSeconds }}},
	{trial: "resume", figure: figure{name: "primary's CPU, of an undisturbed run's", of: func(r run) float64 { return partOf(r.Resume).PrimaryCPURatio }}},
	{trial: "snapshot", figure: deliveryRate, others: snapshotPeer},
	{trial: "snapshot", figure: figure{name: "seconds", of: func(r run) float64 { return r.ElapsedSeconds }}, others: snapshotPeer},
	{trial: "snapshot", figure: figure{name: "most copies of an entry on a link", of: func(r run) float64 { return partOf(r.Snapshot).MostCopies }}},
	{trial: "coherent", figure: medianMillis},
	{trial: "coherent", figure: p99Millis},
	{trial: "coherent --connections 1000", figure: medianMillis},
}

// reference returns the trial that the row's ratio is to. The row must have others.
func (r row) reference(saved results) other {
	best := r.others[0]
	for _, o := range r.others[1:] {
		if r.toBest && r.atLeastAsGood(saved.sample(o.trial, r.figure.of).median(), saved.sample(best.trial, r.figure.of).median()) {
			best = o
		}
	}
	return best
}

// atLeastAsGood reports whether a is as good a value of the row's figure as b, or a better one.
func (r row) atLeastAsGood(a, b float64) bool {
	if r.figure.moreIsBetter {
		return a >= b
	}
	return a <= b
}

// cells names only the reference if the row above has already shown all the others.
func (r row) cells(saved results, above row) []string {
	ours := saved.sample(r.trial, r.figure.of)
	var beside []string
	ratio := math.NaN()
	if len(r.others) > 0 {
		reference := r.reference(saved)
		ratio = ours.median() / saved.sample(reference.trial, r.figure.of).median()
		repeated := slices.Equal(r.others, above.others) && r.figure.name == above.figure.name
		for _, o := range r.others {
			theirs := saved.sample(o.trial, r.figure.of)
			switch text := o.label + " " + theirs.String(); {
			case theirs.String() == "":
			case o == reference && repeated:
				beside = []string{o.label}
			case o == reference:
				beside = slices.Insert(beside, 0, text)
			case !repeated:
				beside = append(beside, text)
			}
		}
	}
	return []string{"`" + r.trial + "`", r.figure.name, ours.String(), strings.Join(beside, "<br>"), times(ratio)}
}

func workloadsTable(saved results) string { return tableOf(rows, saved) }
func streamsTable(saved results) string   { return tableOf(streamRows, saved) }

func tableOf(rows []row, saved results) string {
	t := newGrid("`ramify bench`", "figure", "Ramify", "beside", "ratio")
	var above row
	var defeats string
	for _, r := range rows {
		if saved.runsOf(r.trial) != nil {
			t.add(r.cells(saved, above)...)
			defeats += r.defeat(saved)
			above = r
		}
	}
	if defeats != "" {
		defeats = "\n**Where a peer wins:**\n\n" + defeats
	}
	return t.String() + defeats
}

// defeat is a list item that names each peer whose median is better than Ramify's, or is empty.
func (r row) defeat(saved results) string {
	ours := saved.sample(r.trial, r.figure.of).median()
	var winners []string
	for _, o := range r.others {
		if theirs := saved.sample(o.trial, r.figure.of).median(); o.isPeer && theirs != ours && r.atLeastAsGood(theirs, ours) {
			lead := times(max(theirs/ours, ours/theirs))
			if lead == times(1) {
				lead = "under 1%"
			}
			winners = append(winners, o.label+" by "+lead)
		}
	}
	if winners == nil {
		return ""
	}
	return fmt.Sprintf("- `%s` (%s): %s\n", r.trial, r.figure.name, strings.Join(winners, ", "))
}
