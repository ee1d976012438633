//go:build unix

package chaos

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/history"
)

const (
	releaseOneIn = 50
	releaseDelay = 100 * time.Millisecond
	absence      = 200 * time.Millisecond
)

type app struct {
	queue, name, filter string
	record              *history.App
}

// consumer is a way to consume.
type consumer struct {
	name             string
	route            route
	wants            selection
	priority, window int
	// awaitsAcks has it learn of each commit, and releases has it give some messages back at their first attempt.
	awaitsAcks, releases bool
	// leavesAfter, unless 0, is how many messages it takes before it closes, with the last unsettled, and comes again.
	leavesAfter int
	// alone says that the app has no other consumer, so no copy of a message can be on its way along another path.
	alone bool
}

type holding struct {
	*client.Delivery
	message history.Message
}

func (r *run) addApp(queue string, q *history.Queue, name string, wants selection) app {
	record := q.App(name, wants.matches)
	r.load.apps[queue+" "+name] = record
	return app{queue, name, wants.filter, record}
}

func (r *run) startConsumer(a app, c consumer) {
	connection, record := r.dial(c.name, c.route), a.record.Consumer(c.name, 0, c.wants.matches)
	open := func() (*client.Consumer, error) {
		return connection.Consumer(r.ctx, a.queue, client.ConsumerOptions{
			App: a.name, AppFilter: a.filter, Topic: c.wants.topic, Filter: c.wants.filter, Priority: c.priority, Window: c.window})
	}
	opened, err := open()
	r.must(err)
	r.background.Go(func() {
		for err == nil {
			if err = r.consume(opened, c, record); err == nil {
				// Acks that a fault keeps from being confirmed only bring their messages again.
				_ = opened.Close()
				r.pause(absence)
				opened, err = open()
			}
		}
		r.failOn(fmt.Errorf("consumer %s of %s %s: %w", c.name, a.queue, a.name, err))
	})
}

// consume returns nil when it is time to leave.
func (r *run) consume(from *client.Consumer, c consumer, record *history.Consumer) error {
	var acked []holding
	taken := 0
	for d, err := range from.Messages(r.ctx) {
		if err != nil {
			return err
		}
		m, err := identify(d.Message)
		if err != nil {
			return err
		}
		record.Delivered(m, d.Offset)
		r.load.tally.deliveries.Add(1)

		taken++
		switch {
		case taken == c.leavesAfter:
			record.Released(m)
			return nil
		case c.releases && d.Attempt == 1 && d.Offset%releaseOneIn == 0:
			record.Released(m)
			d.ReleaseAfter(releaseDelay)
		default:
			record.Acked(m)
			d.Ack()
			if c.awaitsAcks {
				acked = append(acked, holding{d, m})
			}
		}
		if len(acked) == 0 || from.Prefetched() > 0 {
			continue
		}
		if err := r.awaitCommits(acked, record); err != nil {
			return err
		}
		// A copy that was sent before a commit arrives before the news of it, so it would be prefetched by now.
		acked = acked[:0]
		if c.alone && from.Prefetched() == 0 {
			record.Fence(r.history.Now())
		}
	}
	return errors.New("its messages ended")
}

func (r *run) awaitCommits(acked []holding, record *history.Consumer) error {
	for _, h := range acked {
		if err := h.AckWait(r.ctx); err == nil {
			record.Committed(h.message)
			r.load.tally.committedAcks.Add(1)
		} else if !errors.Is(err, client.ErrNotHeld) {
			return err
		}
	}
	return nil
}

type subscriber struct {
	name string
	// probesPassed is one more than the number of the latest probe that it has.
	probesPassed atomic.Int64
}

func (r *run) startSubscriber(queue string, q *history.Queue, by route, wants selection) *subscriber {
	s := &subscriber{name: fmt.Sprintf("of %s via %v for %q", queue, by.via, wants.topic+wants.filter)}
	listening, err := r.dial("subscriber", by).Listen(r.ctx, queue, client.ListenOptions{Topic: wants.topic, Filter: wants.filter})
	r.must(err)
	record := q.Subscriber(s.name, wants.matches)
	record.Gap(true)
	r.background.Go(func() {
		defer record.Closed()
		r.failOn(fmt.Errorf("the subscriber %s: %w", s.name, r.follow(listening, s, record)))
	})
	return s
}

// follow returns only with an error, which may be the end of the run.
func (r *run) follow(from *client.Subscriber, s *subscriber, record *history.Subscriber) error {
	for event, err := range from.Messages(r.ctx) {
		if err != nil {
			return err
		}
		if event.Gap != nil {
			record.Gap(event.Gap.Live)
			r.load.tally.gaps.Add(1)
			continue
		}
		m, err := identify(event.Message)
		if err != nil {
			return err
		}
		record.Received(m)
		r.load.tally.received.Add(1)
		if m.Producer == proberID {
			s.probesPassed.Store(int64(m.Number) + 1)
		}
	}
	return errors.New("its messages ended")
}
