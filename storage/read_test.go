package storage_test

import (
	"testing"

	"github.com/ramify-mq/ramify/storage"
)

func TestReadEachGivesWhatReadGivesInAnyOrder(t *testing.T) {
	f, _ := inMemory(t, 4096)
	f.commit(entries(1, 500, 1, 40))
	for seed := range 50 {
		random := seeded(seed)
		indexes := []uint64{random.Uint64N(500)}
		for range 100 {
			next := indexes[len(indexes)-1] + random.Uint64N(8)
			if random.IntN(20) == 0 {
				next = random.Uint64N(550)
			}
			indexes = append(indexes, next)
		}
		visited, wanted := 0, 1+random.IntN(len(indexes))
		must(t, f.ReadEach(indexes, func(got storage.Entry, found bool) bool {
			if want, err := f.Read(indexes[visited]); found != (err == nil) || found && !sameEntry(got, want) {
				t.Fatalf("seed %d: for entry %d came %d, found: %v", seed, indexes[visited], got.Index, found)
			}
			visited++
			return visited < wanted
		}))
		if visited != wanted {
			t.Fatalf("seed %d: %d were visited, want %d", seed, visited, wanted)
		}
	}
}
