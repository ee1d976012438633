package main

import (
	"fmt"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

func drawBenchReport(r bench.Report) string {
	var rows table
	rows.add("workload", describeBenchSetting(r))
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
	rows.add("faults", fmt.Sprintf("%s missing, %s, %s, %s out of order, %s",
		commas(r.Missing), counted(r.Duplicates, "duplicate"), counted(r.Gaps, "gap"), commas(r.Reordered), counted(r.Strays, "stray")))
	if r.CPUSeconds != nil {
		rows.add("CPU", fmt.Sprintf("%.2f s in the brokers, %.2f s in the load", *r.CPUSeconds, r.LoadCPUSeconds))
		rows.add("peak memory", sizeText(*r.PeakRSSBytes)+" in all brokers")
		rows.add("disk", sizeText(max(*r.DiskBytes, 0))+" more on all nodes")
	}
	if r.PrimaryCPUMicrosPerMessage != nil {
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

func describeBenchSetting(r bench.Report) string {
	consumers := counted(r.Consumers, "consumer")
	if r.Queues > 0 {
		consumers = counted(r.Queues, "queue")
	}
	return r.Workload + ": " + joinNotes(
		sizeText(r.Size)+" bodies",
		consumers+" on "+counted(r.Connections, "connection"),
		textIf(r.Proxies == 1, "behind 1 proxy"),
		textIf(r.Proxies > 1, fmt.Sprintf("behind %d proxies", r.Proxies)),
		textIf(r.Transport != "", "over "+r.Transport))
}
