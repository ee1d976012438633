package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// openedBytes bounds the batches whose message boundaries are kept from one turn to the next.
	openedBytes = 4 << 20
	// These bound one read of a backlog from disk.
	readAheadBytes   = 2 << 20
	readAheadBatches = 1024
)

// openedBatch is an entry whose messages have been found.
type openedBatch struct {
	replica.Contents
	index uint64
	bytes int
	// all is the whole entry, and last the piece of it that was asked for last. What one source gives a child shares a frame.
	all  routing.Source
	last *routing.Source
}

// openedBatches has them by index.
type openedBatches struct {
	byIndex map[uint64]*openedBatch
	bytes   int
}

func (o *openedBatches) add(b *openedBatch) {
	if o.byIndex == nil {
		o.byIndex = map[uint64]*openedBatch{}
	}
	if o.byIndex[b.index] == nil {
		o.byIndex[b.index], o.bytes = b, o.bytes+b.bytes
	}
}

// trim is for the end of a turn.
func (o *openedBatches) trim() {
	if o.bytes > openedBytes {
		clear(o.byIndex)
		o.bytes = 0
	}
}

// open returns a batch if its entry is in memory.
func (p *Partition) open(batch *replica.Batch, budget *work.Budget) *openedBatch {
	if opened := p.opened.byIndex[batch.Index]; opened != nil {
		return opened
	}
	term, entry, ok := p.log.Entry(batch.Index)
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
	p.opened.add(opened)
	budget.Spend(work.Items(2*len(contents.Pieces)) + work.Units(10*batch.Offsets().Len()))
	return opened
}

// packs is a replica.Packs that has what is in memory.
func (p *Partition) packs(budget *work.Budget) replica.Packs {
	return func(pack *replica.Batch) *replica.Contents {
		if opened := p.open(pack, budget); opened != nil {
			return &opened.Contents
		}
		return nil
	}
}

// sourceAt is the messages of a batch that were stored together with one.
func (p *Partition) sourceAt(opened *openedBatch, batch *replica.Batch, offset uint64) *routing.Source {
	if last := opened.last; last != nil && last.Batch.First <= offset && offset < last.Batch.End {
		return last
	}
	piece := opened.PieceAt(offset)
	within := wire.Range{First: max(piece.First, batch.Offset), End: min(piece.End, batch.Offsets().End)}
	opened.last = opened.all.Piece(piece.Index, p.state.Date(piece.Time), within)
	return opened.last
}

// reader is one of a queue's passes over its backlog, which may have to wait for the disk.
type reader struct {
	waiting bool
	// loaded keeps the first batch of its last read until its next turn, since the log's cache may let go of it before.
	loaded *openedBatch
}

// resume comes first in a reader's turn.
func (r *reader) resume(p *Partition) {
	if r.loaded != nil {
		p.opened.add(r.loaded)
		r.loaded = nil
	}
}

// read is a reader's wish for the batch at an offset, and for those that next leads to from there.
type read struct {
	reader *reader
	from   uint64
	next   func(from uint64) *replica.Batch
}

// load has batches read from disk, and wakes the queue then. A queue has one read at a time, and its readers take turns.
func (q *storedQueue) load(r *reader, from uint64, next func(from uint64) *replica.Batch) {
	if r.waiting {
		return
	}
	r.waiting, q.reads = true, append(q.reads, read{r, from, next})
	if len(q.reads) == 1 {
		q.startRead()
	}
}

func (q *storedQueue) startRead() {
	var indexes []uint64
	r, p := q.reads[0], q.partition
	batch := r.next(r.from)
	for bytes := 0; batch != nil && bytes < readAheadBytes && len(indexes) < readAheadBatches; batch = r.next(batch.Offsets().End) {
		indexes, bytes = append(indexes, batch.Index), bytes+batch.Bytes()
	}
	finish := func() {
		if first := r.next(r.from); first != nil {
			r.reader.loaded = p.open(first, new(work.Unlimited()))
		}
		r.reader.waiting, q.reads[0], q.reads = false, read{}, q.reads[1:]
		q.Wake()
		if len(q.reads) > 0 && p.queues[q.id] == q {
			q.startRead()
		}
	}
	if len(indexes) == 0 {
		finish()
	} else {
		p.log.Await(indexes, finish)
	}
}

// batchesOf leads a read to the batches that have some of a set's messages.
func (q *storedQueue) batchesOf(messages *offsets.Set) func(from uint64) *replica.Batch {
	return func(from uint64) *replica.Batch {
		if next, found := messages.Next(from); found {
			return q.state.BatchAt(next)
		}
		return nil
	}
}

// InMemory returns the first of some batches, as far as their entries are in memory. If not even one is,
// it has them all read, and reports that it will call wake then.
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

// maxPacksRead bounds what WithPacks reads for one question.
const maxPacksRead = 32

// WithPacks calls ask, which looks at the times of messages. If that has missed some packs, it has them read,
// and reports that it will call wake then. What ask has found is then only an estimate. With a nil wake, nothing is read.
func (p *Partition) WithPacks(wake func(), ask func(replica.Packs)) (waiting bool) {
	var missed []uint64
	inMemory := p.packs(new(work.Unlimited()))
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

// Locate finds the offset of a position in a queue, unless it reports that it will call wake when it is worth asking again.
func (p *Partition) Locate(queue *replica.Queue, position model.Position, wake func()) (offset uint64, refusal *model.Error, waiting bool) {
	waiting = p.WithPacks(wake, func(packs replica.Packs) { offset, refusal = p.state.Locate(queue, position, p.time, packs) })
	if waiting {
		return 0, nil, true
	}
	return offset, refusal, false
}

// Age is that of a kept message.
func (p *Partition) Age(queue *replica.Queue, offset uint64, packs replica.Packs) time.Duration {
	return max(time.Duration(p.time.UnixNano()-queue.StoredAt(offset, packs)), 0)
}

// NoPacks is a replica.Packs for a look at many queues, which makes do with estimates.
func NoPacks(*replica.Batch) *replica.Contents { return nil }
