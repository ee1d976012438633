package jsonform

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

func FuzzAListIsCutAsEncodingJSONCutsIt(f *testing.F) {
	f.Add([]byte(`{"messages":[ {"body":"a\"]","topic":"t","props":{"n":1e3,"s":"\ud83d","b":{"base64":"AA=="}}} ,{"body_base64":"/w==","urgent":true},[1],null]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var objects [][]byte
		var err error
		fuzzing.WithinMemory(t, len(text), func() { objects, _, err = SplitList(text, 100) })
		if err != nil {
			return
		} else if twin := new(struct{ Messages []json.RawMessage }); json.Unmarshal(text, twin) != nil ||
			!slices.EqualFunc(objects, twin.Messages, func(got []byte, want json.RawMessage) bool { return bytes.Equal(got, want) }) {
			t.Fatalf("got %q, want %q", objects, twin.Messages)
		}
		for _, object := range objects {
			if object[0] != '{' {
				continue
			}
			if m, err := ParseMessage(object); err == nil {
				line := AppendDelivery(nil, &driver.Delivery{Message: m}, nil)
				if again, err := ParseMessage(line); err != nil || spell(again) != spell(m) {
					t.Fatalf("%s was written as %s, which gives %v", object, line, err)
				}
			}
		}
	})
}
