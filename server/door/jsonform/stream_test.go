package jsonform

import (
	"bytes"
	"testing"

	"github.com/ramify-mq/ramify/client"
)

func TestAMessageInPiecesIsTheSameText(t *testing.T) {
	for _, unit := range []string{"x", "\x00", "é\"€😀", "\xff\x01"} {
		for _, size := range []int{0, pieceBytes, pieceBytes + 1, 5*pieceBytes + 2} {
			m := client.Message{Topic: "a.b", Body: bytes.Repeat([]byte(unit), size)}
			var written []byte
			spill := func(out []byte) []byte {
				written = append(written, out...)
				if len(out) > 7*pieceBytes {
					t.Errorf("a piece has %d bytes", len(out))
				}
				return out[:0]
			}
			event, delivery := &client.Event{Message: m}, &client.Delivery{Message: m, Attempt: 2}
			rest := StreamDelivery(StreamEvent(nil, event, spill), delivery, spill)
			if !bytes.Equal(append(written, rest...), AppendDelivery(AppendEvent(nil, event), delivery)) {
				t.Errorf("%d of %q differ", size, unit)
			}
		}
	}
}
