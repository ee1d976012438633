package driver

import (
	"sort"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Event is a message of a broadcast or, if Gap is not nil, a gap in it. It is read-only, because subscribers share it.
type Event struct {
	Message
	// Time is when the primary sent the message.
	Time time.Time
	Gap  *Gap
}

// Gap says that messages may be missing at this place in a broadcast.
type Gap struct {
	Reason string `json:"reason"`
	// Live is false while the path to the primary is down. Another gap follows when it is up again.
	Live bool `json:"live"`
}

// assign is the fill function of a caller that uses this package's own type.
func assign[T any](into *T, value T) { *into = value }

// frameEvents is the messages of one frame of a broadcast, decoded once for all who get them.
type frameEvents[E any] struct {
	events  []E
	carried wire.Ranges
	// starts has, for each range that is carried, the index of its first event.
	starts []int
	// inflated is the bytes of decompressed bodies that the events keep alive, beside the frame.
	inflated int
}

// decodeFrame turns a message whose body cannot be decompressed into a gap, since it is lost.
func decodeFrame[E any](d *wire.Deliver, c *Conn, fill func(*E, Event)) frameEvents[E] {
	f := frameEvents[E]{events: make([]E, d.Carried.Len()), carried: d.Carried, starts: make([]int, len(d.Carried))}
	for i := 1; i < len(f.starts); i++ {
		f.starts[i] = f.starts[i-1] + d.Carried[i-1].Len()
	}
	sent := time.Unix(0, d.Time)
	i := 0
	for _, encoded := range d.Parcel.Messages(d.Carried) {
		event := Event{Time: sent}
		if err := event.Decode(encoded, Origin{}); err != nil {
			event = Event{Gap: &Gap{Reason: err.Error(), Live: true}}
		}
		if event.ReplyTo != nil {
			event.ReplyTo.conn = c
		}
		f.inflated += max(len(event.Body)-len(encoded), 0)
		fill(&f.events[i], event)
		i++
	}
	return f
}

// indexOf finds the first message of a range among the events.
func (f *frameEvents[E]) indexOf(r wire.Range) int {
	in := sort.Search(len(f.starts), func(i int) bool { return f.carried[i].End > r.First })
	return f.starts[in] + int(r.First-f.carried[in].First)
}

func (f *frameEvents[E]) run(r wire.Range) []E { return f.events[f.indexOf(r):][:r.Len()] }
