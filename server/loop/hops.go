package loop

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/heap"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/routing"
)

// minShare is the least part of a budget that one hop gets, as a fraction.
const minShare = 64

// hops schedules the queues of a partition. It flushes only those that something has happened to, so an idle queue costs
// a turn nothing. The woken queues share a budget of work. One that needs more than its share joins the unfinished, which share
// a second budget, so a quiet queue never waits behind busy ones.
type hops struct {
	byQueue           map[model.QueueID]*scheduledHop
	woken, unfinished []*scheduledHop
	timed             heap.Heap[*scheduledHop]

	turn work.Units
	// budget is that of the hop which is at work, and forEvents what is left for the events of this turn.
	budget    work.Budget
	forEvents work.Units
}

func newHops(turn work.Units) hops {
	return hops{byQueue: map[model.QueueID]*scheduledHop{}, turn: turn}
}

// scheduledHop is one queue's hop, with its place in the schedule.
type scheduledHop struct {
	hops  *hops
	queue model.QueueID
	hop   routing.Hop
	mode  model.Mode
	// listed says that it is among the woken or the unfinished, and left that the hop has closed.
	listed, left bool
	due          time.Time
	// timedAt is its place in hops.timed, or -1.
	timedAt int
	// deferred has the events that a budget has cut short, and those behind them. The hop is not flushed before their end.
	deferred []func() (done bool)
	// deferredItems is the size of the reports among them.
	deferredItems int
}

func (h *hops) add(queue model.QueueID) *scheduledHop {
	s := &scheduledHop{hops: h, queue: queue, timedAt: -1}
	h.byQueue[queue] = s
	return s
}

// those lists the hops that are wanted, in the order of their queues.
func (h *hops) those(wanted func(*scheduledHop) bool) (found []*scheduledHop) {
	for _, s := range h.byQueue {
		if wanted(s) {
			found = append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b *scheduledHop) int { return cmp.Compare(a.queue, b.queue) })
	return found
}

func everyHop(*scheduledHop) bool      { return true }
func isBroadcast(s *scheduledHop) bool { return s.mode == model.Broadcast }

// relaysBroadcast reports whether the hop is a broadcast's relay whose path to the primary is open.
func (s *scheduledHop) relaysBroadcast() bool {
	relay, ok := s.hop.(*proxy.Relay)
	return ok && s.mode == model.Broadcast && relay.Live()
}

func (s *scheduledHop) Wake()   { s.join(&s.hops.woken) }
func (s *scheduledHop) Resume() { s.join(&s.hops.unfinished) }

func (s *scheduledHop) join(list *[]*scheduledHop) {
	if !s.listed && !s.left {
		s.listed = true
		*list = append(*list, s)
	}
}

func (s *scheduledHop) Budget() *work.Budget { return &s.hops.budget }

func (s *scheduledHop) Leave() {
	s.left = true
	delete(s.hops.byQueue, s.queue)
	s.setDue(time.Time{})
}

func (s *scheduledHop) setDue(due time.Time) {
	if due.Equal(s.due) {
		return
	}
	if s.timedAt >= 0 {
		s.hops.timed.Remove(s.timedAt)
	}
	s.due = due
	if !due.IsZero() {
		s.hops.timed.Push(s)
	}
}

func (h *hops) begin() { h.forEvents = h.turn }

// spend runs an event with half of the budget that is left for events, but no less than the minimum share.
func (h *hops) spend(event func()) {
	allowed := max(h.forEvents/2, h.turn/minShare, 1)
	h.budget = work.NewBudget(allowed)
	event()
	h.forEvents -= allowed - h.budget.Left()
}

// inOrder runs an event that may need several calls to finish. It waits behind the hop's deferred events, if there are any.
func (s *scheduledHop) inOrder(event func() (done bool)) {
	done := false
	if len(s.deferred) == 0 {
		s.hops.spend(func() { done = event() })
	}
	if !done {
		s.deferred = append(s.deferred, event)
		s.Resume()
	}
}

func (h *hops) flush(now time.Time) {
	for len(h.timed) > 0 && !h.timed[0].due.After(now) {
		s := h.timed[0]
		s.setDue(time.Time{})
		s.Wake()
	}
	unfinished := len(h.unfinished)
	h.flushSome(now, &h.woken, len(h.woken))
	h.flushSome(now, &h.unfinished, unfinished)
}

// flushSome flushes the first count hops of a list, which share one budget. Those that it does not reach stay in the list.
func (h *hops) flushSome(now time.Time, list *[]*scheduledHop, count int) {
	reached := 0
	for left := h.turn; reached < count && (left > 0 || reached == 0); reached++ {
		s := (*list)[reached]
		share := max(left/work.Units(count-reached), h.turn/minShare, 1)
		s.listed = false
		h.budget = work.NewBudget(share)
		s.flush(now)
		left -= share - h.budget.Left() + work.Microsecond
	}
	*list = slices.Delete(*list, 0, reached)
}

func (s *scheduledHop) flush(now time.Time) {
	for first := true; len(s.deferred) > 0 && !s.left; first = false {
		if !first && s.Budget().Spent() || !s.deferred[0]() {
			s.Resume()
			return
		}
		s.deferred[0] = nil
		s.deferred = s.deferred[1:]
	}
	if !s.left {
		s.deferred = nil
		s.setDue(s.hop.Flush(now))
	}
}

func (h *hops) due(now time.Time) time.Time {
	switch {
	case len(h.woken)+len(h.unfinished) > 0:
		return now
	case len(h.timed) > 0:
		return h.timed[0].due
	}
	return time.Time{}
}

func (s *scheduledHop) Before(other *scheduledHop) bool { return s.due.Before(other.due) }
func (s *scheduledHop) SetPlace(index int)              { s.timedAt = index }
