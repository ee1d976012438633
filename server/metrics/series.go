package metrics

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ramify-mq/ramify/internal/budget"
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
	longestTurn     = declare(gauge, "longest_turn_seconds", "The longest that a partition's queues have waited for one pass of its loop, in the last minute or two.")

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

	memoryBudget    = declare(gauge, "memory_budget_bytes", "The memory that the process may hold for others.")
	memoryHeld      = declare(gauge, "memory_held_bytes", "The part of that budget that is in use.", "use")
	memoryEvictions = declare(counter, "memory_evictions_total", "Connections that were closed for holding memory that others needed, without reading.")

	redisConnections   = declare(gauge, "redis_connections", "Redis connections that have shown a token.")
	redisSubscriptions = declare(gauge, "redis_subscriptions", "Their subscriptions, to channels and to patterns.")
	redisUnsent        = declare(gauge, "redis_unsent_bytes", "Bytes that wait to be written to them.")
	redisClosed        = declare(counter, "redis_connections_closed_total", "Redis connections that were closed at a gap, or for not reading.", "cause")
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
	add(s, longestTurn, p.LongestTurn.Seconds())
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

func (s *series) addMemory(memory *budget.Budget) {
	if memory == nil {
		return
	}
	add(s, memoryBudget, memory.Limit())
	add(s, memoryEvictions, memory.Evictions())
	for use := range budget.Uses {
		add(s, memoryHeld, memory.Used(use), use.String())
	}
}

func (s *series) addDisk(disk *Disk) {
	if disk == nil {
		return
	}
	add(s, diskFull, oneIf(disk.Full))
	if disk.Free >= 0 {
		add(s, diskFree, disk.Free)
	}
	count, buckets := uint64(0), map[float64]uint64{}
	for i, observed := range disk.Syncs.Buckets {
		count += observed
		if i < len(tally.Bounds) {
			buckets[tally.Bounds[i].Seconds()] = count
		}
	}
	*s = append(*s, prometheus.MustNewConstHistogram(syncs.desc, count, disk.Syncs.Sum.Seconds(), buckets))
}

func (s *series) addRedis(door *tally.Redis) {
	if door == nil {
		return
	}
	add(s, redisConnections, door.Connections)
	add(s, redisSubscriptions, door.Subscriptions)
	add(s, redisUnsent, door.UnsentBytes)
	add(s, redisClosed, door.ClosedAtGap, "gap")
	add(s, redisClosed, door.ClosedAsSlow, "slow")
}
