package primary

import (
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

const (
	// A partition with crowdedBatches small batches is crowded. It packs a queue's as soon as there are crowdedPackFrom.
	crowdedBatches  = 1 << 16
	crowdedPackFrom = 64
	// minRun is the fewest batches that are worth writing again.
	minRun = 16
	// These bound the runs that are read and proposed together.
	packingBytes     = 2 << 20
	packingReadBytes = 8 << 20
	packingBatches   = 1 << 14
)

// packer merges runs of small batches into packs, so that the state does not grow with the number of puts.
// In a state queue it also rewrites the batches that are half replaced, so that the disk does not.
type packer struct {
	partition *Partition
	// due has the queues that the sweep has found worth packing.
	due dueQueues
	// packedTo is where the search goes on in each queue. Each thorough sweep clears it, so that small packs are merged too.
	packedTo map[model.QueueID]uint64
	// smallBatches is the number that the last sweep has found in the whole partition.
	smallBatches int
	// reading is set while packs are being made outside the loop. After that, unapplied counts those that are being committed.
	reading   bool
	unapplied int
}

// threshold is the number of small batches from which a queue's are packed.
func (k *packer) threshold() int {
	if k.smallBatches >= crowdedBatches {
		return min(crowdedPackFrom, k.partition.sizes.PackFrom)
	}
	return k.partition.sizes.PackFrom
}

// setSmallBatches takes the count of a whole sweep. If that lowers the threshold, the queues are worth another look.
func (k *packer) setSmallBatches(count int) {
	before := k.threshold()
	k.smallBatches = count
	if k.threshold() < before {
		k.partition.sweeper.wake()
	}
}

// consider lists a queue if it is worth packing. Packs need level 2, and it is not enough that the rise has been
// added to a round: a pack is proposed outside the rounds, and could overtake it.
func (k *packer) consider(q *replica.Queue) {
	p := k.partition
	if p.state.Level() < model.Level2 || q.SmallBatches() < k.threshold() && !q.Wasteful() || k.due.has(q.ID) {
		return
	}
	k.due.add(q.ID)
	// Its newest batches may be too young to pack now, and old enough at the next sweep.
	if last := q.BatchAt(q.Next - 1); last != nil && last.LastTime() >= p.time.Add(-p.sizes.PackAfter).UnixNano() {
		p.sweeper.wake()
	}
}

// flush starts on the next runs, once the last packs are applied. It does nothing while a disk is full, since a pack is a second copy.
func (k *packer) flush(budget *work.Budget) (unfinished bool) {
	if k.due.empty() || k.reading || k.unapplied > 0 || k.partition.shortOfDisk() {
		return false
	}
	var runs []replica.Run
	var indexes []uint64
	var bytes, read int
	for more := true; more; more = !k.due.empty() && bytes < packingBytes && read < packingReadBytes &&
		len(indexes) < packingBatches && !budget.Spent() {
		run := k.nextRun(budget)
		if len(run.Batches) == 0 {
			continue
		}
		runs = append(runs, run)
		for _, b := range run.Batches {
			indexes = append(indexes, b.Index)
			bytes += b.PackedBytes()
			read += b.Bytes()
		}
	}
	if len(runs) == 0 {
		return !k.due.empty()
	}
	k.makePacks(runs, indexes)
	return false
}

// nextRun takes a run that is worth a pack, or an empty one, from the first queue that is due.
// That queue then goes behind the others, unless it has no more.
func (k *packer) nextRun(budget *work.Budget) (run replica.Run) {
	p := k.partition
	id := k.due.take()
	before := p.time.Add(-p.sizes.PackAfter)
	fewest := min(minRun, p.sizes.PackFrom)
	var next uint64
	var more bool
	switch q := p.state.Queue(id); {
	case q == nil:
	case q.Domain.Mode == model.State:
		run, next = q.NextSparseRun(k.packedTo[id], before, fewest)
		more = run.Full
		budget.Spend(20*work.Microsecond + work.Items(8*len(run.Batches)))
		// Any of its batches may be half replaced by the next sweep, so that starts with the first.
		delete(k.packedTo, id)
	default:
		run, next = q.NextRun(k.packedTo[id], before)
		more = run.Full || len(run.Batches) >= k.threshold()
		budget.Spend(work.Items(1 + len(run.Batches)/4))
		if !more || len(run.Batches) < fewest {
			run = replica.Run{}
		}
	}
	if more {
		k.due.add(id)
		k.packedTo[id] = next
	}
	return run
}

// makePacks encodes the packs outside the loop, and then proposes them.
func (k *packer) makePacks(runs []replica.Run, indexes []uint64) {
	var packs [][]byte
	p := k.partition
	now := p.time
	k.reading = true
	p.log.Process(indexes, func(entries map[uint64][]byte) error {
		for _, run := range runs {
			// A run that has lost an entry is being settled or replaced, and needs no pack.
			if !hasAll(entries, run) {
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
		k.reading = false
		k.unapplied = len(packs)
		for _, pack := range packs {
			p.log.Propose(pack)
		}
	})
}
