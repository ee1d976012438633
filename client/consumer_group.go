package client

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// consumerGroup is a consumer with one interest, as the broker knows it.
type consumerGroup struct {
	consumer *Consumer
	id       wire.GroupID
	interest wire.Interest
	// addedSeq and removedSeq are the reports that first declared the group, and that last removed it or 0.
	addedSeq, removedSeq uint64
	// void is set when the group's offsets have lost their meaning, and refusal if that is because of its filter.
	void    bool
	refusal error

	// slabs has every slab with an unsettled message, in no order.
	slabs map[*slab]struct{}
	// receivedMessages and receivedBytes are totals on the present channel.
	receivedMessages, receivedBytes int64
	verdicts                        verdicts
}

// touch returns the number that the group's next report will have at least.
func (g *consumerGroup) touch() uint64 {
	r := &g.consumer.attachment.reporter
	if r.groups[g.id] == nil {
		return r.sentSeq
	}
	return r.touch(g.id)
}

func (g *consumerGroup) wantsMessages() bool {
	s := g.consumer
	return g == s.current() && !s.paused && s.ended() == nil
}

func (g *consumerGroup) report(into *wire.Report, fresh bool) {
	s := g.consumer
	if fresh {
		into.Added = append(into.Added, wire.NewGroup{Group: g.id, Interest: g.interest})
		g.receivedMessages, g.receivedBytes = 0, 0
		if d := s.trial.suspect; d != nil && d.slab.group == g && d.held() {
			g.verdicts.add(d, verdict{kind: wire.Try})
		}
		g.verdicts.repeat(into, g.id, g.offsets())
	}
	g.verdicts.report(into, g.id)
	if g == s.current() {
		s.holdings.freedMessages, s.holdings.freedBytes = 0, 0
	}
	if s.ended() != nil || g != s.current() && len(g.slabs) == 0 {
		into.Removed, g.removedSeq = append(into.Removed, g.id), into.Seq
	} else {
		into.Demands = append(into.Demands, g.demand())
	}
}

// demand is the consumer's room, as totals on the present channel.
func (g *consumerGroup) demand() wire.Demand {
	demand := wire.Demand{Group: g.id}
	if !g.wantsMessages() {
		return demand
	}
	s, h := g.consumer, &g.consumer.holdings
	messages, bytes := s.options.Window-h.messages, s.options.WindowBytes-h.bytes
	if s.options.Limit > 0 {
		messages = min(messages, s.options.Limit-s.taken-h.prefetched)
	}
	if s.options.polled {
		messages = min(messages, s.polling.asked-h.prefetched)
	}
	demand.Consumers = 1
	if s.hung {
		return demand
	}
	demand.Messages, demand.Bytes = max(g.receivedMessages+int64(messages), 0), max(g.receivedBytes+int64(bytes), 0)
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
	s.trial.wake(s)
}

// forget makes a new list, since a caller may be walking the old one.
func (g *consumerGroup) forget() {
	s := g.consumer
	s.attachment.reporter.remove(g.id)
	s.groups = slices.DeleteFunc(slices.Clone(s.groups), func(other *consumerGroup) bool { return other == g })
}

// refused is told after the group has been removed. The consumer goes on in another if it can.
func (g *consumerGroup) refused(refusal wire.Refusal) {
	s := g.consumer
	switch code := refusal.Error.Code; {
	case code == model.CodeMoved:
		g.replace(refusal.Generation)
	case code == model.CodeBadFilter && s.accepted != nil:
		g.refusal = publicError(refusal.Error)
		if s.options.Topic == g.interest.Topic && s.options.Filter == g.interest.Filter {
			s.options.Topic, s.options.Filter = s.accepted.Topic, s.accepted.Filter
		}
		g.replace(g.interest.Generation)
	default:
		s.fail(publicError(refusal.Error))
		for _, other := range s.groups {
			other.touch()
		}
	}
}

// replace ends a group whose holdings and verdicts mean nothing any more.
func (g *consumerGroup) replace(generation uint64) {
	s := g.consumer
	g.dropHoldings()
	g.void, g.verdicts = true, verdicts{confirmedSeq: g.verdicts.confirmedSeq, lastVerdictSeq: g.verdicts.lastVerdictSeq}
	switch {
	case g != s.current():
		s.current().touch()
	case s.ended() == nil:
		s.regroup(generation)
	default:
		s.attachment.reporter.remove(g.id)
		return
	}
	g.forget()
}

func (g *consumerGroup) fail(reason error)        { g.consumer.fail(reason) }
func (g *consumerGroup) beginClosing() awaitClose { return g.consumer.beginClosing() }
