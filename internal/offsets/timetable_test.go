package offsets

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

// TestATimetableAgreesWithAPlainMap changes ranges on both sides of a page's end, with few different times so that runs join and split.
func TestATimetableAgreesWithAPlainMap(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table, frozen Timetable
		want, wantFrozen := map[uint64]int64{}, map[uint64]int64{}
		for range 200 {
			first := pageOffsets - 30 + random.Uint64N(60)
			r := wire.Ranges{{First: first, End: first + 1 + random.Uint64N(8)}}
			switch time := random.Int64N(6); time {
			case 0, 1:
				table.Remove(r)
				maps.DeleteFunc(want, func(offset uint64, _ int64) bool { return r.Has(offset) })
			default:
				table.Set(r[0], time)
				for offset := range r.Offsets {
					want[offset] = time
				}
			}
			wantTimes(t, &table, want)
			wantTimes(t, &frozen, wantFrozen)
			wantEarliest(t, &table, want, random.Int64N(7), 1+random.IntN(40))
			switch random.IntN(10) {
			case 0:
				frozen, wantFrozen = table.Freeze(), maps.Clone(want)
			case 1:
				var e wire.Encoder
				table.Encode(&e)
				table.Decode(wire.NewDecoder(e.Bytes()))
			}
		}
	}
}

func wantTimes(t *testing.T, table *Timetable, want map[uint64]int64) {
	t.Helper()
	members := wire.RangesOf(slices.Sorted(maps.Keys(want))...)
	if got := table.Members().All(); !slices.Equal(got, members) || table.Empty() != (len(want) == 0) {
		t.Fatalf("%v have a time, want %v", got, members)
	}
	for offset, time := range want {
		if table.At(offset) != time {
			t.Fatalf("offset %d has the time %d, want %d", offset, table.At(offset), time)
		}
	}
}

func wantEarliest(t *testing.T, table *Timetable, want map[uint64]int64, before int64, limit int) {
	t.Helper()
	byTime := slices.SortedFunc(maps.Keys(want), func(a, b uint64) int { return cmp.Or(cmp.Compare(want[a], want[b]), cmp.Compare(a, b)) })
	if earliest, found := table.Earliest(); found != (len(want) > 0) || found && earliest != want[byTime[0]] {
		t.Fatalf("the earliest time is given as %d", earliest)
	}
	runs := 0
	for offset, time := range want {
		if want[offset-1] != time {
			runs++
		}
	}
	if runs > 0 && table.entries.byTime.Len() != runs {
		t.Fatalf("%d runs take %d entries", runs, table.entries.byTime.Len())
	}
	byTime = slices.DeleteFunc(byTime, func(offset uint64) bool { return want[offset] >= before })
	first := wire.RangesOf(slices.Sorted(slices.Values(byTime[:min(limit, len(byTime))]))...)
	if got := table.Before(before, limit); !slices.Equal(got, first) {
		t.Fatalf("the first %d before %d are given as %v, want %v", limit, before, got, first)
	}
}
