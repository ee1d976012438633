package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

// broadcastQueue is the root of a queue that stores nothing. It gives all subscribers one order.
// No commit tells it that it has been deposed, so its receipts and its confirms wait for a majority's word.
type broadcastQueue struct {
	routing.Slot
	log       Log
	queue     wire.Queue
	router    *routing.Router
	traffic   *tally.Traffic
	audiences map[*routing.Class]*audience
	// everything has the audiences without a filter, and filtered the others.
	everything []*audience
	filtered   filter.Index[*audience]

	// A put that was given up on an old path may still arrive after its producer's later ones, and must not go out.
	producers, olderProducers map[wire.ProducerID]broadcaster
	// undecided has the puts that have neither gone out nor been refused, in order.
	undecided   []*broadcastPut
	lastBarrier uint64
}

type audience struct {
	class *routing.Class
	// found is the messages of the present batch that match.
	found wire.Ranges
}

func newBroadcastQueue(log Log, queue wire.Queue, slot routing.Slot, traffic *tally.Traffic) *broadcastQueue {
	q := &broadcastQueue{Slot: slot, log: log, queue: queue, traffic: traffic,
		audiences: map[*routing.Class]*audience{}, producers: map[wire.ProducerID]broadcaster{}}
	q.router = routing.NewRoot(q)
	return q
}

func (q *broadcastQueue) Router() *routing.Router { return q.router }

func (q *broadcastQueue) Attached(c *routing.Child) {
	c.Send(&wire.Opened{Channel: c.Channel(), Queue: q.queue})
}

func (q *broadcastQueue) ClassAdded(class *routing.Class) {
	interest := class.Interest
	compiled, err := filter.Compile(interest.Topic, interest.Filter)
	if interest.App != "" || interest.AppFilter != "" || interest.Priority != 0 {
		err = wire.Errorf(wire.CodeInvalid, "%s is a broadcast queue, and has no apps or priorities: leave them out", q.queue.Name)
	}
	if err != nil {
		class.Refuse(wire.AsError(err))
		return
	}
	a := &audience{class: class}
	if q.audiences[class] = a; compiled.MatchesAll() {
		q.everything = append(q.everything, a)
	} else {
		q.filtered.Add(a, compiled)
	}
}

func (q *broadcastQueue) ClassRemoved(class *routing.Class) {
	if a := q.audiences[class]; a != nil {
		delete(q.audiences, class)
		q.filtered.Remove(a)
		q.everything = slices.DeleteFunc(q.everything, func(other *audience) bool { return other == a })
	}
}

// Settled has nothing to do, since a subscriber holds nothing.
func (q *broadcastQueue) Settled(*routing.Group, wire.Settlement, wire.Ranges) {}

// broadcast sends a checked batch, and returns the number of subscribers for each of its messages.
func (q *broadcastQueue) broadcast(now time.Time, put *wire.Put) []int {
	all := wire.Ranges{{End: uint64(put.Count)}}
	parcel, _ := wire.NewParcel(all, put.Batch)
	source := &routing.Source{Time: now.UnixNano(), Batch: all[0], Parcel: parcel}
	unfiltered := 0
	for _, a := range q.everything {
		a.class.Spread(source, all)
		unfiltered += a.class.Consumers
	}
	matched := slices.Repeat([]int{unfiltered}, put.Count)

	if q.filtered.Len() > 0 {
		var m wire.Message
		var matching, reached []*audience
		for position, encoded := range parcel.Messages(all) {
			m.Decode(encoded)
			matching = q.filtered.Match(&m, matching[:0])
			for _, a := range matching {
				if a.found == nil {
					reached = append(reached, a)
				}
				a.found = a.found.Add(position)
				matched[position] += a.class.Consumers
			}
		}
		for _, a := range reached {
			a.class.Spread(source, a.found)
			a.found = nil
		}
	}
	q.router.Send(now)
	return matched
}

func (q *broadcastQueue) Flush(time.Time) time.Time {
	for range q.router.Changed {
	}
	if q.router.NeedsBarrier() {
		q.lastBarrier++
		barrier := q.lastBarrier
		q.router.Await(barrier)
		q.log.WhenStillLeading(func(leading bool) {
			if leading {
				q.router.Pass(barrier)
			}
		})
	}
	if len(q.router.Children()) == 0 {
		q.Close(nil)
	}
	return time.Time{}
}

func (q *broadcastQueue) Close(reason *wire.Error) {
	q.router.Close(reason)
	q.Leave()
}
