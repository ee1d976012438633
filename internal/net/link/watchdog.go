package link

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	ticksInTimeout = 10
	// An idle link sends a heartbeat every second tick, so a third silent tick is suspect. rest.go has the exception.
	heartbeatTicks = 2
	suspectTicks   = 3
)

// ErrGone is the end of a link whose far end is certainly no longer running.
var ErrGone = errors.New("the process at the far end is gone")

// watchdog sends heartbeats and ends a link that has fallen silent, or one of whose lanes has stalled. It counts its own
// ticks and not the clock, so that a short stall of this process is not blamed on the far end.
type watchdog struct {
	link *Link
	// Readers and writers raise these flags, and each tick lowers them.
	read, wrote atomic.Bool
	// expecting is set from a frame sent until anything is heard.
	expecting atomic.Bool
	lanes     [2]inflow

	rest
	// position is its place among the pool's tickers, whose mutex guards it.
	position int

	mu sync.Mutex
	// timeout is 0 until the ticks begin.
	timeout                 time.Duration
	lastTick                time.Time
	silentTicks, quietTicks int
	stopped                 bool
}

// begin starts the ticks, once the greeting has set the link's timeout.
func (w *watchdog) begin(timeout time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.timeout = min(max(timeout, MinTimeout), MaxTimeout)
		w.lastTick = time.Now()
		w.link.pool.tickers.add(w, w.timeout/ticksInTimeout)
	}
}

// stop ends the ticks. It returns for how long the far end has not been heard, or has not heard from this stalled process.
func (w *watchdog) stop() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	if w.timeout != 0 {
		w.link.pool.tickers.remove(w, w.timeout/ticksInTimeout)
	}
	return time.Since(w.lastTick) + time.Duration(w.silentTicks)*w.timeout/ticksInTimeout
}

// heard counts bytes that are about to be handled.
func (w *watchdog) heard(lane transport.Lane, bytes int) {
	w.read.Store(true)
	w.expecting.Store(false)
	w.lanes[lane].received.Add(uint64(bytes))
	w.lanes[lane].handling.Store(true)
}

func (w *watchdog) handled(lane transport.Lane) { w.lanes[lane].handling.Store(false) }

func (w *watchdog) sent() {
	if !w.expecting.Load() {
		w.expecting.Store(true)
	}
}

// tick does not block, since other links' ticks come after it.
func (w *watchdog) tick(now time.Time) {
	l := w.link
	heartbeat, suspect, err := w.count(now)
	if err != nil {
		go l.Fail(err)
		return
	}
	if suspect {
		go func() {
			if l.conn.Gone() {
				l.Fail(ErrGone)
			}
		}()
	}
	for lane := range l.writers {
		l.writers[lane].tick()
	}
	w.beat(heartbeat)
}

// beat sends a heartbeat, unless that is nil.
func (w *watchdog) beat(heartbeat wire.Frame) {
	if control := &w.link.writers[transport.Control]; heartbeat != nil {
		control.queue(heartbeat, worthAWriteBytes)
		control.flush()
	}
}

// count advances the watchdog by one tick. It returns the heartbeat that is due, if any, whether the far end has been silent
// long enough to ask its host if it is gone, and why the link must end, if it must.
func (w *watchdog) count(now time.Time) (heartbeat wire.Frame, suspect bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return nil, false, nil
	}
	if stall := now.Sub(w.lastTick); stall > w.timeout {
		return nil, false, fmt.Errorf("this process stood still for %v", stall.Round(time.Millisecond))
	}
	w.lastTick = now
	w.silentTicks++
	if acknowledged := w.acknowledged(); w.read.Swap(false) || acknowledged {
		w.silentTicks = 0
	}
	if w.silentTicks >= ticksInTimeout {
		return nil, false, fmt.Errorf("nothing was heard for %v", w.timeout)
	}
	if w.stalled() || w.failsToWake() {
		return nil, false, fmt.Errorf("data that was sent has not arrived for %v, though small packets do: the path's MTU may have fallen", w.timeout)
	}
	// A write during the tick counts as one at its start, which a heartbeat is.
	w.quietTicks++
	if w.wrote.Swap(false) {
		w.quietTicks = 1
	}
	if w.hasAcknowledged() {
		w.quietTicks = 0
	}
	// A parent that rests is asked less often, but a kill is noticed as soon.
	suspect = w.silentTicks >= suspectTicks && (!w.resting() || w.silentTicks == suspectTicks || w.silentTicks >= 2*suspectTicks)
	suspect = w.isChild && (suspect || w.silentTicks > 0 && w.expecting.Load())
	return w.dueHeartbeat(), suspect, nil
}

// stalled counts a tick for each lane, unless this side is pushing back: a handler that blocks may hold up both lanes.
func (w *watchdog) stalled() bool {
	control, data := &w.lanes[transport.Control], &w.lanes[transport.Data]
	if control.handling.Load() || data.handling.Load() {
		return false
	}
	// The Progress that reveals missing bytes may come only with a heartbeat, and the link must still end within its timeout.
	missingLimit := ticksInTimeout - heartbeatTicks - 1
	if w.resting() {
		missingLimit = ticksInTimeout - parentRestTicks - 1
	}
	return control.tick(missingLimit) || data.tick(missingLimit)
}

// inflow finds out that one incoming lane has stalled while the other is still heard. That happens when a path starts to
// lose large packets and passes small ones, as after its MTU was lowered: QUIC then resends the large ones for ever.
//
// The far end says, in Progress frames on the other lane, how many bytes it has sent on this one.
type inflow struct {
	// sent is the far end's count, and received is ours.
	sent, received atomic.Uint64
	// handling is set while the link's handler has this lane's bytes. It may block, to push back.
	handling atomic.Bool

	// The rest belongs to the watchdog's tick.
	lastReceived             uint64
	stillTicks, missingTicks int
}

// tick reports whether nothing has come for a whole timeout, although more has been known to be on its way for missingLimit ticks.
func (in *inflow) tick(missingLimit int) (stalled bool) {
	received := in.received.Load()
	if received != in.lastReceived {
		in.lastReceived, in.stillTicks, in.missingTicks = received, 0, 0
		return false
	}
	in.stillTicks++
	if in.sent.Load() > received {
		in.missingTicks++
	}
	return in.stillTicks >= ticksInTimeout && in.missingTicks >= missingLimit
}
