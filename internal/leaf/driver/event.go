package driver

import (
	"sort"
	"time"
	"unsafe"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Event is a message for a subscriber or, if Gap is not nil, a gap. It is read-only, because subscribers share it.
type Event struct {
	Message
	// Time is when the primary stored the message or, in a broadcast, sent it.
	Time time.Time
	Gap  *Gap
	// Offset and Cursor are zero in a broadcast.
	Offset uint64
	Cursor EventCursor
}

// EventCursor has what the cursors of a frame's messages have in common.
type EventCursor struct{ base *cursorBase }

type cursorBase struct {
	leaf.Cursor
	// scope is that of the connection's own token. Those who listen for other tokens share events, and so must add their own.
	scope string
}

// After is the text of the cursor after the message at an offset. It is empty for a gap, and in a broadcast.
func (c EventCursor) After(offset uint64) string {
	if c.base == nil {
		return ""
	}
	return leaf.WithScope(c.base.At(offset+1).String(), c.base.scope)
}

// Gap says that messages may be missing at this place.
type Gap struct {
	Reason string `json:"reason"`
	// Live is false while the path to the primary of a broadcast is down. Another gap follows when it is up again.
	Live bool `json:"live"`
}

// decode is Message.Decode for a message that may be a request.
func (e *Event) decode(encoded []byte, at Origin, c *Conn) error {
	err := e.Decode(encoded, at)
	if e.ReplyTo != nil {
		e.ReplyTo.conn = c
	}
	return err
}

// copyEvent is the fill function of a caller that uses this package's own type.
func copyEvent(into, from *Event) { *into = *from }

// frameEvents is the messages of one frame, decoded once for all who get them.
type frameEvents[E any] struct {
	events  []E
	carried wire.Ranges
	// starts has, for each range that is carried, the index of its first event.
	starts []int
	// inflated is the bytes of decompressed bodies that the events keep alive, beside the frame.
	inflated int
}

func decodeEvents[E any](parcel wire.Parcel, carried wire.Ranges, fill func(*E, *Event), decode func(*Event, uint64, []byte)) frameEvents[E] {
	f := frameEvents[E]{events: make([]E, carried.Len()), carried: carried, starts: make([]int, len(carried))}
	for i := 1; i < len(f.starts); i++ {
		f.starts[i] = f.starts[i-1] + carried[i-1].Len()
	}
	var event Event
	i := 0
	for offset, encoded := range parcel.Messages(carried) {
		decode(&event, offset, encoded)
		f.inflated += max(len(event.Body)-len(encoded), 0)
		fill(&f.events[i], &event)
		i++
	}
	return f
}

// decodeFrame decodes a broadcast. It turns a message whose body cannot be decompressed into a gap, since it is lost.
func decodeFrame[E any](d *wire.Deliver, c *Conn, fill func(*E, *Event)) frameEvents[E] {
	sent := time.Unix(0, d.Time)
	return decodeEvents(d.Parcel, d.Carried, fill, func(event *Event, _ uint64, encoded []byte) {
		*event = Event{Time: sent}
		if err := event.decode(encoded, Origin{}, c); err != nil {
			*event = Event{Gap: &Gap{Reason: err.Error(), Live: true}}
		}
	})
}

// size is the memory that any one of the events keeps alive.
func (f *frameEvents[E]) size(parcel wire.Parcel) int {
	return parcel.Size(f.carried) + f.inflated + len(f.events)*int(unsafe.Sizeof(f.events[0]))
}

// indexOf finds the first message of a range among the events.
func (f *frameEvents[E]) indexOf(r wire.Range) int {
	in := sort.Search(len(f.starts), func(i int) bool { return f.carried[i].End > r.First })
	return f.starts[in] + int(r.First-f.carried[in].First)
}

func (f *frameEvents[E]) run(r wire.Range) []E { return f.events[f.indexOf(r):][:r.Len()] }
