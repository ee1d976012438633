package stream

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// pace keeps a crowd that reads old messages from taking all of a machine. Each page that is not in the cache costs a read of
// the disk and the crossing of every link, and new messages would wait behind that work, on this host and on those above.
//
// So a hop is crowded while many of its readers wait for loads, and then it pauses between them. The crowded hops of a loop share
// one rate equally. A few readers are not held back, since their own credit bounds them.
type pace struct {
	// counted says that the hop is among its loop's crowded ones.
	counted bool
	// pause is that after the last load, and next is when it ends.
	pause time.Duration
	next  time.Time
}

// stored shortens the pause by twice what so many new bytes would take, so that readers gain on the head however fast it moves.
func (p *pace) stored(bytes int) {
	p.next = p.next.Add(-2 * p.pause * time.Duration(min(bytes, pageBytes)) / pageBytes)
}

func (h *Hop) crowded() bool { return !h.closed && h.behind.missing.Len() > wire.MaxPulls }

// countCrowd brings the loop's count of crowded hops up to date for this one.
func (h *Hop) countCrowd() {
	if h.pace.counted {
		h.cache.all.crowdedHops--
	}
	h.pace.counted = h.crowded()
	if h.pace.counted {
		h.cache.all.crowdedHops++
	}
}

// startPause follows each load.
func (h *Hop) startPause() {
	h.countCrowd()
	h.pace.pause = h.cache.all.loadPause * time.Duration(max(h.cache.all.crowdedHops, 1))
	h.pace.next = h.now.Add(h.pace.pause)
}

// loadsDue is when the hop may begin its next load, or the zero time if it may now.
func (h *Hop) loadsDue() time.Time {
	if h.crowded() && h.now.Before(h.pace.next) {
		return h.pace.next
	}
	return time.Time{}
}
