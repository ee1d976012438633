package link

import "sync/atomic"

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
