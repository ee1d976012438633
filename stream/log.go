package stream

import (
	"fmt"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// loadBytes bounds the entries that one load reads. In a state queue, much of them may have been replaced.
const loadBytes = 2 << 20

// Copy is a node's own copy of a partition.
type Copy interface {
	// State is nil while the node has no copy that it can read.
	State() *replica.State
	// Process reads applied entries and gives them, by index, to process, outside the loop. Those that are not on the disk
	// are left out. Then it calls done, in the loop.
	Process(indexes []uint64, process func(entries map[uint64][]byte) error, done func())
}

// storedQueue returns a queue as a copy has it, or nil if it has it in no state from which its readers can be served.
func storedQueue(local Copy, queue *model.Queue) *replica.Queue {
	state := local.State()
	if state == nil {
		return nil
	}
	if q := state.Queue(queue.ID); q != nil && q.Generation == queue.Generation && !q.Busy() {
		return q
	}
	return nil
}

// wantedBatch is a batch of the log, with those of its messages that a load is for.
type wantedBatch struct {
	replica.Batch
	messages wire.Ranges
}

// LoadFromLog reads the start of a range from a copy, beside the loop, and then calls loaded as for [Hop.Loaded].
// It reports false, and calls nothing, if the copy does not have the range yet.
func LoadFromLog(local Copy, queue *model.Queue, wanted wire.Range, loaded func(span *wire.Span, asOf uint64)) bool {
	q := storedQueue(local, queue)
	if q == nil || q.Next <= wanted.First {
		return false
	}
	wanted.End = min(wanted.End, q.Next)
	batches, end := chooseBatches(q, wanted)
	wanted.End = end
	indexes := make([]uint64, len(batches))
	for i := range batches {
		indexes[i] = batches[i].Index
	}
	var span *wire.Span
	local.Process(indexes, func(entries map[uint64][]byte) (err error) {
		span, err = readPage(batches, entries, wanted)
		return err
	}, func() {
		q := storedQueue(local, queue)
		if q == nil || span == nil {
			loaded(nil, 0)
			return
		}
		// Some may have been replaced or discarded during the read.
		span.Carried = span.Carried.Subtract(span.Carried.Subtract(q.Kept(span.Covers)))
		span.Floor = q.Floor()
		for i, at := range span.Times {
			span.Times[i].Date = local.State().Date(at.Date)
		}
		loaded(span, q.Next)
	})
	return true
}

// chooseBatches lists the first batches that have kept messages of a range, until they fill a page. It returns where they stop.
func chooseBatches(q *replica.Queue, wanted wire.Range) (batches []wantedBatch, end uint64) {
	count, read, kept := 0, 0, 0
	for b := range q.Batches(wanted.First) {
		if b.Offset >= wanted.End {
			break
		}
		if count >= wire.MaxBatchMessages || read >= loadBytes || kept >= pageBytes {
			return batches, b.Offset
		}
		messages := q.Kept(wire.Range{First: max(b.Offset, wanted.First), End: min(b.Offsets().End, wanted.End)})
		if len(messages) > 0 {
			batches = append(batches, wantedBatch{*b, messages})
		}
		count += max(messages.Len(), 1)
		read += b.Bytes()
		if q.Domain.Mode == model.Stream && b.Offset >= wanted.First {
			kept += b.Bytes()
		}
	}
	return batches, wanted.End
}

// readPage copies the wanted messages out of their entries, as far as those were found and one page goes.
// Its times are those of the partition's clock. It returns nil if the page would cover nothing.
func readPage(batches []wantedBatch, entries map[uint64][]byte, covers wire.Range) (*wire.Span, error) {
	var page pageBuilder
	finish := func(end uint64) (*wire.Span, error) {
		if end == covers.First {
			return nil, nil
		}
		return page.finish(wire.Range{First: covers.First, End: end}), nil
	}
	for _, b := range batches {
		if entries[b.Index] == nil {
			return finish(b.messages[0].First)
		}
		contents, err := b.Open(entries[b.Index])
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", b.Index, err)
		}
		for offset, encoded := range contents.Parcel.Messages(b.messages) {
			if page.full() {
				return finish(offset)
			}
			page.add(offset, contents.PieceAt(offset).Time, encoded)
		}
	}
	return finish(covers.End)
}
