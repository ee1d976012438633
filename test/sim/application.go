package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// application takes a consumer's messages, works on each for a while, and then judges it or crashes.
type application struct {
	workers  int
	workTime time.Duration
	// suspect is worked on alone, once the report trialSeq is confirmed.
	suspect  *holding
	trialSeq uint64
}

// work takes all that the application may have now.
func (s *consumer) work() {
	for h := s.next(); h != nil; h = s.next() {
		h.taken = true
		if s.calm {
			s.workTime = ms
		}
		s.after(pick(s.world, s.workTime, s.workTime, s.between(0, s.workTime)), func() { s.finish(h) })
	}
}

func (s *consumer) next() *holding {
	if s.suspect != nil && !slices.Contains(s.held, s.suspect) {
		s.suspect = nil
	}
	// Messages are taken in order, so all before the first that is prefetched are being worked on.
	busy := slices.IndexFunc(s.held, func(h *holding) bool { return !h.taken })
	switch {
	case s.suspect != nil:
		if !s.suspect.taken && s.confirmedSeq >= s.trialSeq {
			return s.suspect
		}
	case busy < 0 || busy >= s.workers:
	case !s.held[busy].stamp.Suspect:
		return s.held[busy]
	case busy == 0:
		s.counts["suspects tried"]++
		s.suspect, s.trialSeq = s.held[0], s.sentSeq()+1
		s.suspect.group.say(s.suspect, verdictOf(wire.Try))
		s.reportNow()
	}
	return nil
}

func (s *consumer) finish(h *holding) {
	if !slices.Contains(s.held, h) {
		s.work()
		return
	}
	if q := s.queue; q.poisonings > 0 && !s.calm && !s.letters && h.message.Number%23 == 7 {
		q.poisonings--
		s.crash()
		return
	}
	s.settle(h, s.judge(h))
	if 4*len(h.group.unsent) >= s.window {
		s.reportNow()
	} else {
		s.reportSoon()
	}
	s.work()
}

func (s *consumer) judge(h *holding) verdict {
	if s.calm {
		return verdictOf(wire.Ack)
	}
	said := verdict{Failure: history.Failure{Reason: pick(s.world, "", fmt.Sprint("said ", s.name))}}
	switch chance := s.IntN(48); {
	case chance < 4 || s.queue.stubborn && h.message.Number%17 == 3 && h.stamp.Failures < 8:
		s.counts["releases"]++
		said.Verdict, said.Wait = wire.Release, pick(s.world, -1, 0, 200*ms)
	case chance == 4:
		s.counts["rejects"]++
		said.Verdict = wire.Reject
	case chance == 5:
		return verdictOf(wire.Return)
	default:
		return verdictOf(wire.Ack)
	}
	return said
}
