package stream

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// renewalPause is the least time between two confirmations that only renew leases. It bounds what any number of
// coherent readers cost the hops above.
const renewalPause = 20 * time.Millisecond

// ask is a channel's request for a confirmation, with the readers that wait for it.
type ask struct {
	// seq is 0 while the channel has no request.
	seq                uint64
	starting, renewing []*reader
}

// confirmations takes the children's requests to the source. All that come while one confirmation is on its way share the next.
//
// A confirmation shows that the hop's head was the queue's at some moment after the request. So a reader that starts now
// gets exactly what is stored after it asked, and a lease comes from a primary that a majority has just answered.
type confirmations struct {
	// next has the channels that wait for the next confirmation, and asked those that wait for the one on its way.
	next, asked []*channel
	// urgent says that a reader is starting, here or further down, and lease that one wants a lease.
	urgent, lease bool
	askedAt       time.Time
}

func (cs *confirmations) add(c *channel, seq uint64) {
	c.ask.seq = seq
	cs.next = append(cs.next, c)
	// A relay that asks for no lease has a reader starting below it.
	cs.urgent = cs.urgent || len(c.ask.starting) > 0 || len(c.ask.renewing) == 0
	cs.lease = cs.lease || len(c.ask.renewing) > 0
}

// askSource begins the next confirmation if it may. It returns when to call it again, or the zero time.
func (h *Hop) askSource() time.Time {
	cs := &h.confirms
	if len(cs.next) == 0 || len(cs.asked) > 0 {
		return time.Time{}
	}
	if due := cs.askedAt.Add(renewalPause); !cs.urgent && h.now.Before(due) {
		return due
	}
	lease := cs.lease
	*cs = confirmations{asked: cs.next, askedAt: h.now}
	h.source.Confirm(lease)
	return time.Time{}
}

// answerAsks starts the readers that have waited for a confirmation, and grants the leases. A reader that is behind gets none,
// so a lease always comes after all that the hop has reported as applied. It reports false if it must be called again.
func (h *Hop) answerAsks(leased bool) (done bool) {
	begin := func(r *reader) {
		if r.stage == starting {
			h.begin(r)
		}
	}
	renew := func(r *reader) {
		r.renewing = false
		if leased && r.stage == following {
			h.grantLease(r)
			h.tell(r, wire.ReaderLeased)
		}
	}
	cs, budget := &h.confirms, h.slot.Budget()
	for first := true; len(cs.asked) > 0; first = false {
		c := cs.asked[0]
		if !first && budget.Spent() || !takeSome(budget, &c.ask.starting, begin) || !takeSome(budget, &c.ask.renewing, renew) {
			return false
		}
		budget.Spend(work.Microsecond)
		h.expectNotice(c)
		c.notice.Seq = c.ask.seq
		c.ask = ask{}
		cs.asked = cs.asked[1:]
	}
	cs.asked = nil
	return true
}
