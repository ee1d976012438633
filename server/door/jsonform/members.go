package jsonform

import (
	"bytes"
	"fmt"
	"iter"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// jsonSpace is what may stand between the parts of a JSON text.
const jsonSpace = " \t\r\n"

// lenient lets through repeated names, of which the last counts, and lone surrogates, which unquote judges.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// IsObject reports whether a text is one JSON object in UTF-8.
func IsObject(text []byte) bool {
	return jsontext.Value(text).Kind() == '{' && jsontext.Value(text).IsValid(lenient) && utf8.Valid(text)
}

// notAnObject is given the text from the place where an object was expected.
func notAnObject(text []byte) error {
	return fmt.Errorf("%.40q is not a JSON object", bytes.TrimRight(bytes.TrimLeft(text, jsonSpace+","), jsonSpace))
}

// cursor reads the parts of a JSON text that is known to be valid. What it returns are slices of that text.
type cursor struct {
	jsontext.Decoder
	text   []byte
	buffer bytes.Buffer
}

var cursors = sync.Pool{New: func() any { return new(cursor) }}

// openCursor returns a cursor that has entered the object or array which valid is. The caller closes it.
func openCursor(valid []byte) *cursor {
	c := cursors.Get().(*cursor)
	c.reset(valid)
	c.step()
	return c
}

func (c *cursor) close() {
	c.reset(nil)
	cursors.Put(c)
}

func (c *cursor) reset(valid []byte) {
	// A decoder reads a bytes.Buffer in place.
	c.text, c.buffer = valid, *bytes.NewBuffer(valid)
	c.Reset(&c.buffer, lenient)
}

// step passes one token, such as a bracket or a brace.
func (c *cursor) step() { _, _ = c.ReadToken() }

// more reports whether the object or array that the cursor is in has another part.
func (c *cursor) more() bool {
	kind := c.PeekKind()
	return kind != '}' && kind != ']' && kind != jsontext.KindInvalid
}

// value reads a name or a whole value.
func (c *cursor) value() []byte {
	value, _ := c.ReadValue()
	end := int(c.InputOffset())
	return c.text[end-len(value) : end]
}

// members yields the name, still quoted, and the value of each member of a valid object.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		c := openCursor(object)
		defer c.close()
		for c.more() {
			name := c.value()
			if !yield(name, c.value()) {
				return
			}
		}
	}
}

// Members yields the name and the value of each member of a valid JSON object that CheckText has passed, repeated ones too.
func Members(object []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for name, value := range members(object) {
			if !yield(Unquote(name), value) {
				return
			}
		}
	}
}
