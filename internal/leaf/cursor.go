package leaf

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Cursor is a place in one very queue. Programs save its text, so every later release must read this layout.
//
//	text:  | CursorPrefix | bytes, in base64 for URLs |
//	bytes: | hash of the name | founding | queue | generation | next | since | CRC-32 of all that: 4 |   all but the last as uvarints
type Cursor struct {
	Origin
	wire.Place
}

// CursorPrefix tells a cursor from a position, and this layout from any later one.
const CursorPrefix = "c1_"

// Origin says which messages a queue's offsets stand for. It changes when the queue is purged, made anew, restored or recovered.
type Origin struct {
	// Name is a hash of the queue's whole name.
	Name       uint32
	Founding   model.Founding
	Queue      model.QueueID
	Generation uint64
}

func originOf(opened *wire.Opened) Origin {
	name := fnv.New32a()
	name.Write([]byte(opened.Queue.Name))
	return Origin{name.Sum32(), opened.Founding, opened.Queue.ID, opened.Queue.Generation}
}

// At is the cursor moved on to an offset. A snapshot that has passed the head at which it began is one no longer.
func (c Cursor) At(next uint64) Cursor {
	c.Next = max(c.Next, next)
	if c.Since <= c.Next {
		c.Since = 0
	}
	return c
}

// String is the text that users see.
func (c Cursor) String() string { return string(c.Append(make([]byte, 0, 128))) }

// Append writes the same text.
func (c Cursor) Append(out []byte) []byte {
	// The fields are written first, where the text will stand.
	start := len(out)
	for _, v := range [...]uint64{uint64(c.Name), uint64(c.Founding), uint64(c.Queue), c.Generation, c.Next, c.Since} {
		out = binary.AppendUvarint(out, v)
	}
	out = binary.LittleEndian.AppendUint32(out, crc32.ChecksumIEEE(out[start:]))
	end := len(out)
	out = base64.RawURLEncoding.AppendEncode(append(out, CursorPrefix...), out[start:end])
	return append(out[:start], out[end:]...)
}

// ScopeMark and a scope follow the text of a cursor in a state queue, if its reader was granted only some topics.
// Under other grants the reader would lack entries, or keep some that it may no longer see, so it must then start afresh.
const ScopeMark = "."

// WithScope adds a scope to a cursor's text. Either may be empty, and the text is then left as it is.
func WithScope(text, scope string) string {
	if text == "" || scope == "" {
		return text
	}
	return text + ScopeMark + scope
}

// ScopeOf is the scope that a cursor's text has, or "".
func ScopeOf(text string) string {
	_, scope, _ := strings.Cut(TrimCursor(text), ScopeMark)
	return scope
}

// TrimCursor takes away what a file may add to a cursor that was saved in it: white space, and a byte-order mark.
func TrimCursor(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")) }

// ParseCursor reads what String wrote.
func ParseCursor(text string) (Cursor, error) {
	place := TrimCursor(text)
	if scope := ScopeOf(place); scope != "" {
		place = strings.TrimSuffix(place, ScopeMark+scope)
	}
	encoded, prefixed := strings.CutPrefix(place, CursorPrefix)
	all, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if size := len(all) - crc32.Size; prefixed && err == nil && size > 0 && binary.LittleEndian.Uint32(all[size:]) == crc32.ChecksumIEEE(all[:size]) {
		d := wire.NewDecoder(all[:size])
		c := Cursor{Origin{uint32(d.Uint()), model.Founding(d.Uint()), model.QueueID(d.Uint()), d.Uint()}, wire.Place{Next: d.Uint(), Since: d.Uint()}}
		d.End()
		if d.Err() == nil {
			return c, nil
		}
	}
	switch {
	case TrimCursor(text) == "":
		return Cursor{}, Refusal(model.CodeInvalid, "the cursor is empty, and so damaged or not saved yet: on a first run give none, or a position such as oldest")
	case strings.ContainsRune(text, 0):
		return Cursor{}, Refusal(model.CodeInvalid, "the cursor is damaged: it has zero bytes, as if it was saved as UTF-16. Save it as UTF-8")
	}
	return Cursor{}, Refusal(model.CodeInvalid, "the cursor %.100q is damaged: give it exactly as it was received, or start from a position such as oldest", text)
}
