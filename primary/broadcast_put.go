package primary

import (
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// A broadcast queue remembers at least this many of its latest producers, and at most twice as many.
const rememberedProducers = 1 << 14

type broadcaster struct {
	lastSeq uint64
	refusal *wire.Error
}

// broadcastPut is a put that awaits its receipt, which is nil until the put is decided.
type broadcastPut struct {
	*wire.Put
	arrived time.Time
	refusal *wire.Error
	receipt *wire.Receipt
}

// Put sends at once a batch that follows its producer's last. Any other waits until this is known to be the primary:
// the batches between may have gone through a successor, and the subscribers here would miss them without a gap.
func (q *broadcastQueue) Put(now time.Time, put *wire.Put, ticket routing.Ticket) error {
	_, err := q.queue.Domain.CheckBatch(put.Batch, put.Count)
	if errors.Is(err, wire.ErrMalformed) {
		ticket.Cancel()
		return err
	}
	p := &broadcastPut{Put: put, arrived: now, refusal: wire.AsError(err)}
	q.undecided = append(q.undecided, p)
	q.decideUpTo(nil)
	q.log.WhenStillLeading(func(leading bool) {
		if !leading {
			ticket.Cancel()
			return
		}
		q.decideUpTo(p)
		ticket.Answer(*p.receipt)
	})
	return nil
}

// decideUpTo decides a put for which the majority has spoken, if there is one, and then all that need not wait.
func (q *broadcastQueue) decideUpTo(vouched *broadcastPut) {
	for len(q.undecided) > 0 {
		p := q.undecided[0]
		producer, known := q.producers[p.Producer]
		if p != vouched && (!known || p.Seq != producer.lastSeq+1) {
			return
		}
		q.undecided[0], q.undecided = nil, q.undecided[1:]
		p.receipt = q.decide(p)
	}
}

func (q *broadcastQueue) decide(p *broadcastPut) (receipt *wire.Receipt) {
	producer, known := q.producers[p.Producer]
	if !known {
		producer = q.olderProducers[p.Producer]
		if len(q.producers) >= rememberedProducers {
			q.producers, q.olderProducers = map[wire.ProducerID]broadcaster{}, q.producers
		}
	}
	if producer.refusal == nil {
		producer.refusal = p.refusal
	}
	switch {
	case producer.refusal != nil:
		q.traffic.Refused += uint64(p.Count)
		receipt = &wire.Receipt{Outcome: wire.Refused, Error: producer.refusal}
	case p.Seq <= producer.lastSeq:
		receipt = &wire.Receipt{Outcome: wire.Unknown}
	default:
		producer.lastSeq = p.Seq
		q.traffic.Put, q.traffic.PutBytes = q.traffic.Put+uint64(p.Count), q.traffic.PutBytes+uint64(len(p.Batch))
		receipt = &wire.Receipt{Time: p.arrived.UnixNano(), Matched: q.broadcast(p.arrived, p.Put)}
	}
	q.producers[p.Producer] = producer
	return receipt
}
