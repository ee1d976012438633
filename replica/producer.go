package replica

import (
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// maxProducers bounds the producers that one partition remembers.
const maxProducers = 1 << 20

// ownProducers is how many each queue may remember even when its partition has reached maxProducers, from level 2 on.
// One queue thus cannot lock the producers of the others out.
const ownProducers = 256

// producer is what a queue remembers of one producer, so that a resent batch is not stored twice and gets its first receipt again.
type producer struct {
	// epoch counts the successors that its ID is from the first of its lineage. An ID with a lower epoch has ended.
	epoch uint64
	// freezes is the table's count when this record was made or copied.
	freezes int
	// next is the one sequence number that can be stored.
	next uint64
	// refusal, unless nil, answers the batch numbered next and all later ones.
	refusal *model.Error
	// part is what was stored of the batch that was refused.
	part     storedBatch
	lastSeen int64
	// stored has the batches just before next, for as many as can be unconfirmed.
	stored []storedBatch
}

// storedBatch is what the receipt of a batch said.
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

// keyOf returns the key under which a queue keeps a producer, and the epoch of its ID.
func (s *State) keyOf(q *Queue, id wire.ProducerID) (key wire.ProducerID, epoch uint64) {
	if s.level < model.Level2 || q.producers.get(id) != nil {
		return id, 0
	}
	return id.Lineage()
}

// Decided reports whether the fate of a batch is already known, so that its bytes need not be logged again.
func (s *State) Decided(q *Queue, id wire.ProducerID, seq uint64) bool {
	key, epoch := s.keyOf(q, id)
	p := q.producers.get(key)
	return p != nil && (epoch < p.epoch || epoch == p.epoch && (seq < p.next || p.refusal != nil))
}

func (s *State) hasRoomForProducer(q *Queue) bool {
	return s.producers < maxProducers || s.level >= model.Level2 && q.producers.count < ownProducers
}

// applyPut stores a batch if it is its producer's next, and in any case makes its receipt.
func (s *State) applyPut(index uint64, q *Queue, put Put) Applied {
	key, epoch := s.keyOf(q, put.Producer)
	switch known := q.producers.get(key); {
	case known != nil && epoch == known.epoch:
	case known != nil && epoch < known.epoch:
		// This is a late copy. Its producer has had its refusal, and has moved on.
		return answer(wire.Unknown, nil)
	case put.Seq != 1:
		return answer(wire.Resend, nil)
	case known != nil:
		q.producers.set(key, &producer{epoch: epoch, next: 1, lastSeen: s.now})
	case !s.hasRoomForProducer(q):
		// Nothing records a refusal here, so a copy of this batch on another path could still be stored.
		return answer(wire.Unknown, tooManyProducers(q.Name))
	default:
		q.producers.set(key, &producer{epoch: epoch, next: 1, lastSeen: s.now})
		s.producers++
	}
	p := q.producers.toChange(key)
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
	outcome, stored, noRoom := s.admit(q, index, put)
	if noRoom != nil {
		p.refusal = noRoom.Refusal()
		p.part = outcome
		return Applied{Receipt: p.refuse(put.Seq), Stored: stored}
	}
	p.next++
	if len(p.stored) == wire.MaxBatchesInFlight {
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

func answer(outcome wire.Outcome, reason *model.Error) Applied {
	return Applied{Receipt: &wire.Receipt{Outcome: outcome, Error: reason}}
}
