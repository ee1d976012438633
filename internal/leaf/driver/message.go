package driver

import (
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Message is what a producer puts. Its fields are those of client.Message, which describes them.
type Message struct {
	Body           []byte
	Topic, Key     string
	Props          map[string]any
	ID, Trail      string
	Urgent, Delete bool
	NotBefore      time.Time
	Delay          time.Duration
	// ReplyTo is nil but in a request or a reply.
	ReplyTo *ReplyTo
	// IDOwner is set by a door for an end user. The ID then repeats only those of the same owner.
	IDOwner string
}

// Origin is where and when a message was stored. It is zero for a broadcast.
type Origin struct {
	Queue  string
	Offset uint64
	Time   time.Time
}

// beginEncoding does the part of encoding that needs no queue, and so no mutex.
func (m *Message) beginEncoding(compress bool) wire.Message {
	encoded := wire.Message{Topic: []byte(m.Topic), Key: []byte(m.Key), ID: []byte(m.ID), Body: m.Body, Urgent: m.Urgent}
	if m.Delete {
		encoded.Extension = encoded.Extension.Deleting()
	}
	if m.ReplyTo != nil {
		encoded.ReplyTo = []byte(m.ReplyTo.text)
	}
	if compress && len(m.Body) <= wire.MaxBodyBytes {
		encoded.Body, encoded.Compressed = wire.Compress(m.Body)
	}
	return encoded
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
	if len(w.Extension) > 0 {
		m.Delete = w.Deletes()
		m.receiveSchedule(&w, at)
	}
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

// MessageError refuses some messages for the fault of one.
type MessageError struct {
	Index int
	Err   error
}

func (e *MessageError) Error() string { return fmt.Sprintf("messages[%d]: %v", e.Index, e.Err) }
func (e *MessageError) Unwrap() error { return e.Err }
