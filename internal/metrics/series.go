package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ramify-mq/ramify/internal/tally"
)

// family is the series of one name.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

var families []family

func declare(kind prometheus.ValueType, name, help string, labels ...string) family {
	f := family{prometheus.NewDesc("ramify_"+name, help, labels, nil), kind}
	families = append(families, f)
	return f
}

const counter, gauge, histogram = prometheus.CounterValue, prometheus.GaugeValue, prometheus.UntypedValue

var (
	info            = declare(gauge, "info", "Always 1; the labels say what the process is.", "name", "role", "version")
	ready           = declare(gauge, "ready", "1 if /readyz says that the process can serve.")
	connections     = declare(gauge, "connections", "Links from clients, proxies and nodes.", "role", "transport")
	httpConnections = declare(gauge, "http_connections", "Open HTTP connections.")
	uplinks         = declare(gauge, "uplinks", "Links that this process dials, to nodes or to its upstream.", "state")
	expiry          = declare(gauge, "certificate_expiry_timestamp_seconds", "When a certificate ends.", "use")

	put       = declare(counter, "messages_put_total", "Messages stored, or broadcast, by this node as primary.", "domain")
	putBytes  = declare(counter, "put_bytes_total", "Bytes of the batches that those came in.", "domain")
	refused   = declare(counter, "messages_refused_total", "Messages whose put the primary refused.", "domain")
	acked     = declare(counter, "messages_acked_total", "Committed acks, once for each app.", "domain")
	failed    = declare(counter, "attempts_failed_total", "Attempts that ended in a release or ack timeout, a reject or a crash.", "domain", "cause")
	died      = declare(counter, "messages_dead_total", "Messages that became dead letters, once for each app.", "domain")
	expired   = declare(counter, "messages_expired_total", "Messages lost to a TTL or a maximum lag, once for each app.", "domain")
	delivered = declare(counter, "messages_delivered_total", "Deliveries to the consumers and subscribers of this process's own clients.", "domain")
	sentBytes = declare(counter, "sent_bytes_total", "Bytes of messages sent down the links of this process.", "domain")
	dropped   = declare(counter, "broadcasts_dropped_total", "Deliveries of a broadcast that a link of this process was too slow for.", "domain")

	queues      = declare(gauge, "queues", "Queues whose primary is here.", "domain")
	consumers   = declare(gauge, "consumers", "Consumers and subscribers of those queues, anywhere in their trees.", "domain")
	backlog     = declare(gauge, "backlog_messages", "Their unsettled messages, once for each app.", "domain")
	held        = declare(gauge, "held_messages", "The part of the backlog that is with consumers.", "domain")
	deadLetters = declare(gauge, "dead_letters", "Their dead letters, once for each app.", "domain")
	oldest      = declare(gauge, "oldest_message_age_seconds", "The age of their oldest unsettled message.", "domain")
	storedBytes = declare(gauge, "stored_bytes", "Bytes that they keep, settled or not, in one copy.", "domain")

	appBacklog   = declare(gauge, "app_backlog_messages", "Unsettled messages of one of the apps that are worst off.", "queue", "app")
	appOldest    = declare(gauge, "app_oldest_message_age_seconds", "The age of that app's oldest unsettled message.", "queue", "app")
	appDead      = declare(gauge, "app_dead_letters", "That app's dead letters.", "queue", "app")
	appConsumers = declare(gauge, "app_consumers", "That app's consumers.", "queue", "app")

	leading    = declare(gauge, "partition_primary", "1 if this node's copy leads the partition. Partition 0 is the topology.", "partition")
	hasLeader  = declare(gauge, "partition_has_primary", "1 if this node's copy is in touch with a primary.", "partition")
	term       = declare(gauge, "partition_term", "The Raft term, which rises with each election.", "partition")
	copyBehind = declare(gauge, "copy_lag_entries", "Committed entries of the log that a copy lacks, as its primary sees it.", "partition", "node")
	caughtUp   = declare(gauge, "copy_caught_up", "1 if a copy answers its primary and is at most a second behind.", "partition", "node")

	syncs    = declare(histogram, "sync_duration_seconds", "The time to write to a log and sync it.")
	diskFree = declare(gauge, "disk_free_bytes", "Room on the disk of the data directory.")
	diskFull = declare(gauge, "disk_full", "1 while puts are refused for lack of room here.")
)

