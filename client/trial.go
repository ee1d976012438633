package client

import "github.com/ramify-mq/ramify/internal/wire"

// trial gives the application a message that may be poison, alone. The primary is told first, so that
// if the process dies it blames this message, and none of the others that were prefetched.
type trial struct {
	suspect *Delivery
	// seq is the report that tells the primary, and then the one with the verdict: until the primary has that,
	// it would blame this message for a crash on the next.
	seq uint64
	// blocking is set while a taker may wait for the trial, and not for a delivery.
	blocking bool
}

// next is the delivery that the application may take now, or nil.
func (s *Consumer) next() *Delivery {
	t, h := &s.trial, &s.holdings
	if t.suspect != nil && !t.suspect.held() && s.attachment.reporter.confirmedSeq >= t.seq {
		t.suspect = nil
	}
	if t.suspect == nil {
		d := h.first()
		if d == nil || !d.slab.suspect {
			return d
		}
		if h.messages == h.prefetched {
			d.slab.group.verdicts.add(d, verdict{kind: wire.Try})
			t.suspect, t.seq = d, d.slab.group.touch()
			s.attachment.reportNow()
		}
	}
	if d := t.suspect; d != nil && d.state == prefetched && d.slab.group.verdicts.confirmedSeq >= t.seq {
		return d
	}
	t.blocking = true
	return nil
}

func (t *trial) wake(s *Consumer) {
	if t.blocking {
		t.blocking = false
		s.arrived.Broadcast()
	}
}

// beforeTrial counts the deliveries that can be taken in a row, when some are suspects.
func (s *Consumer) beforeTrial() (count int) {
	h := &s.holdings
	for _, batch := range h.unread {
		if batch.suspect && len(batch.deliveries) > batch.passed || s.trial.suspect != nil && s.trial.suspect.held() {
			break
		}
		for i := batch.passed; i < len(batch.deliveries); i++ {
			if batch.deliveries[i].state == prefetched {
				count++
			}
		}
	}
	if h.messages == h.prefetched {
		return max(count, 1)
	}
	return count
}
