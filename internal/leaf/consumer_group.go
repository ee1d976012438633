package leaf

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// consumerGroup is a consumer with one interest, which is what the primary knows. A message is settled in the group that received it.
type consumerGroup struct {
	consumer *Consumer
	id       wire.GroupID
	interest wire.Interest
	// addedSeq is the report that first declared the group. removedSeq is the one that last removed it, or 0.
	addedSeq, removedSeq uint64
	// void is set when the group's offsets have lost their meaning, and refusal if that is because of its filter.
	void    bool
	refusal error

	// slabs has every slab with an unsettled message.
	slabs []*Slab
	// receivedMessages and receivedBytes are totals on the present channel.
	receivedMessages, receivedBytes int64
	verdicts                        verdicts
}

func (g *consumerGroup) touch() (seq uint64) { return g.consumer.reporter.touch(g.id) }

func (g *consumerGroup) wantsMessages() bool {
	s := g.consumer
	return g == s.current() && !s.paused && s.Err() == nil
}

// deliver prefetches a frame's messages, or returns them if the group has stopped wanting any since it gave the credit.
func (g *consumerGroup) deliver(frame *wire.Deliver, target wire.Target) {
	s := g.consumer
	count, size := target.Offsets.Len(), frame.Parcel.Size(target.Offsets)
	g.receivedMessages += int64(count)
	g.receivedBytes += int64(size)
	if !g.wantsMessages() || s.acks.hung {
		for offset := range target.Offsets.Offsets {
			g.verdicts.add(offset, Verdict{Kind: wire.Return}, 0)
		}
		g.touch()
		s.reporter.sendNow()
		return
	}
	slab := newSlab(g, frame, target, count, size)
	slab.index = len(g.slabs)
	g.slabs = append(g.slabs, slab)
	s.holdings.add(slab, !s.options.Dead && !s.attachment.queue.Domain.Ordered)
	if s.options.Polled {
		s.keepSurplus()
	}
	s.handler.Arrived(slab)
}

// removeSlab moves the last slab into the place of one that is settled.
func (g *consumerGroup) removeSlab(slab *Slab) {
	last := len(g.slabs) - 1
	g.slabs[slab.index] = g.slabs[last]
	g.slabs[slab.index].index = slab.index
	g.slabs[last] = nil
	g.slabs = g.slabs[:last]
}

// held yields the group's holdings. The caller may end the one that it is given, because the slabs are walked from the last.
func (g *consumerGroup) held(yield func(*Holding) bool) {
	for _, slab := range slices.Backward(g.slabs) {
		for i := range slab.Holdings {
			if h := &slab.Holdings[i]; h.Held() && !yield(h) {
				return
			}
		}
	}
}

func (g *consumerGroup) heldOffsets() wire.Ranges {
	var offsets []uint64
	for h := range g.held {
		offsets = append(offsets, h.Offset)
	}
	return sortedRanges(offsets)
}

func (g *consumerGroup) dropHoldings() {
	for h := range g.held {
		h.takeAway(ErrNotHeld)
	}
}

// recall gives back messages that the primary has asked for, because they were purged or have expired.
func (g *consumerGroup) recall(offsets wire.Ranges) {
	for h := range g.held {
		if offsets.Has(h.Offset) {
			h.takeAway(ErrNotHeld)
			h.say(Verdict{Kind: wire.Return})
		}
	}
	// An application that takes nothing would otherwise keep all that ever expired here.
	s := g.consumer
	s.holdings.unread = slices.DeleteFunc(s.holdings.unread, func(slab *Slab) bool { return slab.unsettled == 0 })
	g.touch()
	s.reportDemand()
}

func (g *consumerGroup) report(into *wire.Report, fresh bool) {
	s := g.consumer
	if fresh {
		into.Added = append(into.Added, wire.NewGroup{Group: g.id, Interest: g.interest})
		g.receivedMessages, g.receivedBytes = 0, 0
		if h := s.trial.suspect; h != nil && h.Slab.group == g && h.Held() {
			h.say(Verdict{Kind: wire.Try})
		}
		g.verdicts.repeat(into, g.id, g.heldOffsets())
	}
	g.verdicts.report(into, g.id)
	if g == s.current() {
		s.holdings.freedMessages, s.holdings.freedBytes = 0, 0
	}
	if s.Err() != nil || g != s.current() && len(g.slabs) == 0 {
		into.Removed = append(into.Removed, g.id)
		g.removedSeq = into.Seq
	} else {
		into.Demands = append(into.Demands, g.demand())
	}
}

// demand is the consumer's credit. It is given as totals on the present channel, so that deliveries on their way count against it.
func (g *consumerGroup) demand() wire.Demand {
	s := g.consumer
	demand := wire.Demand{Group: g.id}
	if !g.wantsMessages() {
		return demand
	}
	demand.Consumers = 1
	if s.acks.hung {
		return demand
	}
	messages := s.options.Window - s.holdings.messages
	bytes := s.options.WindowBytes - s.holdings.bytes
	if s.options.Limit > 0 {
		messages = min(messages, s.options.Limit-s.taken-s.holdings.prefetched)
	}
	if s.options.Polled {
		messages = min(messages, s.polls.asked-s.holdings.prefetched)
	}
	demand.Messages = max(g.receivedMessages+int64(messages), 0)
	demand.Bytes = max(g.receivedBytes+int64(bytes), 0)
	if messages > 0 && bytes > 0 {
		demand.Weight = 1
	}
	return demand
}

func (g *consumerGroup) confirmed(seq uint64) {
	s := g.consumer
	g.verdicts.confirm(seq)
	switch {
	case g == s.current() && seq >= g.addedSeq:
		s.accepted = &g.interest
	case g != s.current() && g.removedSeq != 0 && seq >= g.removedSeq:
		g.forget()
	}
	s.wakeTrial()
}

// forget removes the group. It gives the consumer a new list, since a caller may be walking the old one.
func (g *consumerGroup) forget() {
	s := g.consumer
	s.reporter.remove(g.id)
	s.groups = slices.DeleteFunc(slices.Clone(s.groups), func(other *consumerGroup) bool { return other == g })
}

// refused lets the consumer go on in another group after a seek, or with its old filter if the new one is bad. Anything else ends it.
func (g *consumerGroup) refused(refusal wire.Refusal) {
	s := g.consumer
	switch code := refusal.Error.Code; {
	case code == model.CodeMoved:
		g.replace(refusal.Generation)
	case code == model.CodeBadFilter && s.accepted != nil:
		g.refusal = FromModel(refusal.Error)
		if s.options.Topic == g.interest.Topic && s.options.Filter == g.interest.Filter {
			s.options.Topic, s.options.Filter = s.accepted.Topic, s.accepted.Filter
		}
		g.replace(g.interest.Generation)
	default:
		s.fail(FromModel(refusal.Error))
		s.touchGroups()
	}
}

// replace ends a group whose holdings and verdicts mean nothing any more. If it was the current one, another takes its place.
func (g *consumerGroup) replace(generation uint64) {
	s := g.consumer
	g.dropHoldings()
	g.void = true
	g.verdicts.discard()
	switch {
	case g != s.current():
		s.current().touch()
	case s.Err() == nil:
		s.regroup(generation)
	default:
		// A consumer that has ended gets no new group, and keeps this one as its current.
		s.reporter.remove(g.id)
		return
	}
	g.forget()
}

func (g *consumerGroup) fail(reason error) { g.consumer.fail(reason) }
