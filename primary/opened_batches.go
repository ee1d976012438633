package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// openedBytes bounds the opened batches that are kept from one turn to the next.
	openedBytes = 4 << 20
	// maxPacksRead bounds what WithPacks reads for one question.
	maxPacksRead = 32
)

// openedBatch is an entry of the log, with the boundaries of its messages.
type openedBatch struct {
	replica.Contents
	index uint64
	bytes int
	// all is the whole entry, and last the piece of it that was asked for last. That is kept because what a child is given
	// from one source shares a frame.
	all  routing.Source
	last *routing.Source
}

// sourceAt returns the messages of the batch that were stored at the same time as the one at an offset.
func (b *openedBatch) sourceAt(state *replica.State, batch *replica.Batch, offset uint64) *routing.Source {
	if last := b.last; last != nil && last.Batch.First <= offset && offset < last.Batch.End {
		return last
	}
	piece := b.PieceAt(offset)
	within := wire.Range{First: max(piece.First, batch.Offset), End: min(piece.End, batch.Offsets().End)}
	b.last = b.all.Piece(piece.Index, state.Date(piece.Time), within)
	return b.last
}

// openedBatches opens the entries that the log has in memory, and keeps them so that many readers open each only once.
type openedBatches struct {
	log     Log
	byIndex map[uint64]*openedBatch
	bytes   int
}

func (o *openedBatches) add(b *openedBatch) {
	if o.byIndex == nil {
		o.byIndex = map[uint64]*openedBatch{}
	}
	if o.byIndex[b.index] == nil {
		o.byIndex[b.index] = b
		o.bytes += b.bytes
	}
}

// endTurn forgets all the batches if they are too many to keep.
func (o *openedBatches) endTurn() {
	if o.bytes > openedBytes {
		clear(o.byIndex)
		o.bytes = 0
	}
}

// free forgets all the batches, and gives up the map's memory too.
func (o *openedBatches) free() { *o = openedBatches{log: o.log} }

// open returns a batch, or nil if its entry is not in memory.
func (o *openedBatches) open(batch *replica.Batch, budget *work.Budget) *openedBatch {
	if opened := o.byIndex[batch.Index]; opened != nil {
		return opened
	}
	term, entry, ok := o.log.Entry(batch.Index)
	if !ok {
		return nil
	}
	contents, err := batch.Open(entry)
	if err != nil {
		panic("an entry that was checked and stored is not the batch that the state says: " + err.Error())
	}
	if !contents.Whole {
		term = 0
	}
	opened := &openedBatch{Contents: contents, index: batch.Index, bytes: len(entry) + 256 + 32*len(contents.Pieces),
		all: routing.Source{Term: term, Parcel: contents.Parcel}}
	o.add(opened)
	budget.Spend(work.Items(2*len(contents.Pieces)) + work.Units(10*batch.Offsets().Len()))
	return opened
}

// packs returns a replica.Packs that has the packs which are in memory.
func (o *openedBatches) packs(budget *work.Budget) replica.Packs {
	return func(pack *replica.Batch) *replica.Contents {
		if opened := o.open(pack, budget); opened != nil {
			return &opened.Contents
		}
		return nil
	}
}

// NoPacks is a replica.Packs that has none. A look at many queues uses it, and makes do with estimated times.
func NoPacks(*replica.Batch) *replica.Contents { return nil }

// InMemory returns the first of some batches, as far as their entries are in memory. If not even one is,
// it has them all read, reports that it is waiting, and calls wake when they are there.
func (p *Partition) InMemory(batches []replica.Batch, wake func()) (first []replica.Batch, waiting bool) {
	cold := slices.IndexFunc(batches, func(batch replica.Batch) bool {
		_, _, ok := p.log.Entry(batch.Index)
		return !ok
	})
	switch {
	case cold < 0:
		return batches, false
	case cold > 0:
		return batches[:cold], false
	}
	var indexes []uint64
	for _, batch := range batches {
		indexes = append(indexes, batch.Index)
	}
	p.log.Await(indexes, wake)
	return nil, true
}

// WithPacks calls ask, which needs the times of some messages. If it needs packs that are not in memory, what it finds
// is only an estimate. WithPacks then has them read, reports that it is waiting, and calls wake when they are there.
// With a nil wake, nothing is read.
func (p *Partition) WithPacks(wake func(), ask func(replica.Packs)) (waiting bool) {
	var missed []uint64
	inMemory := p.batches.packs(new(work.Unlimited()))
	ask(func(pack *replica.Batch) *replica.Contents {
		contents := inMemory(pack)
		if contents == nil && len(missed) < maxPacksRead && !slices.Contains(missed, pack.Index) {
			missed = append(missed, pack.Index)
		}
		return contents
	})
	if len(missed) == 0 || wake == nil {
		return false
	}
	p.log.Await(missed, wake)
	return true
}

// Locate finds the offset of a position in a queue. If it reports that it is waiting, ask again when it calls wake.
func (p *Partition) Locate(queue *replica.Queue, position model.Position, wake func()) (offset uint64, refusal *model.Error, waiting bool) {
	waiting = p.WithPacks(wake, func(packs replica.Packs) { offset, refusal = p.state.Locate(queue, position, p.time, packs) })
	if waiting {
		return 0, nil, true
	}
	return offset, refusal, false
}

// Age is the time since an app's unsettled message was stored or, if it has been, came due or was redriven.
func (p *Partition) Age(queue *replica.Queue, app *replica.App, offset uint64, packs replica.Packs) time.Duration {
	return max(time.Duration(p.time.UnixNano()-queue.AgeBegan(app, offset, packs)), 0)
}
