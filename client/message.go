package client

import (
	"math"
	"reflect"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Message is what a producer puts. In one that was received, Body and Props are read-only,
// since other receivers may share them, and stay valid for as long as they are kept.
type Message struct {
	Body []byte
	// Topic is words with dots between them, for patterns to match. It has at most 1 KiB.
	Topic string
	// Key has at most 1 KiB.
	Key   string
	Props Props
	// ID, of at most 1 KiB, makes a put safe to repeat. A queue that has stored a message with this ID within
	// its domain's dedup time does not store another: see Receipt.Duplicate. A broadcast remembers no ID.
	ID string
	// Trail is set in a message with an ID that was received from a stored queue. It is opaque, and says where and when the message
	// was stored, so that it is not taken for a duplicate when it is put back, or moved after the dedup time. Leave it as it is.
	Trail string
	// Urgent goes before every waiting message that is not. An ordered domain and a broadcast refuse it.
	Urgent bool

	// route is nil but in a request or a reply.
	route *route
}

// Props is a message's properties, for filters to match: at most 255, in 64 KiB. A value is a bool, an integer,
// a float, a string or a []byte. An integer is received as an int64, and a float as a float64.
type Props map[string]any

func (props Props) encode(into wire.Props) (wire.Props, error) {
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
			return nil, refusal(model.CodeInvalid,
				"property %.100q is a %T: use a bool, an integer that fits an int64, a float, a string or a []byte", name, value)
		}
		into = wire.AppendProp(into, name, v)
	}
	return into, nil
}

// decode fills m from a message that the primary has checked. It has not undone the compression, so that may fail.
// m then has all but its body.
func (m *Message) decode(encoded []byte, at storedAt) error {
	var w wire.Message
	w.Decode(encoded)
	m.Topic, m.Key, m.Urgent = string(w.Topic), string(w.Key), w.Urgent
	if len(w.ID) > 0 {
		m.receiveID(&w, at)
	}
	if len(w.ReplyTo) > 0 {
		m.route = &route{text: string(w.ReplyTo)}
	}
	if len(w.Props) > 0 {
		m.decodeProps(w.Props)
	}
	if !w.Compressed {
		m.Body = w.Body
		return nil
	}
	var err error
	if m.Body, err = wire.Decompress(w.Body); err != nil {
		return publicError(err)
	}
	return nil
}

func (m *Message) decodeProps(encoded wire.Props) {
	m.Props = Props{}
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
