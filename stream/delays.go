package stream

import (
	"slices"
	"time"
)

const (
	// A coherent reader is said to delay writers once it has left a message unapplied for slowApply.
	slowApply = 250 * time.Millisecond
	// A stalled reader delays them only until its lease runs out, which is too soon for an operator to look.
	// So a hop remembers that for lapseMemory.
	lapseMemory = time.Minute
	// maxDelays bounds the delays that a hop remembers, and the present ones that it lists.
	maxDelays = 8
)

// debt is the part of a lease that only views need.
type debt struct {
	holder   string
	ofClient bool
	// since is when the reader was last level with what it had been sent, which went up to through.
	since   time.Time
	through uint64
}

// Delay is a coherent reader that any writer must wait for, or lately had to.
type Delay struct {
	// Holder names the child that has the lease, or had it.
	Holder   string
	IsClient bool
	// Unapplied counts the offsets from the first that it has not applied up to the head.
	Unapplied uint64
	// Lost says that it went without giving its lease up.
	Lost bool
	// Ago is the time since its lease ran out, or 0 while writers still wait for it.
	Ago time.Duration
}

// lapse is a delay that has ended with its lease.
type lapse struct {
	Delay
	at time.Time
}

func (h *Hop) delayOf(l *lease) Delay {
	return Delay{Holder: l.holder, IsClient: l.ofClient, Unapplied: h.cache.head - l.bound, Lost: l.lost}
}

// delays reports whether a lease that is owing has held writers back for long enough to notice.
func (h *Hop) delays(now time.Time, l *lease) bool {
	return l.bound < h.cache.head && now.Sub(l.since) >= slowApply
}

// noteLapse takes a lease that has run out while it was owing.
func (h *Hop) noteLapse(l *lease) {
	if !h.delays(h.now, l) {
		return
	}
	h.traffic.Lapses++
	latest := h.leases.lapsed[max(len(h.leases.lapsed)+1-maxDelays, 0):]
	h.leases.lapsed = append(latest, lapse{h.delayOf(l), h.now})
}

// Delays lists some of the readers that delay writers now, and then those that lately did, the latest first.
func (h *Hop) Delays(now time.Time) (delays []Delay) {
	for _, l := range h.leases.owing {
		if len(delays) < maxDelays && h.delays(now, l) {
			delays = append(delays, h.delayOf(l))
		}
	}
	for _, l := range slices.Backward(h.leases.lapsed) {
		l.Ago = max(now.Sub(l.at), time.Millisecond)
		if l.Ago < lapseMemory {
			delays = append(delays, l.Delay)
		}
	}
	return delays
}
