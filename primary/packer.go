package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

const (
	// In a partition with so many small batches, a queue's are packed when it has crowdedPackFrom of them.
	crowdedBatches  = 1 << 16
	crowdedPackFrom = 64
	// minRun is the fewest batches that are worth writing again.
	minRun = 16
	// These bound the runs that are read and proposed together.
	packingBytes   = 1 << 20
	packingBatches = 1 << 14
)

// packer merges runs of small batches into packs, so that the state does not grow with the number of puts.
type packer struct {
	// due has the queues that the sweep has found, and listed the same.
	due    []model.QueueID
	listed map[model.QueueID]bool
	// packedTo is where the search goes on in each queue. Each thorough sweep clears it, so that small packs are merged too.
	packedTo map[model.QueueID]uint64
	// small is the number of small batches that the last sweep has found.
	small int
	// Packs are made while reading is set, and then unapplied counts them.
	reading   bool
	unapplied int
}

// packFrom is the number of small batches from which a queue's are packed.
func (p *Partition) packFrom() int {
	if p.packer.small >= crowdedBatches {
		return min(crowdedPackFrom, p.sizes.PackFrom)
	}
	return p.sizes.PackFrom
}

// considerPacking is the sweep's look at a queue. It waits until the rise to level 2 is applied: that is proposed
// with the next round of operations, which a pack could overtake.
func (p *Partition) considerPacking(q *replica.Queue) {
	k := &p.packer
	if p.state.Level() < model.Level2 || q.SmallBatches() < p.packFrom() || k.listed[q.ID] {
		return
	}
	if k.listed == nil {
		k.listed, k.packedTo = map[model.QueueID]bool{}, map[model.QueueID]uint64{}
	}
	k.due, k.listed[q.ID] = append(k.due, q.ID), true
	// The next sweep may find that its newest batches are old enough.
	if last := q.BatchAt(q.Next - 1); last != nil && last.LastTime() >= p.time.Add(-p.sizes.PackAfter).UnixNano() {
		p.sweeper.stir()
	}
}

// pack starts on the next runs, once the last have been applied. On a full disk there is no room for a second copy of anything.
func (p *Partition) pack(budget *work.Budget) (unfinished bool) {
	k := &p.packer
	if len(k.due) == 0 || k.reading || k.unapplied > 0 || p.host.MakingRoom() || p.host.PutRefusal() != nil {
		return false
	}
	var runs []replica.Run
	var indexes []uint64
	for bytes, more := 0, true; more; more = len(k.due) > 0 && bytes < packingBytes && len(indexes) < packingBatches && !budget.Spent() {
		run := p.nextRun()
		budget.Spend(work.Items(1 + len(run.Batches)/4))
		if len(run.Batches) < min(minRun, p.sizes.PackFrom) {
			continue
		}
		runs = append(runs, run)
		for _, b := range run.Batches {
			indexes, bytes = append(indexes, b.Index), bytes+b.Bytes()
		}
	}
	if len(runs) == 0 {
		return len(k.due) > 0
	}
	p.makePacks(runs, indexes)
	return false
}

// nextRun takes one from the first queue that is due, which then goes behind the others unless it has no more.
func (p *Partition) nextRun() replica.Run {
	k := &p.packer
	id := k.due[0]
	k.due = k.due[1:]
	if q := p.state.Queue(id); q != nil {
		run, next := q.NextRun(k.packedTo[id], p.time.Add(-p.sizes.PackAfter))
		if run.Full || len(run.Batches) >= p.packFrom() {
			k.due, k.packedTo[id] = append(k.due, id), next
			return run
		}
	}
	delete(k.listed, id)
	return replica.Run{}
}

func (p *Partition) makePacks(runs []replica.Run, indexes []uint64) {
	var packs [][]byte
	now := p.time
	p.packer.reading = true
	p.log.Process(indexes, func(entries map[uint64][]byte) error {
		for _, run := range runs {
			// A run that has lost an entry is being settled, and needs no pack.
			if slices.ContainsFunc(run.Batches, func(b replica.Batch) bool { return entries[b.Index] == nil }) {
				continue
			}
			pack, err := replica.EncodePack(now, run, entries)
			if err != nil {
				return err
			}
			packs = append(packs, pack)
		}
		return nil
	}, func() {
		if p.closed {
			return
		}
		p.packer.reading, p.packer.unapplied = false, len(packs)
		for _, pack := range packs {
			p.log.Propose(pack)
		}
	})
}
