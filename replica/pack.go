package replica

import (
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A producer that waits for each receipt makes batches of one message, and the state would grow with every put.
// So the primary rewrites a long run of small batches as one entry, a pack, and each copy then keeps one Batch for all of them.
// The times of the messages are in that entry, on disk.

const (
	// A batch is small enough to be packed if a pack has room for minPackBatches like it.
	minPackBatches = 16
	packBytes      = 512 << 10
	packMessages   = wire.MaxBatchMessages
	// History is dropped a whole pack at a time, so a pack has at most this share of what is retained.
	packsInRetention = 16
)

func (q *Queue) small(b *Batch) bool {
	if q.entries != nil {
		return b.keptBytes <= packBytes/minPackBatches && b.holds <= packMessages/minPackBatches
	}
	return b.bytes <= packBytes/minPackBatches && b.count <= packMessages/minPackBatches
}

// SmallBatches counts the batches that packing could merge.
func (q *Queue) SmallBatches() int { return q.smallBatches }

// Run has consecutive batches of a queue that should become one pack. They are copies, which may leave the loop.
type Run struct {
	Queue   model.QueueID
	Batches []Batch
	// Full says that the run cannot grow. Otherwise it has stopped at a batch that is too young, or at the queue's end.
	Full bool
	// messages has those of each batch that the run is for. It is nil unless the queue is a state queue.
	messages []wire.Ranges
}

func (run *Run) add(b *Batch, messages wire.Ranges) {
	run.Batches = append(run.Batches, *b)
	run.messages = append(run.messages, messages)
}

// NextRun returns the small batches that follow an offset and were stored before a time, as far as one pack can take them.
// The search goes on from next.
func (q *Queue) NextRun(from uint64, before time.Time) (run Run, next uint64) {
	run.Queue = q.ID
	next = from
	var bytes int64
	for b := range q.Batches(from) {
		bytes += int64(b.bytes)
		switch {
		case b.LastTime() >= before.UnixNano():
			return run, next
		case len(run.Batches) == 0 && !q.small(b):
			run.Full = true
			return run, b.Offsets().End
		case len(run.Batches) == 0:
		case !q.small(b) || b.Offset != next || bytes > packBytes || b.Offsets().End-run.Batches[0].Offset > packMessages ||
			q.tooMuchHistory(&run.Batches[0], b, bytes, before.UnixNano()):
			run.Full = true
			return run, next
		}
		run.Batches = append(run.Batches, *b)
		next = b.Offsets().End
	}
	return run, next
}

// tooMuchHistory reports whether a pack from one batch to another would be too large a part of the history to drop at once.
// A backlog must be packed however little is retained. So unsettled bytes do not count, nor does a span of time that is too old to retain.
func (q *Queue) tooMuchHistory(first, last *Batch, bytes, now int64) bool {
	retain, retainBytes := int64(q.Domain.Retain), q.Domain.RetainBytes
	return retainBytes > 0 && last.holds == 0 && bytes > retainBytes/packsInRetention ||
		retain > 0 && now-last.LastTime() <= retain && last.LastTime()-first.Time > retain/packsInRetention
}

// pack is the decoded entry of a pack.
type pack struct {
	packRecord
	offsets  wire.Ranges
	messages []byte
}

// packRecord has the pieces of a pack, with each index and time as a step from the one before.
type packRecord struct {
	Queue   model.QueueID `msgpack:"queue"`
	First   uint64        `msgpack:"first"`
	Counts  []int         `msgpack:"counts"`
	Indexes []int64       `msgpack:"indexes"`
	Times   []int64       `msgpack:"times"`
	// Sparse is only in the pack of a state queue. It has the offsets of the messages, as encoded ranges, in place of First.
	Sparse []byte `msgpack:"sparse"`
}

// EncodePack makes the entry that replaces a run, from the entries of its batches, by index. It may run outside the loop.
func EncodePack(now time.Time, run Run, entries map[uint64][]byte) ([]byte, error) {
	p := pack{packRecord: packRecord{Queue: run.Queue, First: run.Batches[0].Offset}}
	var last Piece
	for i := range run.Batches {
		b := &run.Batches[i]
		contents, err := b.Open(entries[b.Index])
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", b.Index, err)
		}
		wanted := wire.Ranges{b.Offsets()}
		if run.messages != nil {
			wanted = run.messages[i]
		}
		for offset, encoded := range contents.Parcel.Messages(wanted) {
			if piece := contents.PieceAt(offset); len(p.Counts) == 0 || piece.Time != last.Time {
				p.Counts = append(p.Counts, 0)
				p.Indexes = append(p.Indexes, int64(piece.Index-last.Index))
				p.Times = append(p.Times, piece.Time-last.Time)
				last = piece
			}
			p.Counts[len(p.Counts)-1]++
			p.offsets = p.offsets.Add(offset)
			p.messages = append(p.messages, encoded...)
		}
	}
	if run.messages != nil {
		var sparse wire.Encoder
		sparse.Ranges(p.offsets)
		p.First, p.Sparse = 0, sparse.Bytes()
	}
	var e wire.Encoder
	e.Uint(entryPack)
	e.Int(now.UnixNano())
	wire.EncodeRecord(&e, &p.packRecord)
	e.Sized(p.messages)
	return e.Bytes(), nil
}