type series []prometheus.Metric

func add[Number int | int64 | uint64 | float64](s *series, f family, value Number, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(f.desc, f.kind, float64(value), labels...))
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (s *series) addProcess(p *Snapshot) {
	add(s, info, 1, p.Name, p.Role, version())
	add(s, ready, oneIf(p.Ready))
	add(s, httpConnections, p.HTTPConnections)
	add(s, uplinks, p.UplinksUp, "up")
	add(s, uplinks, p.Uplinks-p.UplinksUp, "down")
	for kind, count := range p.Connections {
		add(s, connections, count, kind.Role, kind.Transport)
	}
	for use, end := range p.Expiries {
		add(s, expiry, end.Unix(), use)
	}
}

func (s *series) addDomains(domains map[string]*domain) {
	for name, d := range domains {
		add(s, put, d.traffic.Put, name)
		add(s, putBytes, d.traffic.PutBytes, name)
		add(s, refused, d.traffic.Refused, name)
		add(s, acked, d.traffic.Acked, name)
		add(s, failed, d.traffic.Released, name, "released")
		add(s, failed, d.traffic.Rejected, name, "rejected")
		add(s, failed, d.traffic.Crashed, name, "crashed")
		add(s, died, d.traffic.Dead, name)
		add(s, expired, d.traffic.Expired, name)
		add(s, delivered, d.traffic.Delivered, name)
		add(s, sentBytes, d.traffic.SentBytes, name)
		add(s, dropped, d.traffic.Dropped, name)

		add(s, queues, d.stock.Queues, name)
		add(s, consumers, d.stock.Consumers, name)
		add(s, backlog, d.stock.Backlog, name)
		add(s, held, d.stock.Held, name)
		add(s, deadLetters, d.stock.Dead, name)
		add(s, oldest, d.stock.Oldest.Seconds(), name)
		add(s, storedBytes, d.stock.Bytes, name)
	}
}

func (s *series) addApps(apps []tally.App) {
	// A removed queue may share its name with a new one for a moment, and a repeated series would fail the whole scrape.
	seen := map[[2]string]bool{}
	for _, app := range apps {
		if labels := [2]string{app.Queue, app.Name}; !seen[labels] {
			seen[labels] = true
			add(s, appBacklog, app.Backlog, labels[:]...)
			add(s, appOldest, app.Oldest.Seconds(), labels[:]...)
			add(s, appDead, app.Dead, labels[:]...)
			add(s, appConsumers, app.Consumers, labels[:]...)
		}
	}
}

func (s *series) addPartitions(partitions []Partition) {
	for _, p := range partitions {
		id := strconv.Itoa(p.ID)
		add(s, leading, oneIf(p.Leading), id)
		add(s, hasLeader, oneIf(p.HasLeader), id)
		add(s, term, p.Term, id)
		for _, c := range p.Copies {
			add(s, copyBehind, c.Behind, id, c.Node)
			add(s, caughtUp, oneIf(c.CaughtUp), id, c.Node)
		}
	}
}

func (s *series) addDisk(disk *Disk) {
	if disk == nil {
		return
	}
	if add(s, diskFull, oneIf(disk.Full)); disk.Free >= 0 {
		add(s, diskFree, disk.Free)
	}
	count, buckets := uint64(0), map[float64]uint64{}
	for i, observed := range disk.Syncs.Buckets {
		if count += observed; i < len(tally.Bounds) {
			buckets[tally.Bounds[i].Seconds()] = count
		}
	}
	*s = append(*s, prometheus.MustNewConstHistogram(syncs.desc, count, disk.Syncs.Sum.Seconds(), buckets))
}
