package wire

import (
	"encoding/binary"
	"iter"
	"math"

	"github.com/ramify-mq/ramify/internal/model"
)

// Kind is the type of a property's value.
type Kind uint8

// The kinds of value.
const (
	KindBool Kind = iota + 1
	KindInt
	KindFloat
	KindString
	KindBytes
)

// Value is a property's value. Only the field of its Kind is set; Bytes serves strings too.
type Value struct {
	Kind  Kind
	Bool  bool
	Int   int64
	Float float64
	Bytes []byte
}

// Props is a message's properties as they are encoded, so that filters read them without allocating.
//
//	property: | name size: uvarint | name | kind: 1 | value |
//	value:    bool: 1 byte, int: varint, float: 8 bytes, string and bytes: | size: uvarint | bytes |
type Props []byte

// AppendProp adds a property to p.
func AppendProp(p Props, name string, v Value) Props {
	p = append(appendSized(p, name), byte(v.Kind))
	switch v.Kind {
	case KindBool:
		if v.Bool {
			return append(p, 1)
		}
		return append(p, 0)
	case KindInt:
		return binary.AppendVarint(p, v.Int)
	case KindFloat:
		return binary.LittleEndian.AppendUint64(p, math.Float64bits(v.Float))
	default:
		return appendSized(p, v.Bytes)
	}
}

// Get returns the first property of that name.
func (p Props) Get(name string) (Value, bool) {
	var v Value
	for len(p) > 0 {
		found, rest, ok := p.next(&v)
		if !ok {
			break
		}
		if string(found) == name {
			return v, true
		}
		p = rest
	}
	return Value{}, false
}

// All yields each property's name and value.
func (p Props) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		var v Value
		for left := p; len(left) > 0; {
			name, rest, ok := left.next(&v)
			if !ok || !yield(name, v) {
				return
			}
			left = rest
		}
	}
}

func (p Props) check() error {
	if len(p) > MaxPropsBytes {
		return model.Errorf(model.CodeTooLarge, "the properties take %d bytes; the limit is 64 KiB", len(p))
	}
	var v Value
	for count := 1; len(p) > 0; count++ {
		if count > MaxProps {
			return model.Errorf(model.CodeTooLarge, "the message has more than %d properties, which is the limit", MaxProps)
		}
		_, rest, ok := p.next(&v)
		if !ok {
			return ErrMalformed
		}
		p = rest
	}
	return nil
}

func (p Props) next(v *Value) (name, rest []byte, ok bool) {
	name, rest, ok = cutSized(p)
	if !ok || len(rest) < 2 {
		return nil, nil, false
	}
	*v = Value{Kind: Kind(rest[0])}
	rest = rest[1:]
	switch v.Kind {
	case KindBool:
		v.Bool = rest[0] != 0
		return name, rest[1:], true
	case KindInt:
		var size int
		v.Int, size = binary.Varint(rest)
		if size > 0 {
			return name, rest[size:], true
		}
	case KindFloat:
		if len(rest) >= 8 {
			v.Float = math.Float64frombits(binary.LittleEndian.Uint64(rest))
			return name, rest[8:], true
		}
	case KindString, KindBytes:
		v.Bytes, rest, ok = cutSized(rest)
		return name, rest, ok
	}
	return nil, nil, false
}
