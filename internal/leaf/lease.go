package leaf

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// renewEvery leaves a lease time for a slow answer.
	renewEvery = 400 * time.Millisecond
	// maxLag is how long an application may take to apply what it has been given, and still ask for a lease.
	// A slower one would make writers wait, again and again, for leases that end before they count.
	maxLag = time.Second
)

// lease is a coherent reader's right to count itself live. It runs for wire.LeaseLength from the request, and counts only
// once the application has applied all that came before the answer.
//
// A reader asks only when its application has shown that it keeps up. So one that stalls delays writers once, until its lease ends.
type lease struct {
	// While marked, the reader asks as soon as it has applied so many items, which is what it had been given at markedAt.
	marked   bool
	mark     int64
	markedAt time.Duration
	// asked is the lease that is on its way, and pending has those that do not count yet.
	asked   grant
	pending []grant
	// endsAt is when the lease that counts ends, or 0.
	endsAt time.Duration
	// burst is the one in which the reader has something to apply, or 0.
	burst uint64
}

// grant is one lease. Its end is given by the host's clock, and by the handler's.
type grant struct {
	endsAt time.Duration
	until  time.Time
	// items must be applied before it counts.
	items int64
}

// coherence is what an attachment's coherent readers share.
type coherence struct {
	readers []*Reader
	renewAt time.Duration
	// One message often wakes many readers, and one frame should say that they have all applied it. unapplied counts those
	// that have been given something in the present burst. A burst also ends after gatherFor, so a stalled reader holds up no other.
	bursts    uint64
	unapplied int
}

func (c *coherence) endBurst() {
	c.bursts++
	c.unapplied = 0
}

func (rs *readers) addCoherent(r *Reader) {
	c, a := &rs.coherence, rs.attachment
	c.readers = append(c.readers, r)
	if c.renewAt == 0 {
		c.renewAt = a.alarm.set(a.host.Now() + renewEvery)
	}
}

// tickLeases ends the leases that have run out, and renews all the others together.
func (rs *readers) tickLeases(now time.Duration) {
	c, alarm := &rs.coherence, &rs.attachment.alarm
	renew := alarm.due(&c.renewAt, now)
	c.readers = slices.DeleteFunc(c.readers, func(r *Reader) bool { return r.err != nil })
	for _, r := range c.readers {
		if r.lease.endsAt != 0 && now >= r.lease.endsAt {
			r.lease.endsAt = 0
			r.handler.Leased(time.Time{})
		} else if r.lease.endsAt != 0 {
			alarm.set(r.lease.endsAt)
		}
		if renew && !r.lease.marked {
			r.renewWhenApplied()
		}
	}
	if renew && len(c.readers) > 0 {
		c.renewAt = alarm.set(now + renewEvery)
		rs.send()
	}
}

// renewWhenApplied has a coherent reader ask for a lease once its application has caught up with the present.
func (r *Reader) renewWhenApplied() {
	l := &r.lease
	l.marked = r.options.Coherent && r.stage == following
	l.mark, l.markedAt = r.given.Items, r.all.attachment.host.Now()
	if l.marked && r.applied.Items >= l.mark {
		l.marked = false
		r.all.ask(r)
	}
}

// askForLease reports whether the reader's next question is to ask for a lease, which then counts from now.
func (r *Reader) askForLease() bool {
	// A stalled application must not get a new lease with each new channel.
	if !r.options.Coherent || r.stage != following && r.applied.Items < r.given.Items {
		return false
	}
	r.lease.asked = grant{endsAt: r.all.attachment.host.Now() + wire.LeaseLength, until: r.handler.Instant().Add(wire.LeaseLength)}
	return true
}

func (r *Reader) granted() {
	l := &r.lease
	l.asked.items = r.given.Items
	l.pending = append(l.pending, l.asked)
	r.countLeases()
}

// countLeases lets the pending leases count, as far as the application has got.
func (r *Reader) countLeases() {
	a, l := r.all.attachment, &r.lease
	for len(l.pending) > 0 && l.pending[0].items <= r.applied.Items {
		if g := l.pending[0]; g.endsAt > a.host.Now() {
			l.endsAt = a.alarm.set(g.endsAt)
			r.handler.Leased(g.until)
		}
		l.pending = slices.Delete(l.pending, 0, 1)
	}
}

// endLease gives up the lease, and those that are pending. The request that is on its way stays good.
func (r *Reader) endLease() {
	l := &r.lease
	if l.endsAt != 0 {
		r.handler.Leased(time.Time{})
	}
	l.endsAt, l.pending, l.marked = 0, nil, false
	r.leaveBurst()
}

// expectApplied comes before a coherent reader is given messages.
func (r *Reader) expectApplied() {
	if c := &r.all.coherence; r.options.Coherent && r.applied.Items == r.given.Items {
		r.lease.burst = c.bursts + 1
		c.unapplied++
	}
}

func (r *Reader) leaveBurst() {
	if c := &r.all.coherence; r.lease.burst == c.bursts+1 {
		c.unapplied--
	}
	r.lease.burst = 0
}

// appliedCoherently follows the application's progress, and reports it.
func (r *Reader) appliedCoherently() {
	rs, l := r.all, &r.lease
	r.countLeases()
	switch {
	case !l.marked || r.applied.Items < l.mark:
	case rs.attachment.host.Now()-l.markedAt > maxLag:
		r.renewWhenApplied()
	default:
		l.marked = false
		rs.ask(r)
	}
	if r.applied.Items == r.given.Items {
		r.leaveBurst()
	}
	if rs.coherence.unapplied == 0 {
		rs.send()
	} else {
		rs.sendSoon()
	}
}
