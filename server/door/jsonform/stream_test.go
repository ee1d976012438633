package jsonform

import (
	"bytes"
	"testing"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

func TestAMessageInPiecesIsTheSameText(t *testing.T) {
	for _, unit := range []string{"x", "\x00", "é\"€😀", "\xff\x01"} {
		for _, size := range []int{0, pieceBytes, pieceBytes + 1, 5*pieceBytes + 2} {
			m := driver.Message{Topic: "a.b", Body: bytes.Repeat([]byte(unit), size)}
			var written []byte
			spill := func(out []byte) []byte {
				written = append(written, out...)
				if len(out) > 7*pieceBytes {
					t.Errorf("a piece has %d bytes", len(out))
				}
				return out[:0]
			}
			event, delivery := &driver.Event{Message: m}, &driver.Delivery{Message: m, Attempt: 2}
			rest := AppendDelivery(AppendEvent(nil, event, spill), delivery, spill)
			if !bytes.Equal(append(written, rest...), AppendDelivery(AppendEvent(nil, event, nil), delivery, nil)) {
				t.Errorf("%d of %q differ", size, unit)
			}
			if got, err := ParseMessage(AppendEvent(nil, event, nil)); err != nil || !bytes.Equal(got.Body, m.Body) {
				t.Errorf("%d of %q do not come back: %v", size, unit, err)
			}
		}
	}
}
