package replica

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A backup takes the state, and then the entries that are still kept, in the order of the log. An entry that has gone
// meanwhile was either dropped, and is not needed, or replaced by a pack, which the backup then takes too.
// That is not so in a state queue, which needs each batch that it had. The primary pins those.

// Extent returns the last entry that holds a kept message, and the size of all that is kept.
func (s *State) Extent() (last uint64, bytes int64) {
	for _, q := range s.order {
		bytes += q.Bytes
		for b := range q.Batches(0) {
			last = max(last, b.Index)
		}
	}
	return last, bytes
}

// StateBatches lists the batches of all state queues, in the order of the log.
func (s *State) StateBatches() (batches []Batch) {
	for _, q := range s.order {
		if q.entries == nil {
			continue
		}
		for b := range q.Batches(0) {
			batches = append(batches, *b)
		}
	}
	slices.SortFunc(batches, byIndex)
	return batches
}

func byIndex(a, b Batch) int { return cmp.Compare(a.Index, b.Index) }

// NeedsPin reports whether some state queue keeps a message that it had when an entry was the last.
func (s *State) NeedsPin(taken uint64) bool {
	return slices.ContainsFunc(s.order, func(q *Queue) bool { return q.entries != nil && q.Messages > 0 && q.BatchAt(0).firstPut() <= taken })
}

// within yields the batches, outside state queues, whose entries are after one index and not beyond another. The caller may lower through between batches.
func (s *State) within(after uint64, through *uint64) iter.Seq[*Batch] {
	wanted := func(page *batchPage) bool { return page.highIndex > after && page.lowIndex <= *through }
	return func(yield func(*Batch) bool) {
		for _, q := range s.order {
			if q.entries != nil {
				continue
			}
			for b := range q.batches.from(0, wanted) {
				if after < b.Index && b.Index <= *through && !yield(b) {
					return
				}
			}
		}
	}
}

// LastNeeded returns the last entry that a backup needs. The backup's state was taken at the entry taken, and it has read up to after.
func (s *State) LastNeeded(after, taken uint64) uint64 {
	last := taken
	for b := range s.within(max(after, taken), new(uint64(math.MaxUint64))) {
		if b.firstPut() <= taken && b.origin.lastReplaced > after {
			last = max(last, b.Index)
		}
	}
	return last
}

// NeededAfter lists the next batches that such a backup may need: the first after an entry, and those within span entries of it.
// They are in the order of the log, with one batch for each entry. pinned is what StateBatches gave when the state was taken.
func (s *State) NeededAfter(after, taken uint64, span int, pinned []Batch) (batches []Batch) {
	through := uint64(math.MaxUint64)
	if first, _ := slices.BinarySearchFunc(pinned, Batch{Index: after + 1}, byIndex); first < len(pinned) {
		batches = slices.Clone(pinned[first:min(first+span+1, len(pinned))])
		through = batches[0].Index + uint64(span)
	}
	for b := range s.within(after, &through) {
		if b.firstPut() <= taken {
			batches = append(batches, *b)
			through = min(through, b.Index+uint64(span))
		}
	}
	batches = slices.DeleteFunc(batches, func(b Batch) bool { return b.Index > through })
	slices.SortFunc(batches, byIndex)
	return slices.CompactFunc(batches, func(a, b Batch) bool { return a.Index == b.Index })
}

// AdoptPack applies an entry of a backup that is later than the backup's state, if the entry is a pack.
// A state that was taken before its partition rose to level 2 rises here, since a checkpoint of level 1 has no room for a pack.
func (s *State) AdoptPack(index uint64, data []byte) {
	e, err := decodeEntry(data)
	if err != nil || e.kind != entryPack || s.queues[e.pack.Queue] == nil || s.queues[e.pack.Queue].entries != nil {
		return
	}
	if s.level < model.Level2 {
		s.level, s.stepSize = model.Level2, DefaultStepSize
	}
	s.queues[e.pack.Queue].applyPack(index, e.pack)
}

// Finish completes all pending operations at once. It is only for a state that no other copy has to agree with any more.
func (s *State) Finish() {
	for _, q := range s.order {
		q.resume(&step{now: s.now, level: s.level, ahead: s.ahead()})
	}
}

// KeepOnly ends the messages of a restored state whose entries were not copied. It fails if a state queue lacks any.
func (s *State) KeepOnly(copied func(index uint64) bool) error {
	s.Finish()
	for _, q := range s.order {
		var gone wire.Ranges
		for b := range q.Batches(0) {
			if !copied(b.Index) {
				gone = gone.Append(b.Offsets())
			}
		}
		switch {
		case len(gone) == 0:
		case q.Domain.Mode == model.State:
			return fmt.Errorf("it lacks the message at offset %d of %s", gone[0].First, q.Name)
		case q.Domain.Mode == model.Stream:
			// Its retention has overtaken the backup. What was copied before that goes too, since a stream has no holes.
			gone = offsets.Below(gone[len(gone)-1].End)
		}
		for _, app := range q.Holders() {
			app.forgetRetries(app.release(gone, new(step)))
		}
		for _, r := range gone {
			q.drop(r)
		}
		q.backlog = backlogSummary{}
	}
	return nil
}

// NextGeneration raises every queue's generation. A restored state may lack entries that were confirmed, and so may give
// their offsets out again. The generation is at least the date, so it also differs from that of an earlier restore of the same backup.
func (s *State) NextGeneration(now time.Time) {
	for _, q := range s.order {
		q.Generation = max(q.Generation+1, uint64(now.UnixMilli()))
	}
}
