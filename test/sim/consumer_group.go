package sim

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// consumerGroup is a consumer with one interest, as the broker knows it.
type consumerGroup struct {
	consumer *consumer
	entry    *reported
	interest wire.Interest
	era      *history.App
	record   *history.Consumer
	// receivedMessages and receivedBytes are totals on the present channel.
	receivedMessages, receivedBytes int64
	// sent is the reported acks, releases and rejects that are not yet confirmed.
	unsent, sent []judged
	// removedSeq is the last report that removed the group, or 0.
	removedSeq uint64
}

type verdict struct {
	history.Failure
	// charges is set by the group, for a release or a reject.
	charges uint32
}

func verdictOf(kind wire.Verdict) verdict { return verdict{Failure: history.Failure{Verdict: kind}} }

type judged struct {
	*holding
	verdict
	seq uint64
}

func newConsumerGroup(s *consumer, interest wire.Interest) *consumerGroup {
	g := &consumerGroup{consumer: s, interest: interest, era: s.queue.era(interest)}
	g.entry = s.add(g)
	g.record = g.era.Consumer(fmt.Sprintf("%s/%d", s.name, g.entry.id), 0, filterOf(interest))
	return g
}

func (g *consumerGroup) touch() { g.entry.changed = true }

func (g *consumerGroup) wantsMessages() bool {
	s := g.consumer
	return g == s.current() && !s.resting && !s.ended
}

func (g *consumerGroup) holdings() []*holding {
	return slices.DeleteFunc(slices.Clone(g.consumer.held), func(h *holding) bool { return h.group != g })
}

func (g *consumerGroup) say(h *holding, said verdict) {
	switch {
	case said.Verdict == wire.Try:
		g.era.Tries(h.offset)
	case !g.interest.Dead && (said.Verdict == wire.Release || said.Verdict == wire.Reject):
		said.charges = h.stamp.Charges
		g.era.Fails(h.offset, h.stamp.Failures, said.Failure)
	}
	g.unsent = append(g.unsent, judged{holding: h, verdict: said})
	g.touch()
}

func (g *consumerGroup) deliver(parcel wire.Parcel, target wire.Target) {
	s := g.consumer
	for offset, encoded := range parcel.Messages(target.Offsets) {
		h := &holding{group: g, message: decodeMessage(encoded), offset: offset, size: len(encoded), stamp: target.Stamp}
		g.receivedMessages, g.receivedBytes = g.receivedMessages+1, g.receivedBytes+int64(h.size)
		g.era.Stamped(g.interest, offset, target.Stamp)
		g.record.Delivered(h.message, offset)
		if !g.wantsMessages() {
			g.say(h, verdictOf(wire.Return))
			continue
		}
		if len(s.held) >= s.window || s.heldBytes >= s.windowBytes {
			s.history.Report(history.OverWindow, "%s holds %d messages of %d and %d bytes of %d, and got message %v",
				s.name, len(s.held), s.window, s.heldBytes, s.windowBytes, h.message)
		}
		s.counts["messages consumed"]++
		s.counts.countIf(s.letters, "dead letters consumed")
		s.held, s.heldBytes = append(s.held, h), s.heldBytes+h.size
	}
	s.work()
	if !g.wantsMessages() {
		s.reportNow()
	}
}

func (g *consumerGroup) recall(offsets wire.Ranges) {
	s := g.consumer
	for _, h := range g.holdings() {
		if offsets.Has(h.offset) {
			s.settle(h, verdictOf(wire.Return))
		}
	}
	g.touch()
	s.current().touch()
	s.reportNow()
	s.work()
}

func (g *consumerGroup) pathLost(patience time.Duration) {
	s := g.consumer
	paths := s.paths
	s.after(patience, func() {
		if s.paths == paths {
			s.dropHoldings()
		}
	})
}

func (g *consumerGroup) report(into *wire.Report, fresh bool) {
	s, id := g.consumer, g.entry.id
	if fresh {
		into.Added = append(into.Added, wire.NewGroup{Group: id, Interest: g.interest})
		g.receivedMessages, g.receivedBytes = 0, 0
		if h := s.suspect; h != nil && h.group == g && slices.Contains(s.held, h) {
			g.unsent = append(g.unsent, judged{holding: h, verdict: verdictOf(wire.Try)})
		}
		g.repeat(into)
	}
	slices.SortStableFunc(g.unsent, func(a, b judged) int {
		return cmp.Or(cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Wait, b.Wait), cmp.Compare(a.charges, b.charges), cmp.Compare(a.Reason, b.Reason))
	})
	g.tell(into, g.unsent)
	g.sent = append(g.sent, slices.DeleteFunc(g.unsent, func(j judged) bool { return j.Verdict == wire.Return || j.Verdict == wire.Try })...)
	g.unsent = nil
	if s.ended || g != s.current() && len(g.holdings()) == 0 {
		into.Removed, g.removedSeq = append(into.Removed, id), into.Seq
	} else {
		into.Demands = append(into.Demands, g.demand())
	}
}

