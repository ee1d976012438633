package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ramify-mq/ramify/internal/tally"
)

type domain struct {
	traffic tally.Traffic
	stock   tally.Stock
}

// byLabel sums the figures of a snapshot by the label that each domain has.
func (c *collector) byLabel(snapshot *Snapshot) map[string]*domain {
	domains := map[string]*domain{}
	of := func(name string) *domain {
		if len(c.named) < MaxDomains {
			c.named[name] = true
		}
		if !c.named[name] {
			name = tally.Other
		}
		if domains[name] == nil {
			domains[name] = new(domain)
		}
		return domains[name]
	}
	for _, name := range snapshot.Domains {
		of(name)
	}
	for name, traffic := range snapshot.Traffic {
		of(name).traffic.Add(traffic)
	}
	for name, stock := range snapshot.Survey.Domains {
		of(name).stock.Add(*stock)
	}
	return domains
}

// domainFamily has one series for each domain.
type domainFamily struct {
	family
	value func(*domain) float64
}

func ofDomain(kind prometheus.ValueType, name, help string, value func(*domain) float64) domainFamily {
	return domainFamily{declare(kind, name, help, "domain"), value}
}

var domainFamilies = []domainFamily{
	ofDomain(counter, "messages_put_total", "Messages stored, or broadcast, by this node as primary.",
		func(d *domain) float64 { return float64(d.traffic.Put) }),
	ofDomain(counter, "put_bytes_total", "Bytes of the batches that those came in.",
		func(d *domain) float64 { return float64(d.traffic.PutBytes) }),
	ofDomain(counter, "messages_refused_total", "Messages whose put the primary refused.",
		func(d *domain) float64 { return float64(d.traffic.Refused) }),
	ofDomain(counter, "messages_acked_total", "Committed acks, once for each app.",
		func(d *domain) float64 { return float64(d.traffic.Acked) }),
	ofDomain(counter, "messages_dead_total", "Messages that became dead letters, once for each app.",
		func(d *domain) float64 { return float64(d.traffic.Dead) }),
	ofDomain(counter, "messages_expired_total", "Messages lost to a TTL or a maximum lag, once for each app.",
		func(d *domain) float64 { return float64(d.traffic.Expired) }),
	ofDomain(counter, "messages_delivered_total", "Deliveries to the consumers and subscribers of this process's own clients.",
		func(d *domain) float64 { return float64(d.traffic.Delivered) }),
	ofDomain(counter, "sent_bytes_total", "Bytes of messages sent down the links of this process.",
		func(d *domain) float64 { return float64(d.traffic.SentBytes) }),
	ofDomain(counter, "broadcasts_dropped_total", "Deliveries of a broadcast that a link of this process was too slow for.",
		func(d *domain) float64 { return float64(d.traffic.Dropped) }),
	ofDomain(gauge, "queues", "Queues whose primary is here.",
		func(d *domain) float64 { return float64(d.stock.Queues) }),
	ofDomain(gauge, "consumers", "Consumers and subscribers of those queues, anywhere in their trees.",
		func(d *domain) float64 { return float64(d.stock.Consumers) }),
	ofDomain(gauge, "backlog_messages", "Their unsettled messages, once for each app.",
		func(d *domain) float64 { return float64(d.stock.Backlog) }),
	ofDomain(gauge, "held_messages", "The part of the backlog that is with consumers.",
		func(d *domain) float64 { return float64(d.stock.Held) }),
	ofDomain(gauge, "dead_letters", "Their dead letters, once for each app.",
		func(d *domain) float64 { return float64(d.stock.Dead) }),
	ofDomain(gauge, "oldest_message_age_seconds", "The age of their oldest unsettled message.",
		func(d *domain) float64 { return d.stock.Oldest.Seconds() }),
	ofDomain(gauge, "stored_bytes", "Bytes that they keep, settled or not, in one copy.",
		func(d *domain) float64 { return float64(d.stock.Bytes) }),
}

var failed = declare(counter, "attempts_failed_total", "Attempts that ended in a release or ack timeout, a reject or a crash.", "domain", "cause")

func (s *series) addDomains(domains map[string]*domain) {
	for name, d := range domains {
		for _, f := range domainFamilies {
			add(s, f.family, f.value(d), name)
		}
		add(s, failed, d.traffic.Released, name, "released")
		add(s, failed, d.traffic.Rejected, name, "rejected")
		add(s, failed, d.traffic.Crashed, name, "crashed")
	}
}
