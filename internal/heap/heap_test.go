package heap

import (
	"math/rand/v2"
	"testing"
)

type item struct{ rank, place int }

func (i *item) Before(other *item) bool { return i.rank < other.rank }
func (i *item) SetPlace(index int)      { i.place = index }

func TestTheFirstIsOnTopAndEachItemKnowsItsPlace(t *testing.T) {
	luck := rand.New(rand.NewPCG(1, 2))
	var h Heap[*item]
	items := make([]*item, 40)
	for i := range items {
		items[i] = &item{place: -1}
	}
	for step := range 10_000 {
		chosen, size := items[luck.IntN(len(items))], len(h)
		chosen.rank = luck.IntN(50)
		switch {
		case chosen.place < 0:
			h.Push(chosen)
			size++
		case luck.IntN(2) == 0:
			h.Fix(chosen.place)
		default:
			size--
			if h.Remove(chosen.place) != chosen || chosen.place != -1 {
				t.Fatalf("step %d: the wrong item was removed, or it does not know", step)
			}
		}
		for place, in := range h {
			if in.place != place || in.Before(h[0]) || len(h) != size {
				t.Fatalf("step %d: %+v is at %d of %d, below %+v", step, in, place, len(h), h[0])
			}
		}
	}
}
