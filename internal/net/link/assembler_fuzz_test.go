package link

import (
	"bytes"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

func FuzzALaneGivesTheSameFramesHoweverItIsCut(f *testing.F) {
	var seed wire.Encoder
	seed.Frame(&wire.Hello{Version: 1})
	seed.Raw([]byte{2, 0, 0, 0, 200, 1, 2, 0, 0, 0, 0, 3})
	seed.Frame(&wire.Put{Seq: 1, Count: 1, Batch: []byte{1, 0}})
	f.Add(seed.Bytes(), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		assemble := func(size int) (frames []byte, err error) {
			var a assembler
			var out wire.Encoder
			for piece := range slices.Chunk(stream, size) {
				if err = a.take(piece, wire.MaxHelloFrame, func(f wire.Frame) error { out.Frame(f); return nil }); err != nil {
					break
				}
			}
			return out.Bytes(), err
		}
		fuzzing.WithinMemory(t, len(stream), func() {
			whole, wholeErr := assemble(len(stream) + 1)
			if cut, err := assemble(int(step) + 1); !bytes.Equal(cut, whole) || (err == nil) != (wholeErr == nil) {
				t.Fatalf("at once it is %x, %v; in pieces %x, %v", whole, wholeErr, cut, err)
			}
		})
	})
}
