package stream

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// pace keeps a crowd that reads old messages from taking all of a machine. Each page that is not in the cache costs a read of
// the disk and the crossing of every link, and new messages would wait behind that work, on this host and on those above.
//
// So while many readers wait for loads, a loop pauses between them. A few readers are not held back, since their own credit bounds them.
type pace struct {
	pause time.Duration
	// next is when the next load may begin.
	next time.Time
}

func (p *pace) loaded(now time.Time) { p.next = now.Add(p.pause) }

// stored shortens the pause by twice what so many new bytes would take, so that readers gain on the head however fast it moves.
func (p *pace) stored(bytes int) {
	p.next = p.next.Add(-2 * p.pause * time.Duration(bytes) / pageBytes)
}

// loadsDue is when the hop may begin its next load, or the zero time if it may now.
func (h *Hop) loadsDue() time.Time {
	if next := h.cache.all.pace.next; h.behind.missing.Len() > wire.MaxPulls && h.now.Before(next) {
		return next
	}
	return time.Time{}
}
