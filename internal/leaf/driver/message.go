package driver

import (
	"math"
	"reflect"
	"sort"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Message is what a producer puts. Its fields are those of client.Message, which describes them.
type Message struct {
	Body       []byte
	Topic, Key string
	Props      map[string]any
	ID, Trail  string
	Urgent     bool
	// ReplyTo is nil but in a request or a reply.
	ReplyTo *ReplyTo
}

// Origin is where and when a message was stored. It is zero for a broadcast.
type Origin struct {
	Queue  string
	Offset uint64
	Time   time.Time
}

// EncodeProps appends properties in their wire form, and refuses a value of a type that has none.
func EncodeProps(into wire.Props, props map[string]any) (wire.Props, error) {
	for name, value := range props {
		var v wire.Value
		switch r := reflect.ValueOf(value); {
		case r.CanInt():
			v = wire.Value{Kind: wire.KindInt, Int: r.Int()}
		case r.CanUint() && r.Uint() <= math.MaxInt64:
			v = wire.Value{Kind: wire.KindInt, Int: int64(r.Uint())}
		case r.CanFloat():
			v = wire.Value{Kind: wire.KindFloat, Float: r.Float()}
		case r.Kind() == reflect.String:
			v = wire.Value{Kind: wire.KindString, Bytes: []byte(r.String())}
		case r.Kind() == reflect.Bool:
			v = wire.Value{Kind: wire.KindBool, Bool: r.Bool()}
		case r.Kind() == reflect.Slice && r.Type().Elem().Kind() == reflect.Uint8:
			v = wire.Value{Kind: wire.KindBytes, Bytes: r.Bytes()}
		default:
			return nil, leaf.Refusal(model.CodeInvalid,
				"property %.100q is a %T: use a bool, an integer that fits an int64, a float, a string or a []byte", name, value)
		}
		into = wire.AppendProp(into, name, v)
	}
	return into, nil
}

// Decode fills m from a message that the primary has checked. The primary does not decompress bodies, so that may fail here,
// and m then has all but its body.
func (m *Message) Decode(encoded []byte, at Origin) error {
	var w wire.Message
	w.Decode(encoded)
	m.Topic, m.Key, m.Urgent = string(w.Topic), string(w.Key), w.Urgent
	if len(w.ID) > 0 {
		m.receiveID(&w, at)
	}
	if len(w.ReplyTo) > 0 {
		m.ReplyTo = &ReplyTo{text: string(w.ReplyTo)}
	}
	if len(w.Props) > 0 {
		m.decodeProps(w.Props)
	}
	if !w.Compressed {
		m.Body = w.Body
		return nil
	}
	var err error
	m.Body, err = wire.Decompress(w.Body)
	return leaf.FromModel(err)
}

func (m *Message) decodeProps(encoded wire.Props) {
	m.Props = map[string]any{}
	for name, v := range encoded.All() {
		switch v.Kind {
		case wire.KindBool:
			m.Props[string(name)] = v.Bool
		case wire.KindInt:
			m.Props[string(name)] = v.Int
		case wire.KindFloat:
			m.Props[string(name)] = v.Float
		case wire.KindString:
			m.Props[string(name)] = string(v.Bytes)
		case wire.KindBytes:
			m.Props[string(name)] = v.Bytes
		}
	}
}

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
