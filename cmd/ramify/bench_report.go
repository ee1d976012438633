package main

import (
	"fmt"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

func drawBenchReport(r bench.Report) string {
	var rows table
	rows.add("workload", describeBenchSetting(r))
	switch {
	case r.Workload == "snapshot":
		addSnapshotRows(&rows, r)
	case r.Resume != nil:
		addFlowRows(&rows, r)
		addResumeRows(&rows, *r.Resume)
	case r.Coherent != nil:
		rows.add("Invalidate", fmt.Sprintf("median %.2f ms, p99 %.2f ms (%s, one at a time)", r.P50Millis, r.P99Millis, counted(r.Messages, "call")))
		rows.add("reads after it", fmt.Sprintf("%s fresh, %s stale; %.1f%% of the caches had held the old value", commas(r.Deliveries), commas(r.Stale), r.Coherent.HeldPercent))
	case r.Replay != nil:
		addReplayRows(&rows, *r.Replay)
	default:
		addFlowRows(&rows, r)
	}
	if r.Coherent == nil {
		rows.add("faults", fmt.Sprintf("%s missing, %s, %s, %s out of order, %s",
			commas(r.Missing), counted(r.Duplicates, "duplicate"), counted(r.Gaps, "gap"), commas(r.Reordered), counted(r.Strays, "stray")))
	}
	if r.CPUSeconds != nil {
		rows.add("CPU", fmt.Sprintf("%.2f s in the brokers, %.2f s in the load", *r.CPUSeconds, r.LoadCPUSeconds))
		rows.add("peak memory", sizeText(*r.PeakRSSBytes)+" in all brokers")
		rows.add("disk", sizeText(max(*r.DiskBytes, 0))+" more on all nodes, after what acks have freed")
	}
	if r.PrimaryCPUMicrosPerMessage != nil && r.Resume == nil {
		rows.add("primary's CPU", fmt.Sprintf("%.2f µs for a message", *r.PrimaryCPUMicrosPerMessage))
	}
	if r.PrimaryBodyBytesPerMessage != nil {
		rows.add("primary sent", fmt.Sprintf("%.2f copies of a message (%s), beside replication", *r.PrimaryCopiesPerMessage, sizeText(int64(*r.PrimaryBodyBytesPerMessage))))
	}
	if r.IdleCPUPercent != nil {
		rows.add("when idle", fmt.Sprintf("%s for a queue and %.1f%% of a core, on the worst node", sizeText(*r.IdleBytesPerQueue), *r.IdleCPUPercent))
	}
	return rows.String()
}

func addFlowRows(rows *table, r bench.Report) {
	rows.add("messages", fmt.Sprintf("%s a second (%s in %.2f s)", commas(int64(r.MessagesPerSecond+0.5)), commas(r.Messages), r.ElapsedSeconds))
	rows.add("deliveries", fmt.Sprintf("%s a second (%s, each checked)", commas(int64(r.DeliveriesPerSecond+0.5)), commas(r.Deliveries)))
	latency := fmt.Sprintf("median %.2f ms, p99 %.2f ms", r.P50Millis, r.P99Millis)
	if r.Window > 0 {
		latency += fmt.Sprintf(", saturated with %s on their way", counted(r.Window, "message"))
	}
	rows.add("latency", latency)
	if r.Signal != "" || r.Queues == 0 {
		rows.add("longest pause", fmt.Sprintf("%.0f ms without a receipt", r.LongestPauseMillis)+textIf(r.Signal != "", ", with "+r.Signal+" to the primary"))
	}
}

func addResumeRows(rows *table, f bench.ResumeFigures) {
	rows.add("caught up", fmt.Sprintf("all within %.2f s of connecting, after %v s away", f.CatchUpSeconds, f.AwaySeconds))
	rows.add("primary's CPU", fmt.Sprintf("%.2f times that of an undisturbed run (%.2f s against %.2f s)",
		f.PrimaryCPURatio, f.PrimaryCPUSeconds, f.UndisturbedPrimaryCPUSeconds))
}

func addSnapshotRows(rows *table, r bench.Report) {
	rows.add("snapshots", fmt.Sprintf("all whole in %.2f s, and half of them in %.2f s", r.ElapsedSeconds, r.P50Millis/1000))
	rows.add("entries", fmt.Sprintf("%s in the queue; %s delivered, each checked", commas(r.Messages), commas(r.Deliveries)))
	if r.Snapshot == nil {
		return
	}
	for _, link := range r.Snapshot.Links {
		rows.add("link", fmt.Sprintf("%.2f copies of an entry from %s to %s", link.Copies, link.From, link.To))
	}
}

func addReplayRows(rows *table, f bench.ReplayFigures) {
	const delays = "median %.2f ms, p99 %.2f ms; without old readers %.2f ms and %.2f ms"
	rows.add("old readers", fmt.Sprintf("%s over %s got %s messages a second, each checked; the least served got %s in all",
		commas(f.Readers), sizeText(f.BacklogBytes), commas(int64(f.OldDeliveriesPerSecond+0.5)), commas(f.FewestOldDeliveries)))
	rows.add("live subscribers", fmt.Sprintf(delays, f.With.LiveP50Millis, f.With.LiveP99Millis, f.Without.LiveP50Millis, f.Without.LiveP99Millis))
	rows.add("neighbour", fmt.Sprintf(delays, f.With.NeighbourP50Millis, f.With.NeighbourP99Millis, f.Without.NeighbourP50Millis, f.Without.NeighbourP99Millis))
	rows.add("proxy's memory", fmt.Sprintf("%s at most, with --memory %s", sizeText(f.ProxyPeakRSSBytes), sizeText(f.ProxyMemoryBytes)))
}

func describeBenchSetting(r bench.Report) string {
	consumers := counted(r.Consumers, "consumer")
	if r.Queues > 0 {
		consumers = counted(r.Queues, "queue")
	}
	return r.Workload + ": " + joinNotes(
		string(r.Mode),
		textIf(r.Size > 0, sizeText(r.Size)+" bodies"+textIf(r.BodiesFromFile, " from a file")),
		consumers+" on "+counted(r.Connections, "connection"),
		textIf(r.Proxies == 1, "behind 1 proxy"),
		textIf(r.Proxies > 1, fmt.Sprintf("behind %d proxies", r.Proxies)),
		textIf(r.Transport != "", "over "+r.Transport))
}
