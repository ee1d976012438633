package leaf

import "github.com/ramify-mq/ramify/internal/wire"

// trial finds out whether a message is poison. The primary marks as suspects the messages of a consumer that has crashed.
// The application gets a suspect only while it has no other message, and only once the primary knows which one it is.
// If the process dies again, the primary blames that message, and none of the others that were prefetched.
type trial struct {
	suspect *Holding
	// seq is the report that names the suspect, and later the one that has its verdict. Until the primary has the verdict
	// it would blame the suspect for a crash, so the application gets no other message.
	seq uint64
	// blocking is set while the application may be waiting for the trial, and not for a delivery.
	blocking bool
}

// next is the message that the application may take now, or nil. It begins and ends trials.
func (s *Consumer) next() *Holding {
	t := &s.trial
	if t.suspect != nil && !t.suspect.Held() && s.reporter.confirmedSeq >= t.seq {
		t.suspect = nil
	}
	if t.suspect == nil {
		h := s.holdings.first()
		if h == nil || !h.Slab.Suspect {
			return h
		}
		if s.holdings.noneTaken() {
			h.say(Verdict{Kind: wire.Try})
			t.suspect = h
			t.seq = h.Slab.group.touch()
			s.reporter.sendNow()
		}
	}
	if h := t.suspect; h != nil && h.state == prefetched && h.Committed(t.seq) {
		return h
	}
	t.blocking = true
	return nil
}

// wakeTrial is called when something has happened that a trial may be waiting for.
func (s *Consumer) wakeTrial() {
	if s.trial.blocking {
		s.trial.blocking = false
		s.handler.Wake()
	}
}

// beforeTrial counts the messages that can be taken in a row, when some are suspects.
func (s *Consumer) beforeTrial() (count int) {
	onTrial := s.trial.suspect != nil && s.trial.suspect.Held()
	for _, slab := range s.holdings.unread {
		if onTrial || slab.Suspect && slab.passed < len(slab.Holdings) {
			break
		}
		count += slab.prefetched
	}
	if s.holdings.noneTaken() {
		return max(count, 1)
	}
	return count
}
