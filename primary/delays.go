package primary

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/heap"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// delays has the messages that may not be delivered before some time.
type delays struct {
	messages offsets.Set
	// due is ordered by that time. It may still name messages that have been removed.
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

// addRetries delays those of some messages whose retry the state says is not due yet, and returns them.
func (d *delays) addRetries(state *replica.App, messages wire.Ranges, now time.Time) (delayed wire.Ranges) {
	for run := range state.Retries(messages) {
		if run.Value.Due > now.UnixNano() {
			d.add(run.Range, run.Value.Due)
			delayed = delayed.Append(run.Range)
		}
	}
	return delayed
}

// firstDue returns when the first delay of an app ends. It drops the entries before that, whose messages have been removed or retried.
func (d *delays) firstDue(state *replica.App) int64 {
	for len(d.due) > 1 && !d.isPresent(d.due[0], state) {
		d.due.Remove(0)
	}
	return d.due[0].due
}

func (d *delays) isPresent(entry delay, state *replica.App) bool {
	for run := range state.Retries(d.messages.Among(wire.Ranges{entry.messages})) {
		if run.Value.Due <= entry.due {
			return true
		}
	}
	return false
}

// takeDue removes and returns the messages whose delay is over, as far as the budget goes.
func (d *delays) takeDue(now time.Time, budget *work.Budget) wire.Ranges {
	var runs []wire.Range
	for len(d.due) > 0 && d.due[0].due <= now.UnixNano() && (len(runs) == 0 || !budget.Spent()) {
		runs = append(runs, d.due.Remove(0).messages)
		budget.Spend(work.Microsecond)
	}
	if len(runs) == 0 {
		return nil
	}
	slices.SortFunc(runs, func(a, b wire.Range) int { return cmp.Compare(a.First, b.First) })
	var due wire.Ranges
	for _, run := range runs {
		due = due.Append(run)
	}
	return d.messages.Take(due)
}

type delay struct {
	due      int64
	messages wire.Range
}

func (d delay) Before(other delay) bool {
	return d.due < other.due || d.due == other.due && d.messages.First < other.messages.First
}

func (delay) SetPlace(int) {}