// repeat begins a new channel. Only an ack counts from a group that does not hold its message, so the others claim theirs first.
func (g *consumerGroup) repeat(into *wire.Report) {
	var claimed []uint64
	for _, h := range g.holdings() {
		claimed = append(claimed, h.offset)
	}
	g.consumer.counts["messages claimed"] += len(claimed)
	// One that has been delivered again has had its verdict.
	g.sent = slices.DeleteFunc(g.sent, func(j judged) bool { return j.Verdict != wire.Ack && slices.Contains(claimed, j.offset) })
	for _, j := range slices.Concat(g.sent, g.unsent) {
		// A Try ends no holding, so the claim of a message that has been dropped since would stand for ever.
		if j.Verdict != wire.Ack && j.Verdict != wire.Try {
			claimed = append(claimed, j.offset)
		}
	}
	slices.Sort(claimed)
	if len(claimed) > 0 {
		into.Settle(wire.Settlement{Group: g.entry.id, Verdict: wire.Claim, Offsets: wire.RangesOf(claimed...)})
	}
	g.consumer.counts["verdicts repeated"] += len(g.sent)
	g.tell(into, g.sent)
}

// tell makes one settlement of each run of equal verdicts.
func (g *consumerGroup) tell(into *wire.Report, list []judged) {
	for len(list) > 0 {
		var offsets []uint64
		said := list[0].verdict
		for ; len(list) > 0 && list[0].verdict == said; list = list[1:] {
			offsets, list[0].seq = append(offsets, list[0].offset), into.Seq
		}
		slices.Sort(offsets)
		into.Settle(wire.Settlement{Group: g.entry.id, Verdict: said.Verdict, Offsets: wire.RangesOf(offsets...),
			Wait: said.Wait, Charges: said.charges, Reason: said.Reason})
	}
}

func (g *consumerGroup) demand() wire.Demand {
	s, demand := g.consumer, wire.Demand{Group: g.entry.id}
	if !g.wantsMessages() {
		return demand
	}
	messages, bytes := int64(s.window-len(s.held)), int64(s.windowBytes-s.heldBytes)
	demand.Consumers, demand.Messages, demand.Bytes = 1, max(g.receivedMessages+messages, 0), max(g.receivedBytes+bytes, 0)
	if messages > 0 && bytes > 0 {
		demand.Weight = 1
	}
	return demand
}

// confirmed is also a fence: a Confirm keeps its place among the deliveries, so all after it left the primary after the report came.
func (g *consumerGroup) confirmed(seq uint64, sent history.Moment) {
	g.sent = slices.DeleteFunc(g.sent, func(j judged) bool {
		if j.seq <= seq && j.Verdict == wire.Ack {
			g.record.Committed(j.message)
		}
		return j.seq <= seq
	})
	g.record.Fence(sent)
	if g.removedSeq != 0 && g.removedSeq <= seq {
		g.forget()
	}
	g.consumer.work()
}

func (g *consumerGroup) forget() {
	s := g.consumer
	s.remove(g.entry)
	if g != s.current() {
		s.own = slices.DeleteFunc(s.own, func(other *consumerGroup) bool { return other == g })
	}
}

// refused ends a group whose holdings and verdicts mean nothing any more. After a seek the consumer goes on in another.
func (g *consumerGroup) refused(refusal wire.Refusal) {
	s := g.consumer
	for _, h := range g.holdings() {
		s.letGo(h)
	}
	if refusal.Error.Code != model.CodeMoved {
		s.fail(refusal.Error)
	} else if g == s.current() && !s.ended {
		s.counts["consumers moved"]++
		s.regroup(refusal.Generation)
	}
	s.current().touch()
	g.forget()
	s.work()
}

func (g *consumerGroup) busy() bool { return len(g.consumer.held)+len(g.unsent)+len(g.sent) > 0 }
