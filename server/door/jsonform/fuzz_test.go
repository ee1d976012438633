package jsonform

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

func FuzzAnyMessageComesBackAsItWas(f *testing.F) {
	f.Add([]byte("hello"), "a.b", int64(5), 5.0)
	f.Add([]byte{0xff, 0}, "\xed\xb2\x80\xff\ufffd\\u0041\"", int64(math.MinInt64), math.NaN())
	f.Add([]byte("\u2028\x7f\r\n😀"), "😀\x80", int64(math.MaxInt64), math.Copysign(0, -1))
	f.Add([]byte{}, "", int64(0), 1e20)
	f.Add([]byte{}, "", int64(0), math.Inf(1))
	f.Add([]byte{}, "", int64(0), 5e-324)
	f.Fuzz(func(t *testing.T, body []byte, text string, integer int64, float float64) {
		sent := driver.Message{Body: body, Topic: text, Key: text, Props: map[string]any{
			"bool": integer > 0, "int": integer, "float": float, "bytes": body, "text" + text: text}}
		line := AppendDelivery(nil, &driver.Delivery{Message: sent}, nil)
		if !json.Valid(line) || !utf8.Valid(line) || bytes.ContainsFunc(line, unicode.IsControl) {
			t.Fatalf("%q is not a clean line of JSON", line)
		}
		got, err := ParseMessage(line)
		if err != nil || spell(got) != spell(sent) {
			t.Fatalf("%s gave %v\n got %s\nwant %s", line, err, spell(got), spell(sent))
		}
	})
}

// spell tells types and zeros apart, and makes a NaN equal to itself.
func spell(m driver.Message) string {
	var props []string
	for name, value := range m.Props {
		props = append(props, fmt.Sprintf("%q=%T(%v)", name, value, value))
	}
	slices.Sort(props)
	return fmt.Sprintf("%q %q %q %q", m.Body, m.Topic, m.Key, props)
}
