package wire

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

func FuzzFrames(f *testing.F) {
	for _, frame := range everyFrame() {
		f.Add(byte(frame.kind()), encoded(frame)[HeaderBytes:])
	}
	f.Fuzz(func(t *testing.T, kind byte, fields []byte) {
		var frame Frame
		fuzzing.WithinMemory(t, len(fields), func() { frame, _ = Decode([HeaderBytes]byte{4: kind}, fields) })
		if frame == nil {
			return
		}
		passedOn := encoded(frame)
		if again, err := decoded(passedOn); err != nil || !bytes.Equal(encoded(again), passedOn) {
			t.Fatalf("%+v was passed on, and read as %+v, %v", frame, again, err)
		}
		if delivery, ok := frame.(*Deliver); ok {
			cacheTwice(t, delivery)
		}
		if span, ok := frame.(*Span); ok {
			for offset := range span.Carried.Offsets {
				span.DateOf(offset)
			}
		}
	})
}

// cacheTwice lets a delivery meet what it has left in the batch cache itself.
func cacheTwice(t *testing.T, received *Deliver) {
	var batchCache BatchCache
	for range 2 {
		delivery := *received
		if batchCache.Complete(&delivery) != nil {
			return
		}
		for _, target := range delivery.Targets {
			found := 0
			for range delivery.Parcel.Messages(target.Offsets) {
				found++
			}
			if found != target.Offsets.Len() {
				t.Fatalf("%d messages were found at %v", found, target.Offsets)
			}
		}
	}
}

func everyProp() (p Props) {
	for _, v := range []Value{{Kind: KindBool, Bool: true}, {Kind: KindInt, Int: math.MinInt64}, {Kind: KindFloat, Float: 0.5},
		{Kind: KindString, Bytes: []byte("é")}, {Kind: KindBytes, Bytes: []byte{0xff}}} {
		p = AppendProp(p, string('a'+rune(v.Kind)), v)
	}
	return p
}

func FuzzBatches(f *testing.F) {
	packed, _ := Compress(bytes.Repeat([]byte("body"), 50))
	full := Message{[]byte("a.b"), []byte("key"), []byte("id"), []byte("reply"), everyProp(), packed, true, true, Extension(nil).With(TagShownID, []byte("shown"))}
	f.Add(full.Append(nil), uint16(1))
	f.Add(full.Append(testBatch(Ranges{{0, 3}})), uint16(4))
	f.Add([]byte{4, flagExtension, 1, 'x', 'b'}, uint16(1))
	f.Fuzz(func(t *testing.T, batch []byte, count uint16) {
		count %= MaxBatchMessages + 1
		var err error
		fuzzing.WithinMemory(t, len(batch), func() { err = checkBatch(batch, int(count), MaxBodyBytes) })
		if err != nil {
			return
		}
		offsets := Ranges{{0, uint64(count)}}
		parcel, err := NewParcel(offsets, batch)
		if err != nil || parcel.Size(offsets) != len(batch) {
			t.Fatalf("a batch that was taken cannot be delivered: %v", err)
		}
		for _, one := range parcel.Messages(offsets) {
			var m, again Message
			if rest, ok := m.Decode(one); !ok || len(rest) > 0 {
				t.Fatalf("%x is not one message", one)
			}
			written := m.Append(nil)
			if _, ok := again.Decode(written); !ok || len(written) > len(one) || !bytes.Equal(again.Body, m.Body) || !bytes.Equal(again.Append(nil), written) {
				t.Fatalf("%+v was written, and read as %+v", m, again)
			}
		}
	})
}

func FuzzProps(f *testing.F) {
	f.Add([]byte(everyProp()))
	f.Add([]byte(AppendProp(everyProp(), "b", Value{Kind: KindFloat, Float: math.NaN()})))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		props, firsts := Props(encoded), map[string]Props{}
		var rewritten Props
		for name, value := range props.All() {
			one := AppendProp(nil, string(name), value)
			rewritten = append(rewritten, one...)
			if firsts[string(name)] == nil {
				firsts[string(name)] = one
			}
		}
		if props.check() == nil && (rewritten.check() != nil || len(rewritten) > len(props)) {
			t.Fatalf("%x was written again as %x", props, rewritten)
		}
		for name, want := range firsts {
			for _, p := range []Props{props, rewritten} {
				if got, found := p.Get(name); !found || !bytes.Equal(AppendProp(nil, name, got), want) {
					t.Fatalf("%q is %+v in %x", name, got, p)
				}
			}
		}
	})
}

func FuzzCompression(f *testing.F) {
	for _, body := range [][]byte{make([]byte, 100), bytes.Repeat([]byte("some words, and some more. "), 40)} {
		frame, _ := Compress(body)
		f.Add(frame)
		f.Add(append(frame, frame...))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if frame, compressed := Compress(input); compressed {
			if body, err := Decompress(frame); err != nil || !bytes.Equal(body, input) {
				t.Fatalf("it came back as %x, %v", body, err)
			}
		}
		if declared := declaredSize(input); declared < 1<<20 {
			fuzzing.WithinMemory(t, len(input), func() {
				if body, err := Decompress(input); err == nil && len(body) != declared {
					t.Fatalf("%d bytes were declared, and %d made", declared, len(body))
				}
			})
		}
	})
}

func FuzzPagesAndDurations(f *testing.F) {
	f.Add(EncodePeekPieces([]PeekPiece{{1, 2, 3, "why", 9, 4, []byte("piece")}}))
	f.Add(EncodeEntryPieces([]EntryPiece{{1, 2, 9, 4, []byte("piece")}}))
	f.Add([]byte("1.5d12h30m1.25s"))
	f.Fuzz(func(t *testing.T, input []byte) {
		fuzzing.WithinMemory(t, len(input), func() {
			survives(t, input, DecodePeekPieces, EncodePeekPieces)
			survives(t, input, DecodeEntryPieces, EncodeEntryPieces)
		})
		if d, ok := model.ParseDuration(string(input)); ok {
			if again, ok := model.ParseDuration(model.FormatDuration(d)); d < 0 || !ok || again != d {
				t.Fatalf("%v was written as %s", d, model.FormatDuration(d))
			}
		}
	})
}

func survives[T any](t *testing.T, input []byte, decode func([]byte) (T, error), encode func(T) []byte) {
	if value, err := decode(input); err == nil {
		if again, err := decode(encode(value)); err != nil || !reflect.DeepEqual(again, value) {
			t.Fatalf("%+v was written, and read as %+v, %v", value, again, err)
		}
	}
}
