package loop

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// A pause shorter than shortestPause would save less than its timer costs.
	shortestPause = time.Millisecond
	longestPause  = 50 * time.Millisecond
)

// pacer writes a partition's broadcasts to all its links together. A write costs about the same whether it has one
// small message or a hundred, so a hop that wrote each batch at once to many links would do little else, and fall behind.
// After a round it therefore pauses for as long as the links say, and what comes meanwhile shares the next.
// A broadcast that finds the hop at rest, or that goes to few links, is never held.
type pacer struct {
	waiting []*branch
	next    time.Time
}

// Send leaves a broadcast for the next round. Any other frame on the data lane takes those before it along.
func (b *branch) Send(f wire.Frame) {
	if d, ok := f.(*wire.Deliver); !ok || d.Index != 0 {
		b.Link.Send(f)
		return
	}
	b.Hold(f)
	if !b.waiting {
		b.waiting, b.pacer.waiting = true, append(b.pacer.waiting, b)
	}
}

// flush returns when it must be called again, or the zero time.
func (r *pacer) flush(now time.Time) time.Time {
	if len(r.waiting) == 0 {
		return time.Time{}
	}
	if now.Before(r.next) {
		return r.next
	}
	var pause time.Duration
	for _, b := range r.waiting {
		pause += b.Release()
		b.waiting = false
	}
	clear(r.waiting)
	r.waiting = r.waiting[:0]
	if pause >= shortestPause {
		r.next = now.Add(min(pause, longestPause))
	}
	return time.Time{}
}
