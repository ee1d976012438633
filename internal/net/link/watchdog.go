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
	// An idle link sends a heartbeat every second tick, so a third silent tick is suspect.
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

	mu                      sync.Mutex
	timer                   *time.Timer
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
		w.timer = time.AfterFunc(w.timeout/ticksInTimeout, w.tick)
	}
}

// stop ends the ticks. It returns for how long the far end has not been heard, or has not heard from this stalled process.
func (w *watchdog) stop() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	if w.timer != nil {
		w.timer.Stop()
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

func (w *watchdog) tick() {
	heartbeat, suspect, err := w.count()
	if err == nil && suspect && w.link.conn.Gone() {
		err = ErrGone
	}
	if err != nil {
		w.link.Fail(err)
		return
	}
	for lane := range w.link.writers {
		w.link.writers[lane].progressDue.Store(true)
	}
	if heartbeat {
		w.link.writers[transport.Control].queue(&wire.Heartbeat{}, 0)
	}
}

// count advances the watchdog by one tick. It says whether a heartbeat is due,
// whether the far end has been silent long enough to ask its host if it is gone, and why the link must end, if it must.
func (w *watchdog) count() (heartbeat, suspect bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return false, false, nil
	}
	if stall := time.Since(w.lastTick); stall > w.timeout {
		return false, false, fmt.Errorf("this process stood still for %v", stall.Round(time.Millisecond))
	}
	w.lastTick = time.Now()
	w.silentTicks++
	if w.read.Swap(false) {
		w.silentTicks = 0
	}
	if w.silentTicks >= ticksInTimeout {
		return false, false, fmt.Errorf("nothing was heard for %v", w.timeout)
	}
	if w.stalled() {
		return false, false, fmt.Errorf("data that was sent has not arrived for %v, though small packets do: the path's MTU may have fallen", w.timeout)
	}
	// A write during the tick counts as one at its start, which a heartbeat is.
	w.quietTicks++
	if w.wrote.Swap(false) {
		w.quietTicks = 1
	}
	w.timer.Reset(w.timeout / ticksInTimeout)
	suspect = w.silentTicks >= suspectTicks || w.silentTicks > 0 && w.expecting.Load()
	return w.quietTicks >= heartbeatTicks, suspect, nil
}

// stalled counts a tick for each lane, unless this side is pushing back: a handler that blocks may hold up both lanes.
func (w *watchdog) stalled() bool {
	control, data := &w.lanes[transport.Control], &w.lanes[transport.Data]
	if control.handling.Load() || data.handling.Load() {
		return false
	}
	return control.tick() || data.tick()
}

// missingTicksLimit is for how many ticks bytes must be known to be missing before a lane counts as stalled.
// The Progress that reveals them can take three ticks to come, so the link still ends within its timeout.
const missingTicksLimit = ticksInTimeout - 3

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

// tick reports whether nothing has come for a whole timeout, although more was sent.
func (in *inflow) tick() (stalled bool) {
	received := in.received.Load()
	if received != in.lastReceived {
		in.lastReceived, in.stillTicks, in.missingTicks = received, 0, 0
		return false
	}
	in.stillTicks++
	if in.sent.Load() > received {
		in.missingTicks++
	}
	return in.stillTicks >= ticksInTimeout && in.missingTicks >= missingTicksLimit
}
