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

func (b *Batch) small() bool {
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
		case len(run.Batches) == 0 && !b.small():
			run.Full = true
			return run, b.Offsets().End
		case len(run.Batches) == 0:
		case !b.small() || b.Offset != next || bytes > packBytes || b.Offsets().End-run.Batches[0].Offset > packMessages ||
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
	messages []byte
}

// packRecord has the pieces of a pack, with each index and time as a step from the one before.
type packRecord struct {
	Queue   model.QueueID `msgpack:"queue"`
	First   uint64        `msgpack:"first"`
	Counts  []int         `msgpack:"counts"`
	Indexes []int64       `msgpack:"indexes"`
	Times   []int64       `msgpack:"times"`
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
		for offset, encoded := range contents.Parcel.Messages(wire.Ranges{b.Offsets()}) {
			if piece := contents.PieceAt(offset); len(p.Counts) == 0 || piece.Time != last.Time {
				p.Counts = append(p.Counts, 0)
				p.Indexes = append(p.Indexes, int64(piece.Index-last.Index))
				p.Times = append(p.Times, piece.Time-last.Time)
				last = piece
			}
			p.Counts[len(p.Counts)-1]++
			p.messages = append(p.messages, encoded...)
		}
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
	r.Require(p.offsets().Len() <= packMessages)
	return p
}

func (p *pack) offsets() wire.Range {
	all := wire.Range{First: p.First, End: p.First}
	for _, count := range p.Counts {
		all.End += uint64(count)
	}
	return all
}

func (p *pack) open() (Contents, error) {
	pieces := make([]Piece, len(p.Counts))
	last := Piece{Range: wire.Range{End: p.First}}
	for i, count := range p.Counts {
		last = Piece{wire.Range{First: last.End, End: last.End + uint64(count)}, last.Index + uint64(p.Indexes[i]), last.Time + p.Times[i]}
		pieces[i] = last
	}
	parcel, err := wire.NewParcel(wire.Ranges{p.offsets()}, p.messages)
	return Contents{Parcel: parcel, Pieces: pieces}, err
}

// applyPack merges the batches that a pack has the messages of. Some may have been dropped since it was made,
// and then each run that is left becomes a batch of its own. It counts the batches that it has replaced.
func (q *Queue) applyPack(index uint64, packed wire.Range) (replaced int) {
	var merged []Batch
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
		replaced += q.batches.edit(m.Offsets(), func(b *Batch) bool {
			q.count(b, -1)
			if b.Offset != m.Offset {
				return false
			}
			*b = m
			q.count(b, 1)
			return true
		})
	}
	return replaced
}
