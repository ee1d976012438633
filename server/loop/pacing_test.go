package loop

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const pauseOfALink = 100 * time.Microsecond

type countingLink struct {
	Link
	held, written int
}

func (l *countingLink) Send(wire.Frame) { l.written++ }
func (l *countingLink) Hold(wire.Frame) { l.held++ }

func (l *countingLink) Release() time.Duration {
	l.held, l.written = 0, l.written+l.held
	return pauseOfALink
}

func TestBroadcastsToManyLinksArePaced(t *testing.T) {
	for links, pause := range map[int]time.Duration{1: 0, 9: 0, 30: 30 * pauseOfALink, 1000: longestPause} {
		var r pacer
		branches := make([]*branch, links)
		for i := range branches {
			branches[i] = &branch{Link: &countingLink{}, pacer: &r}
		}
		start := time.Unix(1, 0)
		turn := func(at time.Duration, f wire.Frame, wantWritten int) time.Time {
			t.Helper()
			for _, b := range branches {
				b.Send(f)
			}
			due := r.flush(start.Add(at))
			for _, b := range branches {
				if written := b.Link.(*countingLink).written; written != wantWritten {
					t.Fatalf("%d links, at %v: one has written %d frames, not %d", links, at, written, wantWritten)
				}
			}
			return due
		}
		broadcast, stored := &wire.Deliver{}, &wire.Deliver{Index: 1}
		turn(0, broadcast, 1)
		if pause == 0 {
			turn(0, broadcast, 2)
			continue
		}
		turn(1, stored, 2)
		if due := turn(pause-1, broadcast, 2); !due.Equal(start.Add(pause)) {
			t.Fatalf("%d links: the next write is due after %v, not %v", links, due.Sub(start), pause)
		}
		turn(pause, broadcast, 4)
	}
}
