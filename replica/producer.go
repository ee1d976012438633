package replica

import (
	"maps"

	"github.com/ramify-mq/ramify/internal/wire"
)

// maxProducers bounds the producers that one partition remembers.
const maxProducers = 1 << 20

// producer is what makes a resend harmless.
type producer struct {
	// next is the one sequence number that can be stored.
	next uint64
	// refusal has ended the producer at next.
	refusal *wire.Error
	// part is what was stored of the batch that was refused.
	part     storedBatch
	lastSeen int64
	// stored has the batches just before next, for as many as can be unconfirmed.
	stored []storedBatch
}

type storedBatch struct {
	offset uint64
	time   int64
	// count is the messages that were stored or are duplicates. It matters only for a part.
	count      int
	duplicates []wire.Duplicate
}

func (b storedBatch) receipt() *wire.Receipt {
	return &wire.Receipt{Offset: b.offset, Time: b.time, Duplicates: b.duplicates}
}

func (p *producer) forgettable(now int64) bool { return now-p.lastSeen > int64(wire.ProducerMemory) }

func (q *Queue) forgetProducers(now int64) (forgotten int) {
	before := len(q.producers)
	maps.DeleteFunc(q.producers, func(_ wire.ProducerID, p *producer) bool { return p.forgettable(now) })
	if len(q.producers) == 0 {
		q.producers = nil
	}
	return before - len(q.producers)
}

// Decided reports whether the fate of a batch is already known, so that its bytes need not be logged again.
func (q *Queue) Decided(id wire.ProducerID, seq uint64) bool {
	p := q.producers[id]
	return p != nil && (seq < p.next || p.refusal != nil)
}

func (s *State) applyPut(index uint64, put Put) Applied {
	q := s.queues[put.Queue]
	if q == nil {
		return answer(wire.Refused, wire.Errorf(wire.CodeNotFound, "the queue no longer exists"))
	}
	p := q.producers[put.Producer]
	switch {
	case p == nil && put.Seq != 1:
		return answer(wire.Resend, nil)
	case p == nil && s.producers >= maxProducers:
		// Nothing records a refusal here, so a copy of this batch on another path could still be stored.
		return answer(wire.Unknown, wire.Errorf(wire.CodeLimit,
			"the partition of %s has seen %d producers in %v: use a producer for more than one message", q.Name, maxProducers, wire.ProducerMemory))
	case p == nil:
		if q.producers == nil {
			q.producers = map[wire.ProducerID]*producer{}
		}
		p = &producer{next: 1}
		q.producers[put.Producer] = p
		s.producers++
	}
	p.lastSeen = s.now

	if put.Seq == p.next && p.refusal == nil {
		p.refusal = put.Refusal
	}
	switch {
	case put.Seq < p.next:
		return p.repeat(put.Seq)
	case p.refusal != nil:
		return Applied{Receipt: p.refuse(put.Seq)}
	case put.Seq > p.next || len(put.Batch) == 0:
		return answer(wire.Resend, nil)
	}
	outcome, stored, refusal := s.admit(q, index, put)
	if refusal != nil {
		p.refusal, p.part = refusal, outcome
		return Applied{Receipt: p.refuse(put.Seq), Stored: stored}
	}
	if p.next++; len(p.stored) == wire.MaxBatchesInFlight {
		p.stored = append(p.stored[:0], p.stored[1:]...)
	}
	p.stored = append(p.stored, outcome)
	return Applied{Receipt: outcome.receipt(), Stored: stored}
}

func (p *producer) refuse(seq uint64) *wire.Receipt {
	receipt := new(wire.Receipt)
	if seq == p.next {
		receipt = p.part.receipt()
		receipt.Count = p.part.count
	}
	receipt.Outcome, receipt.Error = wire.Refused, p.refusal
	return receipt
}

func (p *producer) repeat(seq uint64) Applied {
	age := p.next - seq
	if age > uint64(len(p.stored)) {
		return answer(wire.Unknown, nil)
	}
	return Applied{Receipt: p.stored[uint64(len(p.stored))-age].receipt()}
}

func answer(outcome wire.Outcome, reason *wire.Error) Applied {
	return Applied{Receipt: &wire.Receipt{Outcome: outcome, Error: reason}}
}
