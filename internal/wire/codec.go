package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"

	"github.com/ramify-mq/ramify/internal/model"
)

// ErrMalformed is bytes that break the protocol. It closes the link that they came on.
var ErrMalformed = errors.New("malformed frame")

// borrowFrom is the size from which an Encoder refers to a payload and does not copy it, so that many links share one copy.
const borrowFrom = 256

// Encoder builds frames, log entries and checkpoints from varints and sized fields.
type Encoder struct {
	own      []byte
	borrowed []borrowed
	// borrowedBytes is the total size of borrowed.
	borrowedBytes int
	compressible  []Stretch
}

// Stretch is the bytes of an Encoder's output from one position up to another.
type Stretch struct{ From, To int }

// MinCompressed is the fewest bytes that a link tries to compress. Fewer would hardly save a packet.
const MinCompressed = 2 << 10

// borrowed is a payload that belongs in the output before own[at].
type borrowed struct {
	at   int
	data []byte
}

// Uint writes an unsigned number.
func (e *Encoder) Uint(v uint64) { e.own = binary.AppendUvarint(e.own, v) }

// Int writes a signed number.
func (e *Encoder) Int(v int64) { e.own = binary.AppendVarint(e.own, v) }

// Count writes the length of a list.
func (e *Encoder) Count(n int) { e.Uint(uint64(n)) }

// Bool writes a flag.
func (e *Encoder) Bool(v bool) {
	if v {
		e.Uint(1)
	} else {
		e.Uint(0)
	}
}

// Text writes a string.
func (e *Encoder) Text(s string) { e.own = appendSized(e.own, s) }

// Sized writes bytes with their size. They must not change afterwards.
func (e *Encoder) Sized(b []byte) {
	e.Count(len(b))
	e.Raw(b)
}

// Raw writes bytes as they are. They must not change afterwards.
func (e *Encoder) Raw(b []byte) {
	if len(b) < borrowFrom {
		e.own = append(e.own, b...)
		return
	}
	e.borrowed = append(e.borrowed, borrowed{len(e.own), b})
	e.borrowedBytes += len(b)
}

// fromOneProducer notes that the last so many bytes of the output are messages of one producer.
func (e *Encoder) fromOneProducer(size int) {
	if size >= MinCompressed {
		e.compressible = append(e.compressible, Stretch{e.Len() - size, e.Len()})
	}
}

// Compressible lists, in order, the large stretches that each come from one producer. Nothing else may be compressed together:
// the size of the result would let one producer, who can watch the network, guess at another's bytes.
func (e *Encoder) Compressible() []Stretch { return e.compressible }

// Error writes a refusal, or that there is none.
func (e *Encoder) Error(err *model.Error) {
	e.Bool(err != nil)
	if err != nil {
		e.Text(string(err.Code))
		e.Text(err.Text)
	}
}

// Len is the size of all that was written.
func (e *Encoder) Len() int { return len(e.own) + e.borrowedBytes }

// Borrowed is the part of Len that is in payloads which were not copied.
func (e *Encoder) Borrowed() int { return e.borrowedBytes }

// Pieces yields the output in order.
func (e *Encoder) Pieces(yield func([]byte) bool) {
	from := 0
	for _, b := range e.borrowed {
		if !yield(e.own[from:b.at]) || !yield(b.data) {
			return
		}
		from = b.at
	}
	yield(e.own[from:])
}

// Bytes returns a copy of the output in one piece.
func (e *Encoder) Bytes() []byte {
	all := make([]byte, 0, e.Len())
	for piece := range e.Pieces {
		all = append(all, piece...)
	}
	return all
}

// Drain writes the output, and empties e.
func (e *Encoder) Drain(w io.Writer) error {
	defer e.Reset()
	for piece := range e.Pieces {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// Reset empties e, and keeps its memory unless a burst has made it large.
func (e *Encoder) Reset() {
	clear(e.borrowed)
	*e = Encoder{own: e.own[:0], borrowed: e.borrowed[:0], compressible: e.compressible[:0]}
	if cap(e.own) > 64<<10 || cap(e.borrowed) > 2048 || cap(e.compressible) > 2048 {
		*e = Encoder{}
	}
}

// Decoder reads what an Encoder wrote. After the first malformed field every read gives zero, and Err reports it.
// The bytes that it returns are views into its input.
type Decoder struct {
	rest   []byte
	failed bool
}

// NewDecoder reads from b.
func NewDecoder(b []byte) *Decoder { return &Decoder{rest: b} }

// Err is ErrMalformed if any read has failed.
func (d *Decoder) Err() error {
	if d.failed {
		return ErrMalformed
	}
	return nil
}

// Require fails the decoder unless ok.
func (d *Decoder) Require(ok bool) {
	if !ok {
		d.rest, d.failed = nil, true
	}
}

// End fails the decoder if anything is left.
func (d *Decoder) End() { d.Require(len(d.rest) == 0) }

// Uint reads an unsigned number.
func (d *Decoder) Uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	d.Require(n > 0)
	if d.failed {
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// Int reads a signed number.
func (d *Decoder) Int() int64 {
	v := d.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// UpTo reads a number that may not exceed limit.
func (d *Decoder) UpTo(limit int) int {
	v := d.Uint()
	d.Require(v <= uint64(limit))
	if d.failed {
		return 0
	}
	return int(v)
}

// Count reads the length of a list. Each element takes a byte at least, so a false length cannot outgrow the input.
func (d *Decoder) Count() int { return d.UpTo(len(d.rest)) }

// Bool reads a flag.
func (d *Decoder) Bool() bool { return d.Uint() != 0 }

// Text reads a string.
func (d *Decoder) Text() string { return string(d.Sized()) }

// Sized reads bytes that were written with their size.
func (d *Decoder) Sized() []byte {
	value, rest, ok := cutSized(d.rest)
	d.rest = rest
	d.Require(ok)
	return value
}

// Error reads a refusal, or nil.
func (d *Decoder) Error() *model.Error {
	if !d.Bool() {
		return nil
	}
	return &model.Error{Code: model.Code(d.Text()), Text: d.Text()}
}

// EncodeList writes a list.
func EncodeList[T any](e *Encoder, list []T, element func(T)) {
	e.Count(len(list))
	for _, item := range list {
		element(item)
	}
}

// DecodeList reads a list. Its memory grows with the elements that are really there.
func DecodeList[T any](d *Decoder, element func() T) []T {
	count := d.Count()
	if count == 0 {
		return nil
	}
	list := make([]T, 0, min(count, 256))
	for ; count > 0 && !d.failed; count-- {
		list = append(list, element())
	}
	return list
}

// EncodeJSON writes one of the protocol's own structs, which always have a JSON form.
func EncodeJSON[T any](e *Encoder, v *T) {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	e.Sized(text)
}

// DecodeJSON reads what EncodeJSON wrote, and ignores fields that it does not know.
func DecodeJSON[T any](d *Decoder, v *T) {
	d.Require(json.Unmarshal(d.Sized(), v) == nil)
}

func appendSized[T string | []byte](b []byte, value T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(value))), value...)
}

// cutSized caps the value's capacity, so that appending to a view never writes into its neighbour.
func cutSized(b []byte) (value, rest []byte, ok bool) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return nil, nil, false
	}
	end := n + int(size)
	return b[n:end:end], b[end:], true
}
