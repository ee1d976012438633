package replica

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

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
