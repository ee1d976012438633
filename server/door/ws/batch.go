package ws

import (
	"bytes"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
)

// encoding is all the messages of a batch in one format, one after another. All listeners send parts of it.
type encoding struct {
	format format
	bytes  []byte
	memory *budget.Block
	// places has each message's start, and one more for the end.
	places []place
}

type place struct {
	start int
	// cursor and afterCursor enclose the encoded text of the message's cursor, if it has one.
	cursor, afterCursor int
}

// encodings is a batch's Tag.
type encodings []*encoding

// encodingOf encodes a batch when the first listener with that format needs it.
func (d *Door) encodingOf(batch *driver.Batch, f format) *encoding {
	all, _ := batch.Tag.(encodings)
	for _, e := range all {
		if e.format == f {
			return e
		}
	}
	d.writers.catchUp(d.Memory)
	e := encode(batch.Events(), f)
	batch.Tag = append(all, e)
	return e
}

func encode(events []driver.Event, f format) *encoding {
	const usualHeading = 128
	size := 0
	for i := range events {
		size += len(events[i].Body) + usualHeading
	}
	e := &encoding{format: f, bytes: make([]byte, 0, size), places: make([]place, len(events)+1)}
	var encodedCursor []byte
	for i := range events {
		event, at := &events[i], &e.places[i]
		at.start = len(e.bytes)
		if event.Gap != nil {
			continue
		}
		cursor := event.Cursor.After(event.Offset)
		e.bytes = f.appendEvent(append(e.bytes, f.separator()...), event, cursor)
		if cursor != "" {
			encodedCursor = f.appendCursor(encodedCursor[:0], []byte(cursor))
			at.cursor = at.start + bytes.Index(e.bytes[at.start:], encodedCursor)
			at.afterCursor = at.cursor + len(encodedCursor)
		}
	}
	e.places[len(events)].start = len(e.bytes)
	e.memory = budget.NewBlock(cap(e.bytes))
	return e
}

// share is the messages of a batch that one listener gets.
type share struct {
	*encoding
	batch   *driver.Batch
	offsets wire.Ranges
}

// run is the encoded messages of a range, with a separator before each.
func (s share) run(r wire.Range) []byte {
	first := s.batch.IndexOf(r)
	return s.bytes[s.places[first].start:s.places[first+r.Len()].start]
}

func (s share) size() (size int) {
	for _, r := range s.offsets {
		size += len(s.run(r))
	}
	return size
}

func (s share) add(to *payload) {
	skip := len(s.format.separator())
	for _, r := range s.offsets {
		to.share(s.run(r)[skip:], s.memory)
		skip = 0
	}
}

// addWithCursors is add for a listener whose cursors differ from those of others: it is in a snapshot, or has a scope.
func (s share) addWithCursors(to *payload, before leaf.Cursor, scope string) {
	skip := len(s.format.separator())
	for _, r := range s.offsets {
		places := s.places[s.batch.IndexOf(r):]
		for i := range r.Len() {
			at := places[i]
			to.scratch = appendCursor(to.scratch[:0], before.At(r.First+uint64(i)+1), scope)
			to.own = s.format.appendCursor(append(to.own, s.bytes[at.start+skip:at.cursor]...), to.scratch)
			to.share(s.bytes[at.afterCursor:places[i+1].start], s.memory)
			skip = 0
		}
	}
}
