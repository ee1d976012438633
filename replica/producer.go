package replica

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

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

	onlyGrowth := q.entries != nil && len(put.Batch) > 0
	if put.Seq == p.next && p.refusal == nil && !onlyGrowth {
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
		p.refusal = refusal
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

// sweepSlack is how long a shard's oldest producer stays beyond wire.ProducerMemory, so that no shard is swept more often.
const sweepSlack = time.Minute

// producers has the producers that a queue has lately seen. Each is under its ID's Lineage or, if it was first seen at level 1,
// under its whole ID. There may be a million, so they are in shards, which are copied and swept one at a time.
type producers struct {
	// shards ascend by number, and none is empty.
	shards []producerShard
	count  int
	// freezes counts the frozen copies. A shard or a producer from before the last is copied before it is changed.
	freezes int
}

type producerShard struct {
	number uint8
	byKey  map[wire.ProducerID]*producer
	// seenSince is a time at or after which all of them were last seen.
	seenSince int64
	freezes   int
}

func (ps *producers) freeze() producers {
	ps.freezes++
	return producers{shards: slices.Clone(ps.shards), count: ps.count}
}

// placeOf finds a key's shard, by bits that are random and are the same for all the IDs of a lineage.
func (ps *producers) placeOf(key wire.ProducerID) (place int, found bool) {
	return slices.BinarySearchFunc(ps.shards, uint8(key[0]), func(shard producerShard, number uint8) int { return cmp.Compare(shard.number, number) })
}

// get finds a producer, or returns nil.
func (ps *producers) get(key wire.ProducerID) *producer {
	if place, found := ps.placeOf(key); found {
		return ps.shards[place].byKey[key]
	}
	return nil
}

func (ps *producers) set(key wire.ProducerID, p *producer) {
	place, found := ps.placeOf(key)
	if !found {
		ps.shards = slices.Insert(ps.shards, place, producerShard{uint8(key[0]), map[wire.ProducerID]*producer{}, p.lastSeen, ps.freezes})
	}
	shard := &ps.shards[place]
	if shard.freezes != ps.freezes {
		shard.byKey = maps.Clone(shard.byKey)
		shard.freezes = ps.freezes
	}
	if shard.byKey[key] == nil {
		ps.count++
	}
	shard.byKey[key] = p
	shard.seenSince = min(shard.seenSince, p.lastSeen)
	p.freezes = ps.freezes
}

// toChange returns a producer that may be changed. If a frozen copy shares the record, it makes a new one.
func (ps *producers) toChange(key wire.ProducerID) *producer {
	p := ps.get(key)
	if p.freezes != ps.freezes {
		p = new(*p)
		p.stored = slices.Clone(p.stored)
		ps.set(key, p)
	}
	return p
}

// mayBeOverdue reports whether a sweep could forget any.
func (ps *producers) mayBeOverdue(now int64) bool {
	return slices.ContainsFunc(ps.shards, func(shard producerShard) bool { return now-shard.seenSince > int64(wire.ProducerMemory+sweepSlack) })
}

// forget drops the producers that have long been idle, from as many shards as the entry's allowance lasts for.
// seenSince differs between copies, since it is not in a checkpoint. So it may only save a look at a shard, and never decide what is dropped.
func (ps *producers) forget(s *step) (forgotten int) {
	idleBefore := s.now - int64(wire.ProducerMemory)
	overdueBefore := idleBefore
	if s.size > 0 {
		overdueBefore -= int64(sweepSlack)
	}
	before := ps.count
	s.allow()
	for i := 0; i < len(ps.shards) && !s.over(); i++ {
		shard := &ps.shards[i]
		if shard.seenSince >= overdueBefore {
			continue
		}
		shard.seenSince = oldestOf(shard.byKey)
		if shard.seenSince >= overdueBefore {
			continue
		}
		s.spend(2 * len(shard.byKey))
		kept := map[wire.ProducerID]*producer{}
		for key, p := range shard.byKey {
			if p.lastSeen >= idleBefore {
				kept[key] = p
			}
		}
		ps.count -= len(shard.byKey) - len(kept)
		*shard = producerShard{shard.number, kept, idleBefore, ps.freezes}
	}
	ps.shards = slices.DeleteFunc(ps.shards, func(shard producerShard) bool { return len(shard.byKey) == 0 })
	if len(ps.shards) == 0 {
		ps.shards = nil
	}
	return before - ps.count
}

func oldestOf(byKey map[wire.ProducerID]*producer) (lastSeen int64) {
	lastSeen = math.MaxInt64
	for _, p := range byKey {
		lastSeen = min(lastSeen, p.lastSeen)
	}
	return lastSeen
}
