package sim

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// group is a consumer with one interest, or a subscriber, as its client sees it.
type group interface {
	// report adds what has changed. The first report on a channel is fresh, and has everything.
	report(into *wire.Report, fresh bool)
	// confirmed says that the primary has all that was reported up to seq. That report was sent at the moment given.
	confirmed(seq uint64, sent history.Moment)
	deliver(wire.Parcel, wire.Target)
	refused(wire.Refusal)
	// pathLost is told how long the broker may be expected to wait for the client.
	pathLost(patience time.Duration)
	// busy reports whether the group still waits for something from the broker.
	busy() bool
}

// reporter tells the primary about a client's groups.
type reporter struct {
	groups    []*reported
	lastGroup wire.GroupID
	// sentAt has the moment of each report. They are numbered from 1, through all channels.
	sentAt       []history.Moment
	confirmedSeq uint64
}

type reported struct {
	group
	id             wire.GroupID
	changed, fresh bool
}

func (r *reporter) sentSeq() uint64 { return uint64(len(r.sentAt)) }

func (r *reporter) add(g group) *reported {
	r.lastGroup++
	entry := &reported{group: g, id: r.lastGroup, changed: true, fresh: true}
	r.groups = append(r.groups, entry)
	return entry
}

func (r *reporter) remove(entry *reported) {
	r.groups = slices.DeleteFunc(r.groups, func(other *reported) bool { return other == entry })
}

func (r *reporter) group(id wire.GroupID) group {
	for _, entry := range r.groups {
		if entry.id == id {
			return entry.group
		}
	}
	return nil
}

// reportSoon lets changes gather while a report is on its way.
func (c *client) reportSoon() {
	if c.sentSeq() == c.confirmedSeq {
		c.reportNow()
	}
}

func (c *client) reportNow() {
	if !c.live || !slices.ContainsFunc(c.groups, func(entry *reported) bool { return entry.changed }) {
		return
	}
	c.sentAt = append(c.sentAt, c.history.Now())
	report := &wire.Report{Channel: c.channel, Seq: c.sentSeq()}
	for _, entry := range c.groups {
		if entry.changed {
			entry.report(report, entry.fresh)
			entry.changed, entry.fresh = false, false
		}
	}
	c.end.Send(report)
}

func (c *client) reportAfresh() {
	for _, entry := range c.groups {
		entry.changed, entry.fresh = true, true
	}
	if len(c.groups) == 0 {
		c.confirmedSeq = c.sentSeq()
	}
	c.reportNow()
}

func (c *client) confirmed(seq uint64) {
	if seq <= c.confirmedSeq {
		return
	}
	c.confirmedSeq = seq
	for _, entry := range slices.Clone(c.groups) {
		entry.confirmed(seq, c.sentAt[seq-1])
	}
	c.reportSoon()
}
