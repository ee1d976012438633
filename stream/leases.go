package stream

import (
	"time"

	"github.com/ramify-mq/ramify/internal/heap"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A coherent reader counts itself live only while it has a lease, and a writer waits only for readers that may have one.
//
// Each lease is granted at a confirmation that began after the reader asked for it, and that went all the way to the primary.
// The reader counts wire.LeaseLength from its request. Every hop on the way counts the longer wire.LeaseHold from its later answer.
// So no lease outlasts the wait of any hop above it, however long a process between them is frozen.

// coherence is what a hop knows of how far one reader has applied its messages. To its parent, a relay is one coherent reader.
type coherence struct {
	// lease is nil unless the reader has asked for one lately.
	lease *lease
	// renewing says that it has asked for one, and waits for the confirmation.
	renewing bool
	// sentEnd is one past the last message that it was sent, and applied is what it has reported.
	sentEnd, applied uint64
	// wholeAt is what sentEnd was when it last reached the head. A reader of state that is behind skips replaced messages,
	// and so may keep a value from before them until it has applied that far.
	wholeAt uint64
}

// lease is a reader's right to count itself live.
type lease struct {
	until time.Time
	// bound is the offset below which the reader has applied everything. It matters only while the lease is in leases.owing.
	bound uint64
	// place is its index there, or -1.
	place int
	// lost says that the reader has gone without giving the lease up.
	lost bool
	debt
}

func (l *lease) Before(other *lease) bool { return l.bound < other.bound }
func (l *lease) SetPlace(index int)       { l.place = index }

// leases has the leases that a hop has granted.
type leases struct {
	// owing has those whose readers have something to apply, or are lost. Any other reader has applied all that is below the head.
	owing heap.Heap[*lease]
	// heldUntil is when the last of them all ends.
	heldUntil time.Time
	// lapsed has the latest that ran out while their readers had something to apply, oldest first.
	lapsed []lapse
}

// grantLease gives a following reader a lease, or makes its lease longer. A new one counts only once the reader has applied
// all that is below the head, so no writer of those messages need wait for it.
func (h *Hop) grantLease(r *reader) {
	if r.lease == nil || !h.now.Before(r.lease.until) {
		h.leases.end(r)
		r.lease = &lease{place: -1, debt: debt{holder: r.channel.child.Name, ofClient: r.channel.child.Client}}
	}
	r.lease.until = h.now.Add(wire.LeaseHold)
	h.leases.heldUntil = r.lease.until
	h.trackLease(r)
}

// trackLease follows a change in what a reader has been sent or has applied. It must come before the head moves past those messages.
func (h *Hop) trackLease(r *reader) {
	l := r.lease
	if l == nil {
		return
	}
	switch owes := r.stage != following || r.applied < r.sentEnd; {
	case !owes:
		h.leases.settle(l)
	case l.place < 0 && !h.now.Before(l.until):
		r.lease = nil
	case l.place < 0:
		l.bound = h.cache.head
		l.since, l.through = h.now, r.sentEnd
		h.leases.owing.Push(l)
	case r.stage == following && r.applied >= r.wholeAt && r.applied > l.bound:
		l.bound = r.applied
		h.leases.owing.Fix(l.place)
		if l.bound >= l.through {
			l.since, l.through = h.now, r.sentEnd
		}
	}
}

// abandonLease parts a reader from its lease, which then holds writers back until it runs out.
func (h *Hop) abandonLease(r *reader) {
	l := r.lease
	if l == nil {
		return
	}
	r.lease = nil
	l.lost = true
	if l.place < 0 {
		l.bound = h.cache.head
		l.since = h.now
		h.leases.owing.Push(l)
	}
}

func (ls *leases) settle(l *lease) {
	if l.place >= 0 {
		ls.owing.Remove(l.place)
	}
}

// end takes a reader's lease back at once.
func (ls *leases) end(r *reader) {
	if r.lease != nil {
		ls.settle(r.lease)
		r.lease = nil
	}
}

// Applied returns the offset below which every reader at or below the hop has applied everything, or has no lease.
// It never falls. The time is when it may rise although no reader reports, or the zero time.
func (h *Hop) Applied() (through uint64, due time.Time) {
	owing := &h.leases.owing
	for len(*owing) > 0 {
		lowest := (*owing)[0]
		if h.now.Before(lowest.until) {
			return lowest.bound, lowest.until
		}
		owing.Remove(0)
		h.noteLapse(lowest)
	}
	return h.cache.head, time.Time{}
}

// HeldUntil is when the last lease that the hop has granted ends. Whatever takes the hop's place must complete no wait before then.
func (h *Hop) HeldUntil() time.Time { return h.leases.heldUntil }
