package sim

import (
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// subscriber is the part of an application that follows a broadcast, and records its messages and gaps.
type subscriber struct {
	*client
	// core is nil until the queue has been opened.
	core   *leaf.Subscription
	record *history.Subscriber
	// toldLive is what the last gap said of the path.
	toldLive bool
}

func (c *client) addSubscriber(wanted selection) {
	s := &subscriber{client: c, record: c.queue.record.Subscriber(c.newName(c.name+"/subscriber"), wanted.matches)}
	c.subscribers = append(c.subscribers, s)
	c.onceOpened(func() {
		s.core = c.attachment.Subscribe(wire.Interest{Topic: wanted.topic, Filter: wanted.expression}, s)
		c.attachment.Expect(s.core.Join())
	})
}

func (s *subscriber) receive(parcel wire.Parcel, offsets wire.Ranges) {
	for _, encoded := range parcel.Messages(offsets) {
		s.counts["broadcasts received"]++
		s.record.Received(decodeMessage(encoded))
	}
}

func (s *subscriber) Gap(gap leaf.Gap) {
	s.toldLive = gap.Live
	s.record.Gap(gap.Live)
}

// checkToldOfOutage demands a gap as soon as the path is lost, and not only when it is back, since a cache goes stale meanwhile.
func (s *subscriber) checkToldOfOutage() {
	if s.toldLive && !s.live() {
		s.history.Report(history.Missed, "%s has lost its path, and a subscriber there has had no gap", s.name)
	}
}

// Ended expects no end but that of the whole attachment, since every filter here is valid.
func (s *subscriber) Ended(reason error) {
	if s.attachment.Err() == nil {
		s.history.Report(breach, "a subscriber at %s has ended: %v", s.name, reason)
	}
}

// replace closes the subscriber, and starts another.
func (s *subscriber) replace() {
	s.subscribers = without(s.subscribers, s)
	s.record.Closed()
	s.core.Close()
	s.addSubscriber(pick(s.world, selections...))
}
