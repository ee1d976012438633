package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// Arrived checks that each message found room in the consumer's window.
func (s *consumer) Arrived(slab *leaf.Slab) {
	s.held = slices.DeleteFunc(s.held, notHeld)
	bytes := 0
	for _, h := range s.held {
		bytes += h.Tag.(int)
	}
	for i := range slab.Holdings {
		h := &slab.Holdings[i]
		if len(s.held) >= s.options.Window || bytes >= s.options.WindowBytes {
			s.history.Report(history.OverWindow, "%s holds %d messages of %d and %d bytes of %d, and got offset %d",
				s.name, len(s.held), s.options.Window, bytes, s.options.WindowBytes, h.Offset)
		}
		s.counts["messages consumed"]++
		s.counts.countIf(s.options.Dead, "dead letters consumed")
		h.Tag = len(h.Encoded)
		bytes += len(h.Encoded)
		s.held = append(s.held, h)
	}
}

func notHeld(h *leaf.Holding) bool { return !h.Held() }

// TakenAway records an ack timeout as the release that it is. No other cause has a reason.
func (s *consumer) TakenAway(h *leaf.Holding, cause error) {
	if _, reason, timedOut := strings.Cut(cause.Error(), "taken back, because "); timedOut {
		s.counts["ack timeouts"]++
		s.recordFailure(h, leaf.Verdict{Kind: wire.Release, Reason: reason})
	}
}

// Drained and Wake need do nothing, since the consumer looks for messages after every event.

func (*consumer) Drained(*leaf.Slab) {}
func (*consumer) Wake()              {}

// work takes as many messages as it has idle workers.
func (s *consumer) work() {
	s.working = slices.DeleteFunc(s.working, notHeld)
	for len(s.working) < s.workers {
		h := s.core.Take()
		if h == nil {
			return
		}
		s.working = append(s.working, h)
		if s.calm {
			s.workTime = ms
		}
		s.after(pick(s.world, s.workTime, s.workTime, s.between(0, s.workTime)), func() { s.finish(h) })
	}
}

func (s *consumer) finish(h *leaf.Holding) {
	if !h.Held() {
		return
	}
	m := decodeMessage(h.Encoded)
	if q := s.queue; q.poisonings > 0 && !s.calm && !s.options.Dead && m.Number%23 == 7 {
		q.poisonings--
		s.crash()
		return
	}
	s.settle(h, s.judge(m, h.Slab.Failures))
	s.work()
}

func (s *consumer) judge(m history.Message, failures uint32) leaf.Verdict {
	if s.calm {
		return leaf.Verdict{Kind: wire.Ack}
	}
	reason := pick(s.world, "", fmt.Sprint("said ", s.name))
	switch chance := s.IntN(48); {
	case chance < 4 || s.queue.stubborn && m.Number%17 == 3 && failures < 8:
		s.counts["releases"]++
		return leaf.Verdict{Kind: wire.Release, Wait: pick(s.world, -1, 0, 200*ms), Reason: reason}
	case chance == 4:
		s.counts["rejects"]++
		return leaf.Verdict{Kind: wire.Reject, Reason: reason}
	case chance == 5:
		return leaf.Verdict{Kind: wire.Return}
	}
	return leaf.Verdict{Kind: wire.Ack}
}

// settle tells the checker of a verdict, and then the core.
func (s *consumer) settle(h *leaf.Holding, verdict leaf.Verdict) {
	if verdict.Kind != wire.Ack {
		s.recordFailure(h, verdict)
		h.Settle(verdict)
		return
	}
	m := decodeMessage(h.Encoded)
	s.observer.group(h.Slab.Group).record.Acked(m)
	h.Settle(verdict)
	s.acks = append(s.acks, pendingAck{h, m, h.VerdictSeq()})
}

// recordFailure allows the broker to charge an attempt. A return costs none, and neither does a verdict on a dead letter.
func (s *consumer) recordFailure(h *leaf.Holding, verdict leaf.Verdict) {
	if verdict.Kind != wire.Return && !s.options.Dead {
		failure := history.Failure{Verdict: verdict.Kind, Wait: verdict.Wait, Reason: verdict.Reason}
		s.observer.group(h.Slab.Group).era.Fails(h.Offset, h.Slab.Failures, failure)
	}
}

// noteCommits records the acks that the core says are committed, and forgets those that never will be.
func (s *consumer) noteCommits() {
	s.acks = slices.DeleteFunc(s.acks, func(ack pendingAck) bool {
		committed := ack.holding.Committed(ack.seq)
		if committed {
			s.observer.group(ack.holding.Slab.Group).record.Committed(ack.message)
		}
		return committed || ack.holding.Void()
	})
}
