package replica

import (
	"cmp"
	"sort"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Batch is where some consecutive messages are in the log: the entry of a put, or of a pack. A batch is kept or dropped whole.
type Batch struct {
	Index, Offset uint64
	// Time is when its first message was stored, by the partition's clock.
	Time         int64
	count, bytes uint32
	// holds counts each message once for each app that it is held for. In a state queue it counts those that are kept, and keptBytes is their size.
	holds, keptBytes uint32
	// origin is nil for a put that was stored whole. It never changes.
	origin *origin
}

// origin is what else must be known of a batch that is a part of its put, or is in a pack.
type origin struct {
	// positions has those in the put that were stored. It is nil for a pack.
	positions wire.Ranges
	// lastTime is when a pack's last message was stored.
	lastTime int64
	// firstPut is the entry of a pack's first put, and lastReplaced the latest entry that the pack has replaced.
	firstPut, lastReplaced uint64
}

// Offsets is the range of the batch's messages. A pack of a state queue has only some of them.
func (b *Batch) Offsets() wire.Range {
	return wire.Range{First: b.Offset, End: b.Offset + uint64(b.count)}
}

// Bytes is the batch's size.
func (b *Batch) Bytes() int { return int(b.bytes) }

// PackedBytes is how much of the batch a pack would have.
func (b *Batch) PackedBytes() int { return int(cmp.Or(b.keptBytes, b.bytes)) }

// Packed reports whether the batch is in a pack, whose messages were stored at different times.
func (b *Batch) Packed() bool { return b.origin != nil && b.origin.positions == nil }

// LastTime is when the batch's last message was stored.
func (b *Batch) LastTime() int64 {
	if b.Packed() {
		return b.origin.lastTime
	}
	return b.Time
}

func (b *Batch) firstPut() uint64 {
	if b.Packed() {
		return b.origin.firstPut
	}
	return b.Index
}

// backlogPart estimates how much of the batch is held for some app, as if all its messages had the same size.
// The count is exact for one app. For several it may be too high.
func (b *Batch) backlogPart() (messages, bytes int64) {
	messages = int64(min(b.holds, b.count))
	return messages, int64(b.bytes) * messages / int64(b.count)
}

// Contents is a batch's entry, opened.
type Contents struct {
	// Parcel has the batch's messages. That of a pack may have others too.
	Parcel wire.Parcel
	// Pieces ascend, and cover the parcel.
	Pieces []Piece
	// Whole says that the entry is a put with just these messages, so that any copy of the log can stand in for them.
	Whole bool
}

// Piece is a range of messages that were stored at one time.
type Piece struct {
	wire.Range
	// Index is the entry in which the first was put. It names the piece, also when that entry is gone.
	Index uint64
	Time  int64
}

// PieceAt returns the piece that has an offset of the batch.
func (c *Contents) PieceAt(offset uint64) Piece {
	return c.Pieces[sort.Search(len(c.Pieces)-1, func(i int) bool { return c.Pieces[i].End > offset })]
}

// Open finds a batch's messages in its entry. It reads no state, so it may run outside the loop.
func (b *Batch) Open(data []byte) (Contents, error) {
	e, err := decodeEntry(data)
	switch {
	case err != nil:
		return Contents{}, err
	case e.kind == entryPack:
		return e.pack.open()
	}
	parcel, err := wire.NewParcel(wire.Ranges{b.Offsets()}, b.storedOf(&e.put))
	return Contents{Parcel: parcel, Pieces: []Piece{{b.Offsets(), b.Index, b.Time}}, Whole: b.origin == nil}, err
}

// storedOf returns the messages of the batch's put that were stored.
func (b *Batch) storedOf(put *Put) []byte {
	if b.origin == nil {
		return put.Batch
	}
	all, _ := wire.NewParcel(offsets.Below(uint64(put.Count)), put.Batch)
	messages := make([]byte, 0, b.bytes)
	for _, encoded := range all.Messages(b.origin.positions) {
		messages = append(messages, encoded...)
	}
	return messages
}
