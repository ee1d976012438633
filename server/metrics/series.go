package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/tally"
)

const prefix = "ramify_"

// series is what a scrape shows. Those that share a name must have the same help and the same names of labels.
type series []prometheus.Metric

type labels = prometheus.Labels

type number interface{ int | int64 | uint64 | float64 }

func gauge[N number](s *series, name, help string, value N, of labels) {
	*s = append(*s, prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, of), prometheus.GaugeValue, float64(value)))
}

func counter[N number](s *series, name, help string, value N, of labels) {
	*s = append(*s, prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, of), prometheus.CounterValue, float64(value)))
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

func (s *series) addProcess(p *Snapshot) {
	gauge(s, "info", "Always 1; the labels say what the process is.", 1, labels{"name": p.Name, "role": p.Role, "version": Version()})
	gauge(s, "ready", "1 if /readyz says that the process can serve.", oneIf(p.Ready), nil)
	gauge(s, "http_connections", "Open HTTP connections.", p.HTTPConnections, nil)
	gauge(s, "http_event_streams", "Those of them that are event streams.", p.EventStreams, nil)
	for state, count := range map[string]int{"up": p.UplinksUp, "down": p.Uplinks - p.UplinksUp} {
		gauge(s, "uplinks", "Links that this process dials, to nodes or to its upstream.", count, labels{"state": state})
	}
	for kind, count := range p.Connections {
		gauge(s, "connections", "Links from clients, proxies and nodes.", count, labels{"role": kind.Role, "transport": kind.Transport})
	}
	for state, count := range p.Proxies {
		gauge(s, "proxies", "The cluster's proxies. A missing one has vanished within the last hour, without being stopped.", count, labels{"state": state})
	}
	for use, end := range p.Expiries {
		gauge(s, "certificate_expiry_timestamp_seconds", "When a certificate ends.", end.Unix(), labels{"use": use})
	}
}

func (s *series) addDomain(name string, d *domain) {
	label := labels{"domain": name}
	counter(s, "messages_put_total", "Messages stored, or broadcast, by this node as primary.", d.traffic.Put, label)
	counter(s, "put_bytes_total", "Bytes of the batches that those came in.", d.traffic.PutBytes, label)
	counter(s, "messages_refused_total", "Messages whose put the primary refused.", d.traffic.Refused, label)
	counter(s, "messages_acked_total", "Committed acks, once for each app.", d.traffic.Acked, label)
	counter(s, "messages_dead_total", "Messages that became dead letters, once for each app.", d.traffic.Dead, label)
	counter(s, "messages_expired_total", "Messages lost to a TTL or a maximum lag, once for each app.", d.traffic.Expired, label)
	counter(s, "messages_delivered_total", "Deliveries to the consumers and subscribers of this process's own clients.", d.traffic.Delivered, label)
	counter(s, "sent_bytes_total", "Bytes of messages sent down the links of this process.", d.traffic.SentBytes, label)
	counter(s, "broadcasts_dropped_total", "Deliveries of a broadcast that a link of this process was too slow for.", d.traffic.Dropped, label)
	counter(s, "stream_cache_hits_total", "Pages of streams and state that readers who were behind got from this process's cache.", d.traffic.CacheHits, label)
	counter(s, "stream_cache_misses_total", "Pages that it had to load for them, from its log or from upstream.", d.traffic.CacheMisses, label)
	counter(s, "readers_left_behind_total", "Times that a reader here could not take a new message, and had to catch up.", d.traffic.LeftBehind, label)
	counter(s, "reader_gaps_total", "Times that a reader here lost messages, because its place had been discarded.", d.traffic.Gaps, label)
	counter(s, "coherent_lapses_total", "Times that a coherent client or proxy here let its lease run out with messages unapplied.", d.traffic.Lapses, label)
	gauge(s, "queues", "Queues whose primary is here.", d.stock.Queues, label)
	gauge(s, "consumers", "Consumers and subscribers of those queues, anywhere in their trees.", d.stock.Consumers, label)
	gauge(s, "backlog_messages", "Their unsettled messages, once for each app.", d.stock.Backlog, label)
	gauge(s, "held_messages", "The part of the backlog that is with consumers.", d.stock.Held, label)
	gauge(s, "scheduled_messages", "Their messages that are not due yet, once for each app. Those are no part of the backlog.", d.stock.Scheduled, label)
	gauge(s, "dead_letters", "Their dead letters, once for each app.", d.stock.Dead, label)
	gauge(s, "oldest_message_age_seconds", "The age of their oldest unsettled message.", d.stock.Oldest.Seconds(), label)
	gauge(s, "stored_bytes", "Bytes that they keep, settled or not, in one copy.", d.stock.Bytes, label)
	for cause, count := range map[string]uint64{"released": d.traffic.Released, "rejected": d.traffic.Rejected, "crashed": d.traffic.Crashed} {
		counter(s, "attempts_failed_total", "Attempts that ended in a release or ack timeout, a reject or a crash.", count, labels{"domain": name, "cause": cause})
	}
}