func (r *reader) pack() *pack {
	p := new(pack)
	r.stopAt(wire.DecodeStoredRecord(&r.Decoder, &p.packRecord))
	p.messages = r.Sized()
	r.Require(len(p.Counts) > 0 && len(p.Indexes) == len(p.Counts) && len(p.Times) == len(p.Counts) && p.First < 1<<62)
	r.Require(!slices.ContainsFunc(p.Counts, func(count int) bool { return count < 1 || count > packMessages }))
	total := 0
	for _, count := range p.Counts {
		total += count
	}
	p.offsets = wire.Ranges{{First: p.First, End: p.First + uint64(total)}}
	if len(p.Sparse) > 0 {
		p.offsets = wire.NewDecoder(p.Sparse).Ranges(packMessages)
	}
	r.Require(0 < total && total <= packMessages && p.offsets.Len() == total && p.span().Len() <= maxPackSpan)
	return p
}

// span is the offsets from the pack's first message to its last.
func (p *pack) span() wire.Range {
	return wire.Range{First: p.offsets[0].First, End: p.offsets[len(p.offsets)-1].End}
}

func (p *pack) pieces() []Piece {
	pieces := make([]Piece, len(p.Counts))
	rest := slices.AppendSeq(make([]uint64, 0, p.offsets.Len()), p.offsets.Offsets)
	var last Piece
	for i, count := range p.Counts {
		last = Piece{wire.Range{First: rest[0], End: rest[count-1] + 1}, last.Index + uint64(p.Indexes[i]), last.Time + p.Times[i]}
		pieces[i], rest = last, rest[count:]
	}
	return pieces
}

func (p *pack) open() (Contents, error) {
	parcel, err := wire.NewParcel(p.offsets, p.messages)
	return Contents{Parcel: parcel, Pieces: p.pieces()}, err
}

// applyPack merges the batches that a pack has the messages of. Some may have been dropped since it was made,
// and then each run that is left becomes a batch of its own. It counts the batches that it has replaced.
func (q *Queue) applyPack(index uint64, p *pack) (replaced int) {
	if q.entries != nil {
		return q.applySparsePack(index, p)
	}
	var merged []Batch
	packed := p.span()
	for b := range q.Batches(packed.First) {
		if b.Offsets().End > packed.End {
			break
		}
		if b.Offset < packed.First {
			continue
		}
		if len(merged) == 0 || merged[len(merged)-1].Offsets().End != b.Offset {
			merged = append(merged, Batch{Index: index, Offset: b.Offset, Time: b.Time, origin: &origin{firstPut: b.firstPut()}})
		}
		m := &merged[len(merged)-1]
		m.count += b.count
		m.bytes += b.bytes
		m.holds += b.holds
		m.origin.lastTime = b.LastTime()
		m.origin.lastReplaced = max(m.origin.lastReplaced, b.Index)
	}
	for _, m := range merged {
		replaced += q.replaceBatches(m.Offsets(), m)
	}
	return replaced
}

// replaceBatches puts one batch in the place of those that cover a range from its start, and counts them.
func (q *Queue) replaceBatches(old wire.Range, merged Batch) int {
	return q.batches.edit(old, func(b *Batch) bool {
		q.count(b, -1)
		if b.Offset != old.First {
			return false
		}
		*b = merged
		q.count(b, 1)
		return true
	})
}
