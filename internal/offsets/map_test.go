package offsets

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

func encodedMap(m *Map[int64]) []byte {
	var e wire.Encoder
	m.Encode(&e, func(e *wire.Encoder, before, v int64) { e.Int(v - before) })
	return e.Bytes()
}

func TestAMapAgreesWithAnArrayAndEqualMapsEncodeAlike(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var m Map[int64]
	var want [4 * pageOffsets]int64
	someRange := func() wire.Range {
		first := rng.Uint64N(uint64(len(want)))
		return wire.Range{First: first, End: min(first+1+rng.Uint64N(1<<rng.IntN(13)), uint64(len(want)))}
	}
	for step := range 40 {
		set, value := someRange(), rng.Int64N(3)
		m.Set(set, value)
		for offset := set.First; offset < set.End; offset++ {
			want[offset] = value
		}
		asked := someRange()
		at := asked.First
		for run := range m.Runs(wire.Ranges{asked}) {
			for ; at < run.End; at++ {
				if at < run.First || want[at] != run.Value {
					t.Fatalf("step %d: offset %d has %d, and the run is %+v", step, at, want[at], run)
				}
			}
		}
		var rebuilt, decoded Map[int64]
		for offset, value := range want {
			rebuilt.Set(wire.Range{First: uint64(offset), End: uint64(offset) + 1}, value)
		}
		decoded.Decode(wire.NewDecoder(encodedMap(&m)), func(d *wire.Decoder, before int64) int64 { return before + d.Int() })
		if at != asked.End || !bytes.Equal(encodedMap(&m), encodedMap(&rebuilt)) || !bytes.Equal(encodedMap(&m), encodedMap(&decoded)) {
			t.Fatalf("step %d: the runs end at %d of %v, or an equal map has other bytes", step, at, asked)
		}
	}
	m.Set(Everything, 0)
	if !m.Empty() {
		t.Error("a cleared map keeps pages")
	}
}

func TestAFrozenMapKeepsItsValues(t *testing.T) {
	var m Map[int]
	m.Set(wire.Range{First: 10, End: 3000}, 1)
	frozen := m.Freeze()
	m.Set(wire.Range{First: 20, End: 30}, 2)
	m.Set(wire.Range{First: 1000, End: 2500}, 0)
	if frozen.At(25) != 1 || frozen.At(2000) != 1 || m.At(25) != 2 || m.At(2000) != 0 {
		t.Fatalf("the copy has %d and %d, and the map %d and %d", frozen.At(25), frozen.At(2000), m.At(25), m.At(2000))
	}
}
