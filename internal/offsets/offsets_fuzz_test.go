package offsets

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

func FuzzSets(f *testing.F) {
	var scattered wire.Ranges
	for offset := range uint64(5000) {
		scattered = scattered.Add(3 * offset)
	}
	for _, offsets := range []wire.Ranges{nil, wire.RangesOf(1, 5, 1<<16, 1<<40), {{First: 7, End: 200_000}}, scattered} {
		var s Set
		s.Add(offsets)
		bitmap, _ := s.bits.ToPortableBytes()
		f.Add(bitmap)
		f.Add(wire.NewDecoder(encodeSet(&s)).Sized())
	}
	f.Fuzz(func(t *testing.T, bitmap []byte) {
		var e wire.Encoder
		var s, again Set
		e.Sized(bitmap)
		d := wire.NewDecoder(e.Bytes())
		fuzzing.WithinMemory(t, len(bitmap), func() { s.Decode(d) })
		if d.Err() != nil {
			return
		}
		all := s.All()
		d = wire.NewDecoder(encodeSet(&s))
		again.Decode(d)
		if d.Err() != nil || !slices.Equal(again.All(), all) || all.Len() != s.Len() || s.Empty() != (len(all) == 0) {
			t.Fatalf("%d offsets are %v, and came back as %v, %v", s.Len(), all, again.All(), d.Err())
		}
		s.Remove(all)
		if !s.Empty() {
			t.Fatalf("%v is left of %v", s.All(), all)
		}
	})
}

func encodeSet(s *Set) []byte {
	var e wire.Encoder
	s.Encode(&e)
	return e.Bytes()
}

func FuzzMaps(f *testing.F) {
	var seed Map[uint64]
	var e wire.Encoder
	seed.Set(wire.Range{First: 3, End: 9}, 1)
	seed.Set(wire.Range{First: 1000, End: 2100}, 2)
	seed.Encode(&e, func(e *wire.Encoder, _, v uint64) { e.Uint(v) })
	f.Add(e.Bytes())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var m Map[uint64]
		d := wire.NewDecoder(encoded)
		fuzzing.WithinMemory(t, len(encoded), func() { m.Decode(d, func(d *wire.Decoder, _ uint64) uint64 { return d.Uint() }) })
		if d.Err() != nil {
			return
		}
		var next uint64
		for run := range m.Runs(wire.Ranges{Everything}) {
			if run.First != next || run.End <= run.First || m.At(run.First) != run.Value {
				t.Fatalf("%v follows offset %d", run, next)
			}
			next = run.End
		}
		m.Set(Everything, 0)
		if !m.Empty() {
			t.Fatal("the map cannot be emptied")
		}
	})
}
