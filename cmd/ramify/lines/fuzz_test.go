package lines

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/server/door/jsonform"
)

func FuzzFieldsAgreesWithEncodingJSON(f *testing.F) {
	f.Add([]byte(`{"a":1,"b":[{"c":"}\\"}], "d" : "\u00e9\ud83d\ude00\u0041\b" ,"e":-1.5e3,"f":true,"g":null}`))
	f.Add([]byte(`{"body":"x","props":{"p":{"base64":"AA=="},"q":2}}`))
	f.Add([]byte(`{"a":"\ud83d\u0041"}`))
	f.Add([]byte(`{"a":1}}`))
	f.Add([]byte(" { } "))
	f.Fuzz(func(t *testing.T, line []byte) {
		var object map[string]json.RawMessage
		isObject := json.Unmarshal(line, &object) == nil && object != nil && utf8.Valid(line)
		if jsonform.IsObject(line) != isObject {
			t.Fatalf("IsObject(%q) is not %v", line, isObject)
		}
		if !isObject {
			return
		}
		_, _ = ParseMessage(line)
		m, err := new(Fields).Parse(line)
		// The two differ on purpose in lone surrogates, and a dot in a name can make two fields one.
		lower := strings.ToLower(string(line))
		if strings.Contains(lower, `\ud`) && (err != nil || strings.Contains(lower, `\udc`)) || len(line) > 1000 {
			return
		}
		want := map[string]json.RawMessage{}
		if !flatten("", object, want) {
			return
		}
		if err != nil || len(m.Props) != len(want) {
			t.Fatalf("%q gave %v, %v", line, m.Props, err)
		}
		for name, raw := range want {
			var text string
			if got, present := m.Props[name]; !present || raw[0] == '"' && (json.Unmarshal(raw, &text) != nil || got != text) {
				t.Fatalf("%q gave %#v for %q", line, got, name)
			}
		}
	})
}

// flatten gathers the scalars of an object by their dotted names, and reports whether no name has a dot of its own.
func flatten(parent string, object, into map[string]json.RawMessage) bool {
	for name, raw := range object {
		var nested map[string]json.RawMessage
		switch {
		case strings.Contains(name, "."):
			return false
		case raw[0] == '{' && (json.Unmarshal(raw, &nested) != nil || !flatten(parent+name+".", nested, into)):
			return false
		case jsonform.IsScalar(raw):
			into[parent+name] = raw
		}
	}
	return true
}

func FuzzObjectsAreThoseOfEncodingJSON(f *testing.F) {
	f.Add("{\"a\":1}\r\n[{\n\"b\" : \"} \\n\"},{}] []{}")
	f.Add(`[{"a":1},2]`)
	f.Add(`{"a":1},{}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := readAll(NewObjects(iotest.OneByteReader(strings.NewReader(text)), 1<<20))
		if err != nil || !utf8.ValidString(text) || strings.Contains(text, byteOrderMark) {
			return
		}
		var want []json.RawMessage
		for decoder := json.NewDecoder(strings.NewReader(text)); ; {
			var value json.RawMessage
			if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("%q was taken: %v", text, err)
			}
			var elements []json.RawMessage
			if json.Unmarshal(value, &elements) != nil {
				elements = []json.RawMessage{value}
			}
			want = append(want, elements...)
		}
		if !slices.EqualFunc(got, want, func(numbered string, value json.RawMessage) bool {
			var compact bytes.Buffer
			_, object, _ := strings.Cut(numbered, ":")
			return object == string(value) || json.Compact(&compact, value) == nil && object == compact.String()
		}) {
			t.Fatalf("%q gave %q, want %q", text, got, want)
		}
	})
}

func FuzzReaderGivesTheSameLinesInAnyEncoding(f *testing.F) {
	f.Add("0\x000\x00")
	f.Add("a\rb\x00")
	f.Add("a\r\n\n😀\n\ufeffb")
	f.Add("\xff\xfea\x00\n\x00\x3d\xd8")
	f.Fuzz(func(t *testing.T, text string) {
		const limit = 20
		want, wantErr := readAll(NewReader(strings.NewReader(text), limit))
		if !utf8.ValidString(text) || strings.HasPrefix(text, byteOrderMark) {
			return
		}
		got, err := readAll(NewReader(iotest.OneByteReader(strings.NewReader(inUTF16(binary.LittleEndian, text))), limit))
		if !slices.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}
