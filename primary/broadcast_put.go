package primary

import (
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// A broadcast queue remembers at least this many of its latest producers, and at most twice as many.
const rememberedProducers = 1 << 14

// broadcaster is what a broadcast queue remembers of a producer. After a refusal, all its puts are refused.
type broadcaster struct {
	lastSeq uint64
	refusal *model.Error
}

// broadcastPut is a put that awaits its receipt.
type broadcastPut struct {
	*wire.Put
	ticket routing.Ticket
	// date is when it came.
	date    int64
	refusal *model.Error
	// quorumChecked says that a majority has shown this to be the primary, since the put came.
	quorumChecked bool
	// receipt is nil until the put is decided.
	receipt *wire.Receipt
}

// Put sends a batch at once if it follows its producer's last. Any other batch waits for a quorum check, because the
// batches between may have gone through a new primary, and the subscribers here would then miss them without a gap.
func (q *broadcastQueue) Put(now time.Time, put *wire.Put, ticket routing.Ticket) error {
	_, err := wire.CheckBatch(&q.queue.Domain, put.Batch, put.Count)
	if errors.Is(err, wire.ErrMalformed) {
		ticket.Cancel()
		return err
	}
	p := &broadcastPut{Put: put, ticket: ticket, date: q.partition.date().UnixNano(), refusal: model.AsError(err)}
	q.puts = append(q.puts, p)
	q.partition.log.WhenStillLeading(func(leading bool) {
		// If it is not leading, the term has ended, and with it the queue.
		if leading {
			p.quorumChecked = true
			q.Wake()
		}
	})
	if q.Budget().Spent() {
		q.Wake()
	} else {
		q.sendDecided(now)
	}
	return nil
}

// sendDecided takes the puts as far as they can go, in order: decided, matched and sent, answered.
func (q *broadcastQueue) sendDecided(now time.Time) {
	for ; q.decided < len(q.puts) && q.mayDecide(q.puts[q.decided]); q.decided++ {
		q.puts[q.decided].receipt = q.decide(q.puts[q.decided])
	}
	for first := q.sent; q.sent < q.decided; q.sent++ {
		p := q.puts[q.sent]
		if p.receipt.Outcome != wire.Stored {
			continue
		}
		if q.sent > first && q.Budget().Spent() || !q.match(p.Put) {
			q.Resume()
			break
		}
		p.receipt.Matched = q.broadcast(now, p.date)
	}
	for q.sent > 0 && q.puts[0].quorumChecked {
		q.puts[0].ticket.Answer(*q.puts[0].receipt)
		q.puts[0] = nil
		q.puts = q.puts[1:]
		q.sent--
		q.decided--
	}
}

func (q *broadcastQueue) mayDecide(p *broadcastPut) bool {
	producer, known := q.producers[p.Producer]
	return p.quorumChecked || known && p.Seq == producer.lastSeq+1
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
		q.partition.putRates.add(q.partition.now, q.queue.ID, p.Count)
		q.traffic.Put += uint64(p.Count)
		q.traffic.PutBytes += uint64(len(p.Batch))
		receipt = &wire.Receipt{Time: p.date}
	}
	q.producers[p.Producer] = producer
	return receipt
}
