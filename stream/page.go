package stream

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// pageBytes is the size at which a page is full. A page is what one frame gives a reader that is behind.
	pageBytes = 224 << 10
	// A client undoes the compression of a whole frame at once, so a page is also full when its bodies come to pageBodyBytes.
	pageBodyBytes = 4 << 20
)

// pageBuilder copies messages into a span that owns its memory.
type pageBuilder struct {
	carried          wire.Ranges
	times            []wire.StoredAt
	data             []byte
	count, bodyBytes int
}

// add appends a message, whose offset is above all that the page has.
func (b *pageBuilder) add(offset uint64, date int64, encoded []byte) {
	if len(b.times) == 0 || b.times[len(b.times)-1].Date != date {
		b.times = append(b.times, wire.StoredAt{Date: date})
	}
	b.times[len(b.times)-1].End = offset + 1
	b.carried = b.carried.Add(offset)
	b.data = append(b.data, encoded...)
	b.count++
	var m wire.Message
	m.Decode(encoded)
	b.bodyBytes += m.BodySize()
}

func (b *pageBuilder) full() bool {
	return b.count == wire.MaxBatchMessages || len(b.data) >= pageBytes || b.bodyBytes >= pageBodyBytes
}

func (b *pageBuilder) finish(covers wire.Range) *wire.Span {
	data := b.data
	if cap(data) > len(data)+len(data)/8 {
		data = slices.Clone(data)
	}
	return NewSpan(covers, b.carried, data, b.times)
}

// NewSpan makes a span of messages that have been checked. They lie end to end in data, which must never change.
func NewSpan(covers wire.Range, carried wire.Ranges, data []byte, times []wire.StoredAt) *wire.Span {
	parcel, err := wire.NewParcel(carried, data)
	if err != nil {
		panic("messages that were checked and stored cannot be read: " + err.Error())
	}
	return &wire.Span{Covers: covers, Carried: carried, Parcel: parcel, Times: times, Memory: budget.NewBlock(len(data))}
}