func (s *series) addApps(survey *tally.Survey) {
	gauge(s, "apps_omitted", "Apps whose primary is here, and that have no series of their own because others are worse off.", survey.Omitted(), nil)
	// A removed queue may share its name with a new one for a moment, and a repeated series would fail the whole scrape.
	seen := map[[2]string]bool{}
	for _, app := range survey.Worst() {
		if key := [2]string{app.Queue, app.Name}; !seen[key] {
			seen[key] = true
			of := labels{"queue": app.Queue, "app": app.Name}
			gauge(s, "app_backlog_messages", "Unsettled messages of one app. If there are many apps, those that are worst off are shown.", app.Backlog, of)
			gauge(s, "app_oldest_message_age_seconds", "The age of that app's oldest unsettled message.", app.Oldest.Seconds(), of)
			gauge(s, "app_dead_letters", "That app's dead letters.", app.Dead, of)
			gauge(s, "app_consumers", "That app's consumers.", app.Consumers, of)
		}
	}
}

func (s *series) addMemory(memory *budget.Budget) {
	if memory == nil {
		return
	}
	gauge(s, "memory_budget_bytes", "The memory that the process may hold for others.", memory.Limit(), nil)
	counter(s, "memory_evictions_total", "Connections that were closed for holding memory that others needed, without reading.", memory.Evictions(), nil)
	for use := range budget.Uses {
		gauge(s, "memory_held_bytes", "The part of that budget that is in use.", memory.Used(use), labels{"use": use.String()})
	}
}

func (s *series) addDisk(disk *Disk) {
	if disk == nil {
		return
	}
	gauge(s, "disk_full", "1 while puts are refused for lack of room here.", oneIf(disk.Full), nil)
	if disk.Free >= 0 {
		gauge(s, "disk_free_bytes", "Room on the disk of the data directory.", disk.Free, nil)
	}
	count, buckets := uint64(0), map[float64]uint64{}
	for i, observed := range disk.Syncs.Buckets {
		count += observed
		if i < len(tally.Bounds) {
			buckets[tally.Bounds[i].Seconds()] = count
		}
	}
	syncs := prometheus.NewDesc(prefix+"sync_duration_seconds", "The time to write to a log and sync it.", nil, nil)
	*s = append(*s, prometheus.MustNewConstHistogram(syncs, count, disk.Syncs.Sum.Seconds(), buckets))
}

func (s *series) addWebSockets(door tally.WebSockets) {
	gauge(s, "websocket_connections", "Open WebSockets, with those that have yet to show a token.", door.Connections, nil)
	gauge(s, "websocket_subscriptions", "Their listeners and consumers.", door.Subscriptions, nil)
	for cause, count := range map[string]int64{"slow": door.ClosedAsSlow, "invalid": door.ClosedAsInvalid} {
		counter(s, "websocket_connections_closed_total", "WebSockets that were closed for being too slow, or for their frames.", count, labels{"cause": cause})
	}
}

func (s *series) addRedis(door *tally.Redis) {
	if door == nil {
		return
	}
	gauge(s, "redis_connections", "Redis connections that have shown a token.", door.Connections, nil)
	gauge(s, "redis_subscriptions", "Their subscriptions, to channels and to patterns.", door.Subscriptions, nil)
	gauge(s, "redis_unsent_bytes", "Bytes that wait to be written to them.", door.UnsentBytes, nil)
	for cause, count := range map[string]int64{"gap": door.ClosedAtGap, "slow": door.ClosedAsSlow} {
		counter(s, "redis_connections_closed_total", "Redis connections that were closed at a gap, or for not reading.", count, labels{"cause": cause})
	}
}
