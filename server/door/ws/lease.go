package ws

import (
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

// leaseEvery is how often a client may ask for one listener's lease without that counting against its rate of frames.
const leaseEvery = 200 * time.Millisecond

// lease passes the subscriber's lease on to a coherent client. The client counts from when it sent its request, and the door
// from when it got that, so the client's lease never outlasts the subscriber's. The listener's mutex guards it.
type lease struct {
	// until is when the subscriber's lease ends, and promised when the last one that the client was given does.
	until, promised time.Time
	// asked is the client's number for its latest request, which came at askedAt. waiting says that it has no answer.
	asked   int64
	askedAt time.Time
	waiting bool
}

// end gives no more leases of the present subscriber. It returns for how long writers must still wait for the client. The receiver may be nil.
func (l *lease) end() (hold time.Duration) {
	if l == nil {
		return 0
	}
	l.until = time.Time{}
	if l.promised.IsZero() {
		return 0
	}
	return time.Until(l.promised) + wire.LeaseHold - wire.LeaseLength
}

func (c *conn) lease(r *request) error {
	r.need("id", "asked")
	asked := r.integer("asked", math.MinInt64, math.MaxInt64)
	if err := r.check(); err != nil {
		return err
	}
	l, ok := c.subscription(r.id).(*listener)
	if !ok {
		return nil
	}
	if !l.coherent {
		return door.Refuse(door.CodeInvalid, `only a subscriber that listens with "coherent" has a lease`)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if now.Sub(l.lease.askedAt) >= leaseEvery {
		c.refund()
	}
	l.lease.asked, l.lease.askedAt, l.lease.waiting = asked, now, true
	l.answerLease()
	return nil
}

// Leased is part of driver.Sink.
func (l *listener) Leased(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.subscriber != nil {
		l.lease.until = until
		l.answerLease()
	}
}

// answerLease answers the client's request if the subscriber has a lease. The mutex is held.
func (l *listener) answerLease() {
	lease := l.lease
	if lease == nil || !lease.waiting || !time.Now().Before(lease.until) || l.pacing.owesEarlier() {
		return
	}
	// The wall clock goes on while this host is suspended, and the other cannot be set back.
	length := min(lease.until.Sub(lease.askedAt), lease.until.Round(0).Sub(lease.askedAt.Round(0)), wire.LeaseLength)
	if length > 0 {
		lease.waiting, lease.promised = false, lease.until
		l.conn.send(&leaseFrame{Op: "lease", ID: l.id, Asked: lease.asked, Milliseconds: length.Milliseconds()})
	}
}

// giveUpLease follows the client's word that it counts on none any more.
func (l *listener) giveUpLease() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lease != nil {
		*l.lease = lease{}
	}
}
