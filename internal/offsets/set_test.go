package offsets

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

// The offsets straddle the borders of the bitmap's containers, and of its 32-bit halves.
func TestASetAgreesWithRanges(t *testing.T) {
	for _, border := range []uint64{1 << 16, 1 << 32} {
		rng := rand.New(rand.NewPCG(border, 0))
		random := func() (rs wire.Ranges) {
			for at := border - 6000 + rng.Uint64N(12000); len(rs) < 3; at += 1 + rng.Uint64N(50) {
				rs = rs.Append(wire.Range{First: at, End: at + 1 + rng.Uint64N(1<<rng.IntN(14))})
				at = rs[len(rs)-1].End
			}
			return rs[:1+rng.IntN(3)]
		}
		set := new(Set)
		var twin wire.Ranges
		for step := range 2000 {
			some := random()
			among := some.Subtract(some.Subtract(twin))
			switch rng.IntN(4) {
			case 0:
				set.Add(some)
				twin = twin.Union(some)
			case 1:
				if taken := set.Take(some); !slices.Equal(taken, among) {
					t.Fatalf("step %d took %v, want %v", step, taken, among)
				}
				twin = twin.Subtract(some)
			case 2:
				limit := rng.IntN(1 << rng.IntN(14))
				want, _ := some[:1].Subtract(some[:1].Subtract(twin)).Cut(limit)
				if got := set.First(limit, some[0]); !slices.Equal(got, want) {
					t.Fatalf("step %d found %v, want %v", step, got, want)
				}
			default:
				var e wire.Encoder
				set.Encode(&e)
				set = new(Set)
				set.Decode(wire.NewDecoder(e.Bytes()))
			}
			if !slices.Equal(set.All(), twin) || set.Len() != twin.Len() || len(twin) > 0 && set.Min() != twin[0].First {
				t.Fatalf("step %d: the set is %v, want %v", step, set.All(), twin)
			}
		}
	}
}

func TestACopyOfASetKeepsItsOffsetsWhicheverChanges(t *testing.T) {
	some := wire.Ranges{{First: 3, End: 5}, {First: 100, End: 200_000}}
	var other Set
	other.Add(wire.RangesOf(4, 7))
	for name, change := range map[string]func(*Set){
		"Add":     func(s *Set) { s.Add(wire.RangesOf(6)) },
		"Remove":  func(s *Set) { s.Remove(wire.RangesOf(150)) },
		"AddAll":  func(s *Set) { s.AddAll(&other) },
		"TakeAll": func(s *Set) { s.TakeAll(&other) },
		"Clear":   (*Set).Clear,
	} {
		var original, first, second Set
		original.Add(some)
		first.CopyFrom(&original)
		second.CopyFrom(&original)
		change(&original)
		change(&first)
		if !slices.Equal(second.All(), some) || slices.Equal(first.All(), some) || !slices.Equal(first.All(), original.All()) {
			t.Errorf("%s left %v, %v and %v", name, original.All(), first.All(), second.All())
		}
	}
}

func TestASetThatIsFilledOneOffsetAtATimeStaysSmall(t *testing.T) {
	var s Set
	for offset := range uint64(10 * containerOffsets) {
		s.Add(wire.RangesOf(offset))
	}
	if size := s.bits.GetSizeInBytes(); size > 1000 {
		t.Fatalf("it takes %d bytes", size)
	}
}
