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
// After writing, the pacer therefore pauses for as long as the links say, and what comes meanwhile shares the next write.
// A broadcast that finds the hop at rest, or that goes to few links, is never held.
type pacer struct {
	waiting []*branch
	next    time.Time
}

// Send holds a broadcast until the pacer next writes. Any other frame on the data lane takes the held ones along.
func (b *branch) Send(f wire.Frame) {
	if !isPaced(f) {
		b.Link.Send(f)
		return
	}
	b.Hold(f)
	if !b.waiting {
		b.waiting = true
		b.pacer.waiting = append(b.pacer.waiting, b)
	}
}

// flush writes what is held, unless a pause is running. It returns when it must be called again, or the zero time.
func (p *pacer) flush(now time.Time) time.Time {
	if len(p.waiting) == 0 {
		return time.Time{}
	}
	if now.Before(p.next) {
		return p.next
	}
	var pause time.Duration
	for _, b := range p.waiting {
		pause += b.Release()
		b.waiting = false
	}
	clear(p.waiting)
	p.waiting = p.waiting[:0]
	if pause >= shortestPause {
		p.next = now.Add(min(pause, longestPause))
	}
	return time.Time{}
}

// isPaced reports whether a frame has a broadcast, or the new messages of a stream or a state queue.
func isPaced(f wire.Frame) bool {
	switch f := f.(type) {
	case *wire.Deliver:
		return f.Index == 0
	case *wire.Span:
		return f.Kind == wire.SpanHead
	}
	return false
}
