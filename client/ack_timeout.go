package client

import (
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// The ack timeout runs here, because only the client knows when the application took a message.
// A process that is frozen whole is found out by its heartbeats.

// minAckCheck keeps a stream of timeouts from costing a search of the window each.
const minAckCheck = 10 * time.Millisecond

// watchAcks sets the timer for a message that was taken so long ago.
func (s *Consumer) watchAcks(age time.Duration) {
	a := s.attachment
	if a.queue.Domain.AckTimeout == 0 {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(max(a.queue.Domain.AckTimeout-age, minAckCheck), func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if s.ackTimer == timer {
			s.timeOutAcks()
		}
	})
	s.ackTimer = timer
}

func (s *Consumer) stopWatchingAcks() {
	if s.ackTimer != nil {
		s.ackTimer.Stop()
		s.ackTimer = nil
	}
}

// timeOutAcks releases the messages that the application has kept for too long, and watches the others.
func (s *Consumer) timeOutAcks() {
	s.stopWatchingAcks()
	limit, now := s.attachment.queue.Domain.AckTimeout, time.Since(s.opened)
	if limit == 0 || s.options.polled {
		return
	}
	reason, oldest := fmt.Sprintf("it was not settled within the ack timeout of %v", limit), time.Duration(-1)
	for _, g := range s.groups {
		for d := range g.held {
			switch age := now - d.takenAt; {
			case d.state != taken:
			case age < limit:
				oldest = max(oldest, age)
			default:
				if !d.handedOn {
					d.takeAway(newFailure("the message was taken back, because "+reason, ErrNotHeld))
					g.verdicts.add(d, verdict{kind: wire.Release, reason: reason})
				}
				g.touch()
				s.current().touch()
				s.hung = s.waiting == 0 && now-s.askedAt >= limit
			}
		}
	}
	// What is prefetched has no timeout, so with an application that hangs it would stay for ever, and so would what comes again.
	if s.hung {
		s.returnPrefetched()
	}
	s.attachment.reportNow()
	if oldest >= 0 {
		s.watchAcks(oldest)
	}
}

func (s *Consumer) endHang() {
	if s.hung {
		s.hung = false
		s.current().touch()
		s.attachment.reportNow()
	}
}
