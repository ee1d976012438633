package leaf

import (
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// ackWatch applies the domain's ack timeout to a consumer. That is the client's job, because only the client knows when
// the application took a message. A process that is frozen as a whole is found out by its heartbeats.
type ackWatch struct {
	// checkAt is when the oldest message that is taken may time out.
	checkAt time.Duration
	// askedAt is when the application last took a message, and waiting counts those in it who wait for one.
	askedAt time.Duration
	waiting int
	// hung is set when a message times out and the application has asked for none during that whole timeout.
	// The consumer then has no room, until the application asks again.
	hung bool
}

// Waiting is given 1 when somebody begins to wait for a message, and -1 afterwards. An application that waits does not hang.
func (s *Consumer) Waiting(delta int) { s.acks.waiting += delta }

// watchAck makes sure that the consumer is checked when a message times out.
func (s *Consumer) watchAck(h *Holding, now time.Duration) {
	limit := s.attachment.queue.Domain.AckTimeout
	if limit > 0 && (s.acks.checkAt == 0 || h.takenAt+limit < s.acks.checkAt) {
		s.acks.checkAt = s.attachment.alarm.set(max(h.takenAt+limit, now+minTickGap))
	}
}

// timeOutAcks releases the messages that the application has kept for too long, and watches the others.
func (s *Consumer) timeOutAcks(now time.Duration) {
	s.acks.checkAt = 0
	limit := s.attachment.queue.Domain.AckTimeout
	if limit == 0 || s.options.Polled {
		return
	}
	reason := fmt.Sprintf("it was not settled within the ack timeout of %v", limit)
	for _, g := range s.groups {
		for h := range g.held {
			switch {
			case h.state == forwarded:
				s.watchForwarded(h, now)
			case h.state != taken:
			case now-h.takenAt < limit:
				s.watchAck(h, now)
			default:
				if s.options.Keeps == nil || !s.options.Keeps(h.Offset) {
					h.takeAway(NewError("the message was taken back, because "+reason, ErrNotHeld))
					h.say(Verdict{Kind: wire.Release, Reason: reason})
				}
				g.touch()
				s.current().touch()
				s.acks.hung = s.hangs(now)
			}
		}
	}
	// A prefetched message has no timeout, so an application that hangs would keep it for ever.
	if s.acks.hung {
		s.returnPrefetched()
		s.returnForwarded()
	}
	s.reporter.sendNow()
}

func (s *Consumer) hangs(now time.Duration) bool {
	return s.acks.waiting == 0 && now-s.acks.askedAt >= s.attachment.queue.Domain.AckTimeout
}

// watchForwarded finds that the application hangs if it has left a message waiting for a whole timeout, and has done nothing else meanwhile.
func (s *Consumer) watchForwarded(h *Holding, now time.Duration) {
	h.takenAt = max(h.takenAt, s.acks.askedAt)
	if now-h.takenAt < s.attachment.queue.Domain.AckTimeout {
		s.watchAck(h, now)
	} else {
		s.acks.hung = true
	}
}

func (s *Consumer) returnForwarded() {
	for _, g := range s.groups {
		for h := range g.held {
			if h.state == forwarded {
				h.takeAway(ErrNotHeld)
				h.say(Verdict{Kind: wire.Return})
				g.touch()
				s.current().touch()
			}
		}
	}
}

// Asked says that the application of a consumer that forwards is at work, and so does not hang.
func (s *Consumer) Asked() {
	s.acks.askedAt = s.attachment.host.Now()
	s.endHang()
}

func (s *Consumer) endHang() {
	if s.acks.hung {
		s.acks.hung = false
		s.reportDemand()
	}
}
