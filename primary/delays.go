package primary

import (
	"container/heap"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// delays is the messages that wait for a time.
type delays struct {
	messages offsets.Set
	// due may still name messages that have gone.
	due delayHeap
}

func (d *delays) add(messages wire.Range, due int64) {
	d.messages.Add(wire.Ranges{messages})
	heap.Push(&d.due, delay{due, messages})
}

func (d *delays) remove(gone wire.Ranges) {
	if d.messages.Remove(gone); d.messages.Empty() {
		d.due = nil
	}
}

// delayRetries delays those of some messages that the log says are not due yet, and returns them.
func (a *app) delayRetries(now time.Time, messages wire.Ranges) (delayed wire.Ranges) {
	for run := range a.state.Retries(messages) {
		if run.Value.Due > now.UnixNano() {
			a.delays.add(run.Range, run.Value.Due)
			delayed = delayed.Append(run.Range)
		}
	}
	return delayed
}

// endDelays makes the messages that are due wait again, and returns when the next is.
func (a *app) endDelays(now time.Time) time.Time {
	d := &a.delays
	var due []uint64
	for len(d.due) > 0 && d.due[0].due <= now.UnixNano() && len(due) < sortStep {
		due = slices.AppendSeq(due, wire.Ranges{heap.Pop(&d.due).(delay).messages}.Offsets)
	}
	if len(due) > 0 {
		slices.Sort(due)
		a.putBack(d.messages.Take(wire.RangesOf(due...)))
	}
	if len(d.due) == 0 {
		return time.Time{}
	}
	return time.Unix(0, d.due[0].due)
}

type delay struct {
	due      int64
	messages wire.Range
}

// delayHeap has on top the messages that are due first.
type delayHeap []delay

func (h delayHeap) Len() int      { return len(h) }
func (h delayHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *delayHeap) Push(d any)   { *h = append(*h, d.(delay)) }

func (h delayHeap) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].messages.First < h[j].messages.First
}

func (h *delayHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
