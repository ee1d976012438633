package primary

import (
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

// A broadcast queue remembers at least this many of its latest producers, and at most twice as many.
const rememberedProducers = 1 << 14

// broadcastQueue is the root of a queue that stores nothing. It gives all subscribers one order.
type broadcastQueue struct {
	routing.Slot
	queue     wire.Queue
	router    *routing.Router
	audiences map[*routing.Class]*audience
	// everything has the audiences without a filter, and filtered the others.
	everything []*audience
	filtered   filter.Index[*audience]

	// A put that was given up on an old path may still arrive after its producer's later ones, and must not go out.
	producers, olderProducers map[wire.ProducerID]broadcaster
}

type audience struct {
	class *routing.Class
	// found is the messages of the present batch that match.
	found wire.Ranges
}

type broadcaster struct {
	lastSeq uint64
	refusal *wire.Error
}

func newBroadcastQueue(queue wire.Queue, slot routing.Slot) *broadcastQueue {
	q := &broadcastQueue{Slot: slot, queue: queue,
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

func (q *broadcastQueue) Put(now time.Time, put *wire.Put, ticket routing.Ticket) error {
	err := wire.CheckBatch(put.Batch, put.Count, q.queue.Domain.MaxMessageSize)
	if errors.Is(err, wire.ErrMalformed) {
		ticket.Cancel()
		return err
	}
	producer, known := q.producers[put.Producer]
	if !known {
		producer = q.olderProducers[put.Producer]
		if len(q.producers) >= rememberedProducers {
			q.producers, q.olderProducers = map[wire.ProducerID]broadcaster{}, q.producers
		}
	}
	if producer.refusal == nil {
		producer.refusal = wire.AsError(err)
	}
	switch {
	case producer.refusal != nil:
		ticket.Answer(wire.Receipt{Outcome: wire.Refused, Error: producer.refusal})
	case put.Seq <= producer.lastSeq:
		ticket.Answer(wire.Receipt{Outcome: wire.Unknown})
	default:
		producer.lastSeq = put.Seq
		ticket.Answer(wire.Receipt{Time: now.UnixNano(), Matched: q.broadcast(now, put)})
	}
	q.producers[put.Producer] = producer
	return nil
}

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
	q.router.Await(0)
	q.router.Pass(0)
	if len(q.router.Children()) == 0 {
		q.Close(nil)
	}
	return time.Time{}
}

func (q *broadcastQueue) Close(reason *wire.Error) {
	q.router.Close(reason)
	q.Leave()
}
