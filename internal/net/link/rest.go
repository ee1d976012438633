package link

import (
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// The intervals between the heartbeats of a link that rests. The child's is longer, so that it can answer the parent's:
// a server then hears its whole crowd at once, and is not woken for each.
const (
	parentRestTicks = 5
	childRestTicks  = 6
)

// The states of a link's end. Only a child is ever waking.
const (
	awake = iota
	resting
	waking
)

// rest is the part of a watchdog that lets a link with no consumer do with fewer heartbeats. Its timeout stays the same.
//
// The child's Rest frame begins that, and any other on its control lane ends it. Meanwhile both ends' heartbeats are Rest frames.
// Over QUIC the child sends none at all, because its process acknowledges the parent's packets, which is as good.
// Acknowledgements would hide that the child's frames no longer arrive, so a child is waking until the parent has confirmed with an Awake frame.
type rest struct {
	// isChild and mayRest are set before the link starts.
	isChild bool
	mayRest func() bool
	state   atomic.Uint32

	// The watchdog's mutex guards these.
	packetsReceived uint64
	wakingTicks     int
}

func (r *rest) resting() bool { return r.state.Load() != awake }

// noteDeparture is given each frame for the control lane, in their order.
func (w *watchdog) noteDeparture(f wire.Frame) {
	if !w.isChild {
		return
	}
	if _, rests := f.(*wire.Rest); rests {
		w.state.CompareAndSwap(awake, resting)
	} else {
		w.state.CompareAndSwap(resting, waking)
	}
}

// noteArrival is given each frame from the control lane of a link that has wire.FeatureRest.
func (w *watchdog) noteArrival(f wire.Frame) {
	_, rests := f.(*wire.Rest)
	_, confirms := f.(*wire.Awake)
	_, isProgress := f.(*wire.Progress)
	switch {
	case w.isChild && rests:
		w.beat(w.answerToRest())
	case w.isChild && confirms:
		w.state.CompareAndSwap(waking, awake)
	case w.isChild || isProgress:
	case rests:
		w.state.Store(resting)
	case w.state.CompareAndSwap(resting, awake):
		w.link.writers[transport.Control].queue(&wire.Awake{}, 0)
	}
}

// answerToRest is the child's heartbeat, if that is needed and is more than half due.
func (w *watchdog) answerToRest() wire.Frame {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, acknowledges := w.link.conn.(transport.Measurer)
	if acknowledges || w.state.Load() != resting || w.wrote.Load() || w.quietTicks < childRestTicks/2 {
		return nil
	}
	return &wire.Rest{}
}

// The watchdog's mutex is held for the methods below, which are each called once in a tick.

// acknowledged reports whether this is a parent that rests, and any packet has come from the child's process.
func (w *watchdog) acknowledged() bool {
	conn, ok := w.link.conn.(transport.Measurer)
	if !ok || w.isChild || !w.link.features.rest {
		return false
	}
	before := w.packetsReceived
	w.packetsReceived = conn.Path().PacketsReceived
	return w.resting() && w.packetsReceived != before
}

// hasAcknowledged reports whether this is a child that rests, and its parent has just had such a packet.
func (w *watchdog) hasAcknowledged() bool {
	_, ok := w.link.conn.(transport.Measurer)
	return ok && w.isChild && w.state.Load() == resting && w.silentTicks == 0 && !w.link.writers[transport.Data].unreported()
}

// failsToWake reports whether a child has been waking for a whole timeout.
func (w *watchdog) failsToWake() bool {
	w.wakingTicks++
	if w.state.Load() != waking || w.lanes[transport.Control].handling.Load() || w.lanes[transport.Data].handling.Load() {
		w.wakingTicks = 0
	}
	return w.wakingTicks > ticksInTimeout
}

// dueHeartbeat returns nil if none is due.
func (w *watchdog) dueHeartbeat() wire.Frame {
	state, interval := w.state.Load(), heartbeatTicks
	rests := state == resting
	switch {
	case w.isChild:
		rests = state != waking && w.link.features.rest && w.mayRest != nil && w.mayRest()
		if rests && state == resting && !w.link.writers[transport.Data].unreported() {
			interval = childRestTicks
		}
	case rests:
		interval = parentRestTicks
	}
	switch {
	case w.isChild && state == resting && !rests:
		return &wire.Heartbeat{}
	case w.quietTicks < interval:
		return nil
	case rests:
		return &wire.Rest{}
	}
	return &wire.Heartbeat{}
}
