package routing

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

// maxFrameRanges keeps the list of who gets what within the room that a frame has beside its messages.
const maxFrameRanges = 128 << 10

// Source is a batch, or the part of it that a hop has.
type Source struct {
	// Index is 0 for a broadcast. Term is 0 if the batch is not all of its entry, so that no log can stand in for it.
	Index, Term uint64
	Time        int64
	Batch       wire.Range
	Parcel      wire.Parcel

	block *budget.Block
}

// Piece is some messages of a source that holds several batches. All pieces share the source's memory.
func (s *Source) Piece(index uint64, time int64, batch wire.Range) *Source {
	return &Source{Index: index, Term: s.Term, Time: time, Batch: batch, Parcel: s.Parcel, block: s.memory()}
}

// memory is what any frame of the source keeps alive. It is charged once, however many links have such a frame.
func (s *Source) memory() *budget.Block {
	if s.block == nil {
		s.block = budget.NewBlock(s.Parcel.Memory())
	}
	return s.block
}

// addressed has messages for one group that wait for Router.Send.
type addressed struct {
	source     *Source
	target     wire.Target
	deliveries int
}

func (c *Child) address(source *Source, target wire.Target, deliveries int) {
	if len(c.outbox) == 0 {
		c.router.sending = append(c.router.sending, c)
	}
	c.outbox = append(c.outbox, addressed{source, target, deliveries})
}

// Send sends what was given since the last call: one frame for each child and batch, whatever the number of groups.
// It must be called before the router is told anything else.
func (r *Router) Send(now time.Time) {
	if len(r.sending) == 0 {
		return
	}
	r.lastSend = now
	var targets []wire.Target
	for _, c := range r.sending {
		c.meter.advance(now, c.Counters)
		// A group is given ascending offsets, and batches ascend with their index, so this keeps its order.
		slices.SortStableFunc(c.outbox, func(a, b addressed) int { return cmp.Compare(a.source.Index, b.source.Index) })
		for rest := c.outbox; len(rest) > 0; {
			source := rest[0].source
			ranges, deliveries := 0, 0
			targets = targets[:0]
			for ; len(rest) > 0 && rest[0].source == source && ranges < maxFrameRanges; rest = rest[1:] {
				targets = append(targets, rest[0].target)
				ranges += 4 + len(rest[0].target.Offsets) + len(rest[0].target.Reason)/16
				deliveries += rest[0].deliveries
			}
			c.deliver(source, targets, uint64(deliveries))
		}
		clear(c.outbox)
		c.outbox = c.outbox[:0]
	}
	clear(r.sending)
	r.sending = r.sending[:0]
}

// deliver sends one frame, with only the bytes that the child lacks. It drops a broadcast for a link that is too far behind.
func (c *Child) deliver(source *Source, targets []wire.Target, deliveries uint64) {
	peer := c.Branch.peer
	broadcast := source.Index == 0
	if broadcast && (c.dropped || !c.TakesLive(source.memory())) {
		if !c.dropped {
			c.dropped = true
			c.Branch.awaitDrain(c)
		}
		c.Counters.Dropped += deliveries
		if c.Traffic != nil {
			c.Traffic.Dropped += deliveries
		}
		return
	}
	frame := wire.Deliver{Channel: c.channel, Index: source.Index, Term: source.Term, Time: source.Time,
		Batch: source.Batch, Parcel: source.Parcel, Targets: targets, Memory: source.memory()}
	switch {
	case broadcast:
		frame.Carried = wanted(source.Batch, targets)
	case source.Term != 0 && c.Branch.HasEntry != nil && c.Branch.HasEntry(source.Index):
		frame.FromLog = true
		if size := frame.Memory.Size(); size > budget.Small {
			frame.EntryBytes = size
		}
	default:
		c.useCache(&frame, wanted(source.Batch, targets))
	}
	c.count(deliveries, source.Parcel, frame.Carried)
	peer.Send(&frame)
	if !broadcast && !c.backedUp && peer.Backlog() >= stallBacklog {
		c.setBackedUp(true)
		c.Branch.full = true
		c.Branch.awaitDrain(c)
	}
}

// wanted returns the union of the targets' offsets. It marks them in a bitmap of the batch, since there may be very many targets.
func wanted(batch wire.Range, targets []wire.Target) (all wire.Ranges) {
	if len(targets) == 1 {
		return targets[0].Offsets
	}
	var marks [wire.MaxBatchMessages / 64]uint64
	for _, t := range targets {
		for _, r := range t.Offsets {
			for at, end := r.First-batch.First, r.End-batch.First; at < end; {
				width := min(64-at%64, end-at)
				marks[at/64] |= (1<<width - 1) << (at % 64)
				at += width
			}
		}
	}
	for i, word := range marks[:(batch.Len()+63)/64] {
		for at := batch.First + uint64(i)*64; word != 0; {
			skip := bits.TrailingZeros64(word)
			width := bits.TrailingZeros64(^(word >> skip))
			all = all.Append(wire.Range{First: at + uint64(skip), End: at + uint64(skip+width)})
			at += uint64(skip + width)
			word >>= skip + width
		}
	}
	return all
}
