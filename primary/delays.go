package primary

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/heap"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// delays is the messages that wait for a time.
type delays struct {
	messages offsets.Set
	// due may still name messages that have gone.
	due heap.Heap[delay]
}

func (d *delays) add(messages wire.Range, due int64) {
	d.messages.Add(wire.Ranges{messages})
	d.due.Push(delay{due, messages})
}

func (d *delays) remove(gone wire.Ranges) {
	d.messages.Remove(gone)
	if d.messages.Empty() {
		d.due = nil
	}
}

// delayRetries delays those of some messages that the log says are not due yet, and returns them.
func (a *app) delayRetries(messages wire.Ranges) (delayed wire.Ranges) {
	for run := range a.state.Retries(messages) {
		if run.Value.Due > a.queue.partition.time.UnixNano() {
			a.delays.add(run.Range, run.Value.Due)
			delayed = delayed.Append(run.Range)
		}
	}
	return delayed
}

// restore takes up a part of the delays and redrives that the log has, and reports whether none is left.
func (a *app) restore() (done bool) {
	if a.restored == none || a.state.Untried() {
		a.restored = none
		return true
	}
	part, budget := wire.Range{First: a.restored, End: none}, a.queue.Budget()
	for run := range a.state.Retries(wire.Ranges{part}) {
		budget.Spend(work.Items(5))
		if budget.Spent() {
			part.End = run.End
			break
		}
	}
	a.withdraw(a.delayRetries(a.waiting.Among(wire.Ranges{part})))
	if a.order != nil {
		a.order.setAside(a.state, wire.Ranges{part})
	}
	a.restored = part.End
	return a.restored == none
}

// endDelays makes the messages that are due wait again, and returns when the next is, in steady time.
func (a *app) endDelays() time.Time {
	d, p, budget := &a.delays, a.queue.partition, a.queue.Budget()
	var runs []wire.Range
	for len(d.due) > 0 && d.due[0].due <= p.time.UnixNano() && (len(runs) == 0 || !budget.Spent()) {
		runs = append(runs, d.due.Remove(0).messages)
		budget.Spend(work.Microsecond)
	}
	if len(runs) > 0 {
		slices.SortFunc(runs, func(a, b wire.Range) int { return cmp.Compare(a.First, b.First) })
		var due wire.Ranges
		for _, run := range runs {
			due = due.Append(run)
		}
		a.putBack(d.messages.Take(due))
	}
	if len(d.due) == 0 {
		return time.Time{}
	}
	return p.clock.steady(d.due[0].due)
}

type delay struct {
	due      int64
	messages wire.Range
}

func (d delay) Before(other delay) bool {
	return d.due < other.due || d.due == other.due && d.messages.First < other.messages.First
}

func (delay) SetPlace(int) {}
