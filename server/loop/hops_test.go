package loop

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing"
)

// greedyHop has so much work to do, and spends all that it is allowed.
type greedyHop struct {
	routing.Hop
	scheduled  *scheduledHop
	left, done work.Units
}

func (h *greedyHop) Flush(time.Time) time.Time {
	spent := min(h.left, h.scheduled.Budget().Left())
	h.scheduled.Budget().Spend(spent)
	h.left, h.done = h.left-spent, h.done+spent
	if h.left > 0 {
		h.scheduled.Resume()
	}
	return time.Time{}
}

func addGreedy(h *hops, left work.Units) *greedyHop {
	hop := &greedyHop{scheduled: h.add(model.QueueID(len(h.byQueue))), left: left}
	hop.scheduled.hop = hop
	hop.scheduled.Wake()
	return hop
}

func TestBusyQueuesShareEachTurnEvenlyAndAQuietOneWaitsForNone(t *testing.T) {
	const turn = 4 * work.Millisecond
	h, now := newHops(turn), time.Unix(0, 0)
	var busy []*greedyHop
	for range 500 {
		busy = append(busy, addGreedy(&h, 1<<60))
	}
	doneByAll := func() (all work.Units) {
		for _, hop := range busy {
			all += hop.done
		}
		return all
	}
	for turns := range 400 {
		before, quiet := doneByAll(), addGreedy(&h, work.Microsecond)
		h.flush(now)
		if spent := doneByAll() - before; spent > 2*(turn+turn/minShare) || h.due(now) != now {
			t.Fatalf("a turn spent %d, and the next is due at %v", spent, h.due(now))
		}
		if turns >= 10 && quiet.left > 0 {
			t.Fatalf("a quiet queue has to wait in turn %d", turns)
		}
	}
	byWork := func(a, b *greedyHop) int { return cmp.Compare(a.done, b.done) }
	if least, most := slices.MinFunc(busy, byWork).done, slices.MaxFunc(busy, byWork).done; least < most*9/10 {
		t.Fatalf("they have done from %d to %d", least, most)
	}
}

func TestAHopIsNotFlushedInTheMiddleOfAnEvent(t *testing.T) {
	h := newHops(work.Millisecond)
	hop := addGreedy(&h, 1)
	var order []string
	event := func(name string, calls int) func() bool {
		return func() bool {
			order, calls = append(order, name), calls-1
			return calls == 0
		}
	}
	h.begin()
	hop.scheduled.inOrder(event("long", 3))
	hop.scheduled.inOrder(event("short", 1))
	h.flush(time.Time{})
	if hop.done > 0 {
		t.Fatalf("the hop was flushed after %v", order)
	}
	h.flush(time.Time{})
	if hop.done == 0 || !slices.Equal(order, []string{"long", "long", "long", "short"}) {
		t.Fatalf("the events ran as %v, and the hop has done %d", order, hop.done)
	}
}
