package sim

import (
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// subscriber follows a broadcast. It knows of a gap only from a Gap frame or from the end of its channel.
type subscriber struct {
	client   *client
	entry    *reported
	record   *history.Subscriber
	interest wire.Interest
	// liveSeq is the report that introduces it to the present channel.
	liveSeq       uint64
	live, closing bool
}

func (c *client) addSubscriber(wanted selection) {
	s := &subscriber{client: c, interest: wire.Interest{Topic: wanted.topic, Filter: wanted.expression}}
	s.entry = c.add(s)
	s.record = c.queue.record.Subscriber(fmt.Sprintf("%s/%d", c.name, s.entry.id), wanted.matches)
	c.reportSoon()
}

func (c *client) subscribers() (all []*subscriber) {
	for _, entry := range c.groups {
		if s, ok := entry.group.(*subscriber); ok {
			all = append(all, s)
		}
	}
	return all
}

func (s *subscriber) report(into *wire.Report, fresh bool) {
	if fresh {
		s.liveSeq, into.Added = into.Seq, append(into.Added, wire.NewGroup{Group: s.entry.id, Interest: s.interest})
	}
	if s.closing {
		into.Removed = append(into.Removed, s.entry.id)
	} else {
		into.Demands = append(into.Demands, wire.Demand{Group: s.entry.id, Consumers: 1})
	}
}

func (s *subscriber) confirmed(seq uint64, _ history.Moment) {
	if !s.live && !s.entry.fresh && seq >= s.liveSeq {
		s.live = true
		s.record.Gap(true)
	}
}

func (s *subscriber) deliver(parcel wire.Parcel, target wire.Target) {
	for _, encoded := range parcel.Messages(target.Offsets) {
		s.client.counts["broadcasts received"]++
		s.record.Received(decodeMessage(encoded))
	}
}

func (s *subscriber) pathLost(time.Duration) {
	if s.live {
		s.live = false
		s.record.Gap(false)
	}
}

func (s *subscriber) refused(refusal wire.Refusal) { s.client.end.Fail(refusal.Error) }

func (s *subscriber) replace() {
	s.closing, s.entry.changed = true, true
	s.record.Closed()
	s.client.reportNow()
	s.client.remove(s.entry)
	s.client.addSubscriber(pick(s.client.world, selections...))
}

func (s *subscriber) busy() bool { return !s.live }
