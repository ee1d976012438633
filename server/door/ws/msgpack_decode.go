package ws

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/server/door/jsonform"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// msgpackFormat has binary bodies and integers of 64 bits.
type msgpackFormat struct{}

var errCutShort = errors.New("it is not valid msgpack, or ends too soon")

// unpacker walks over msgpack. The library's own Skip recurses without limit and allocates what a length announces,
// so the library is given only headers and small values here.
type unpacker struct {
	data    []byte
	reader  bytes.Reader
	decoder msgpack.Decoder
	// values counts those that have been passed.
	values int
}

var unpackers = sync.Pool{New: func() any { return new(unpacker) }}

func unpack(data []byte) *unpacker {
	u := unpackers.Get().(*unpacker)
	u.data, u.values = data, 0
	u.reader.Reset(data)
	u.decoder.Reset(&u.reader)
	return u
}

func (u *unpacker) close() {
	u.data = nil
	u.reader.Reset(nil)
	unpackers.Put(u)
}

func (u *unpacker) rest() []byte { return u.data[len(u.data)-u.reader.Len():] }

func (msgpackFormat) kindOf(value []byte) kind {
	switch code := value[0]; {
	case code == msgpcode.Nil:
		return null
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		return list
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		return object
	}
	return scalar
}

func hasLength(code byte) bool { return msgpcode.IsString(code) || msgpcode.IsBin(code) }

// bytes reads a string or binary in place.
func (u *unpacker) bytes() ([]byte, error) {
	size, err := u.decoder.DecodeBytesLen()
	if err != nil || size < 0 || size > u.reader.Len() {
		return nil, errCutShort
	}
	taken := u.rest()[:size:size]
	_, err = u.reader.Seek(int64(size), io.SeekCurrent)
	return taken, err
}

// skip passes one value, which lies inside so many others.
func (u *unpacker) skip(depth int) (err error) {
	rest := u.rest()
	u.values++
	switch {
	case len(rest) == 0:
		return errCutShort
	case u.values > maxValues:
		return errTooManyValues
	case msgpcode.IsExt(rest[0]):
		return errors.New("it has an extension type, such as a timestamp: give a string or a number")
	case hasLength(rest[0]):
		_, err = u.bytes()
		return err
	}
	count := 0
	switch (msgpackFormat{}).kindOf(rest) {
	case list:
		count, err = u.decoder.DecodeArrayLen()
	case object:
		count, err = u.decoder.DecodeMapLen()
		count *= 2
	default:
		err = u.decoder.Skip()
	}
	switch {
	case err != nil || count < 0:
		return errCutShort
	case count > 0 && depth == maxDepth:
		return errTooDeep
	}
	for ; count > 0 && err == nil; count-- {
		err = u.skip(depth + 1)
	}
	return err
}

// value returns the next one, of a frame that has been checked.
func (u *unpacker) value() []byte {
	rest := u.rest()
	_ = u.skip(0)
	return rest[:len(rest)-u.reader.Len()]
}

func (f msgpackFormat) check(frame []byte) (values int, err error) {
	if len(frame) == 0 || f.kindOf(frame) != object {
		return 0, errNotAMap
	}
	u := unpack(frame)
	defer u.close()
	if err := u.skip(0); err != nil {
		return 0, err
	}
	if u.reader.Len() > 0 {
		return 0, errNotAMap
	}
	return u.values, nil
}

// members gives a name that is no string as "", which nothing is called.
func (msgpackFormat) members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		u := unpack(object)
		defer u.close()
		for count, _ := u.decoder.DecodeMapLen(); count > 0; count-- {
			var name []byte
			if hasLength(u.rest()[0]) {
				name, _ = u.bytes()
			} else {
				u.value()
			}
			if !yield(string(name), u.value()) {
				return
			}
		}
	}
}

func (msgpackFormat) items(list []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		u := unpack(list)
		defer u.close()
		for count, _ := u.decoder.DecodeArrayLen(); count > 0 && yield(u.value()); count-- {
		}
	}
}

func (f msgpackFormat) scalar(value []byte) (any, error) {
	if f.kindOf(value) != scalar {
		return nil, errNotScalar
	}
	u := unpack(value)
	defer u.close()
	if hasLength(value[0]) {
		inside, err := u.bytes()
		if msgpcode.IsString(value[0]) {
			return string(inside), err
		}
		return inside, err
	}
	decoded, err := u.decoder.DecodeInterfaceLoose()
	unsigned, isUnsigned := decoded.(uint64)
	switch {
	case !isUnsigned:
		return decoded, err
	case unsigned > math.MaxInt64:
		return nil, fmt.Errorf("%d does not fit an int64: give it as a string", unsigned)
	}
	return int64(unsigned), nil
}

func (f msgpackFormat) message(value []byte) (m driver.Message, err error) {
	if f.kindOf(value) != object {
		return m, errNotAMessage
	}
	for name, value := range f.members(value) {
		if f.kindOf(value) == null || jsonform.SetByBroker(name) || slices.Contains(ownFields, name) {
			continue
		}
		if err := f.setField(&m, name, value); err != nil {
			return m, fmt.Errorf("%.80q: %w", name, err)
		}
	}
	return m, jsonform.CheckNotEmpty(&m)
}

func (f msgpackFormat) setField(m *driver.Message, name string, value []byte) (err error) {
	switch name {
	case "body":
		m.Body, err = unpackBytes[[]byte](value)
	case "topic":
		m.Topic, err = unpackBytes[string](value)
	case "key":
		m.Key, err = unpackBytes[string](value)
	case "id":
		m.ID, err = unpackBytes[string](value)
	case "trail":
		m.Trail, err = unpackBytes[string](value)
	case "urgent":
		m.Urgent, err = unpackFlag(value)
	case "delete":
		m.Delete, err = unpackFlag(value)
	case "not_before":
		m.NotBefore, err = unpackTime(value)
	case "delay":
		m.Delay, err = readDelay(f, value)
	case "props":
		m.Props, err = f.props(value)
	default:
		err = errors.New("a message has no such field, only body, topic, key, id, urgent, delete, not_before, delay and props")
	}
	return err
}

func unpackBytes[Bytes string | []byte](value []byte) (none Bytes, _ error) {
	if !hasLength(value[0]) {
		return none, errors.New("it must be a string or binary")
	}
	u := unpack(value)
	defer u.close()
	inside, err := u.bytes()
	return Bytes(inside), err
}

func unpackTime(value []byte) (time.Time, error) {
	text, _ := unpackBytes[string](value)
	t, err := jsonform.ParseTime(text)
	if err != nil {
		return t, fmt.Errorf("it %w", err)
	}
	return t, nil
}

func unpackFlag(value []byte) (bool, error) {
	if value[0] != msgpcode.True && value[0] != msgpcode.False {
		return false, errors.New("it must be true or false")
	}
	return value[0] == msgpcode.True, nil
}

func (f msgpackFormat) props(value []byte) (props map[string]any, err error) {
	if f.kindOf(value) != object {
		return nil, errors.New("it must be a map")
	}
	props = map[string]any{}
	for name, value := range f.members(value) {
		if f.kindOf(value) == null {
			continue
		}
		if name == "" {
			return nil, errors.New("the name of a property must be a string that is not empty")
		}
		if props[name], err = f.scalar(value); err != nil {
			return nil, fmt.Errorf("property %.80q: %w", name, err)
		}
		if len(props) > wire.MaxProps {
			return nil, jsonform.ErrTooManyProps
		}
	}
	return props, nil
}
