package jsonform

import (
	"bytes"
	"iter"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Space is what may stand between the parts of a JSON text.
const Space = " \t\r\n"

// Lenient lets through repeated names, of which the last counts, and lone surrogates, which Unquote judges.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// IsObject reports whether a text is one JSON object in UTF-8.
func IsObject(text []byte) bool {
	return jsontext.Value(text).Kind() == '{' && jsontext.Value(text).IsValid(Lenient) && utf8.Valid(text)
}

// Cursor reads the parts of a JSON text that is known to be valid. What it returns are slices of that text.
type Cursor struct {
	jsontext.Decoder
	text   []byte
	buffer bytes.Buffer
}

var cursors = sync.Pool{New: func() any { return new(Cursor) }}

// OpenCursor returns a cursor that has entered the object or array which valid is. The caller closes it.
func OpenCursor(valid []byte) *Cursor {
	c := cursors.Get().(*Cursor)
	c.reset(valid)
	c.Step()
	return c
}

// Close ends the use of the cursor.
func (c *Cursor) Close() {
	c.reset(nil)
	cursors.Put(c)
}

func (c *Cursor) reset(valid []byte) {
	c.text = valid
	// A decoder reads a bytes.Buffer in place.
	c.buffer = *bytes.NewBuffer(valid)
	c.Reset(&c.buffer, Lenient)
}

// Step passes one token, such as a bracket or a brace.
func (c *Cursor) Step() { _, _ = c.ReadToken() }

// More reports whether the object or array that the cursor is in has another part.
func (c *Cursor) More() bool {
	kind := c.PeekKind()
	return kind != '}' && kind != ']' && kind != jsontext.KindInvalid
}

// Value reads a name or a whole value.
func (c *Cursor) Value() []byte {
	value, _ := c.ReadValue()
	end := int(c.InputOffset())
	return c.text[end-len(value) : end]
}

// Members yields the name, still quoted, and the value of each member of a valid object, repeated ones too.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		c := OpenCursor(object)
		defer c.Close()
		for c.More() {
			name := c.Value()
			if !yield(name, c.Value()) {
				return
			}
		}
	}
}
