package sim

import (
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// clientObserver reads the frames that a client sends and receives. They tell the checker what the application cannot see:
// the groups that its consumers move between, and when the primary has had each report. It changes nothing in the client.
type clientObserver struct {
	client *client
	// groups has the consumers' groups that the broker may know, oldest first.
	groups []*clientGroup
	// sentAt has the moment at which each report was sent, and lastSeq is the number of the latest.
	sentAt  map[uint64]history.Moment
	lastSeq uint64
	// lastPut is the highest sequence number that has been sent under each producer ID.
	lastPut map[wire.ProducerID]uint64
}

// clientGroup is a consumer with one interest.
type clientGroup struct {
	id       wire.GroupID
	interest wire.Interest
	era      *history.App
	record   *history.Consumer
	// onChannel has the messages that were delivered or claimed on the present channel.
	onChannel wire.Ranges
}

func (o *clientObserver) group(id wire.GroupID) *clientGroup {
	return find(o.groups, func(g *clientGroup) bool { return g.id == id })
}

func (o *clientObserver) sent(frame wire.Frame) {
	c := o.client
	switch f := frame.(type) {
	case *wire.Put:
		c.counts.countIf(f.Seq <= o.lastPut[f.Producer], "resends")
		o.lastPut[f.Producer] = max(o.lastPut[f.Producer], f.Seq)
	case *wire.Report:
		if f.Seq != 0 {
			o.lastSeq = f.Seq
			o.sentAt[f.Seq] = c.history.Now()
		}
		if c.queue.ledger != nil {
			o.reported(f)
		}
	}
}

func (o *clientObserver) reported(report *wire.Report) {
	c := o.client
	var returning []*clientGroup
	for _, added := range report.Added {
		if g := o.group(added.Group); g != nil {
			g.onChannel = nil
			returning = append(returning, g)
			continue
		}
		g := &clientGroup{id: added.Group, interest: added.Interest, era: c.queue.era(added.Interest)}
		g.record = g.era.Consumer(fmt.Sprintf("%s/%d", c.name, g.id), 0, filterOf(added.Interest))
		o.groups = append(o.groups, g)
	}
	for _, s := range report.Settlements {
		g := o.group(s.Group)
		o.settled(g, s)
		if slices.Contains(returning, g) && s.Verdict != wire.Claim {
			c.counts["verdicts repeated"] += s.Offsets.Len()
		}
	}
	for _, g := range returning {
		o.checkClaims(g)
	}
}

func (o *clientObserver) settled(g *clientGroup, s wire.Settlement) {
	c := o.client
	switch s.Verdict {
	case wire.Claim:
		c.counts["messages claimed"] += s.Offsets.Len()
		g.onChannel = g.onChannel.Union(s.Offsets)
	case wire.Try:
		for offset := range s.Offsets.Offsets {
			c.counts["suspects tried"]++
			g.era.Tries(offset)
		}
	case wire.Release, wire.Reject:
		// The primary ignores these verdicts from a group that does not hold the message.
		if unknown := s.Offsets.Subtract(g.onChannel); len(unknown) > 0 {
			c.history.Report(unclaimed, "%s fails %v on a channel that has neither brought nor claimed them", c.name, unknown)
		}
	}
}

// checkClaims demands that a group's first report on a new channel claims all that its consumer holds.
// The primary would otherwise give those messages to others while they are being worked on.
func (o *clientObserver) checkClaims(g *clientGroup) {
	c := o.client
	for _, s := range c.consumers {
		for _, h := range s.held {
			if h.Slab.Group == g.id && h.Held() && !g.onChannel.Has(h.Offset) {
				c.history.Report(unclaimed, "%s holds offset %d, and does not claim it on its new channel", c.name, h.Offset)
			}
		}
	}
}

// received sees a frame after the core has taken it, by when a delivery has the bytes that it left to the batch cache.
func (o *clientObserver) received(frame wire.ChannelFrame) {
	c := o.client
	switch f := frame.(type) {
	case *wire.Receipt:
		c.counts.countIf(f.Outcome == wire.Unknown, "receipts of an unknown outcome")
	case *wire.Deliver:
		for _, target := range f.Targets {
			if g := o.group(target.Group); g != nil {
				g.delivered(f.Parcel, target)
			}
		}
	case *wire.Confirm:
		for _, refusal := range f.Refusals {
			c.counts.countIf(refusal.Error.Code == model.CodeMoved, "consumers moved")
		}
		// A Confirm keeps its place among the deliveries, so all that follow it left the primary after the report had come.
		for _, g := range o.groups {
			g.record.Fence(o.sentAt[f.Seq])
		}
	}
}

func (g *clientGroup) delivered(parcel wire.Parcel, target wire.Target) {
	g.onChannel = g.onChannel.Union(target.Offsets)
	for offset, encoded := range parcel.Messages(target.Offsets) {
		g.era.Stamped(g.interest, offset, target.Stamp)
		g.record.Delivered(decodeMessage(encoded), offset)
	}
}
