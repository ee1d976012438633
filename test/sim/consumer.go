package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/history"
	"github.com/ramify-mq/ramify/internal/wire"
)

// consumer works on each message for a while, and then acks or releases it.
type consumer struct {
	*client
	entry               *reported
	app                 *app
	record              *history.Consumer
	interest            wire.Interest
	window, windowBytes int
	workTime            time.Duration

	held      []*holding
	heldBytes int
	// receivedMessages and receivedBytes are totals on the present channel.
	receivedMessages, receivedBytes int64
	// verdicts are not yet reported, and acks not yet confirmed.
	verdicts, acks []*holding
	// addedSeq and removedSeq are the last reports that said so.
	addedSeq, removedSeq uint64
	closing              bool
}

type holding struct {
	message history.Message
	offset  uint64
	size    int
	verdict wire.Verdict
	// seq is the report that has its ack.
	seq uint64
}

func (c *client) addConsumer(a *app, wanted selection) *consumer {
	s := &consumer{client: c, app: a, window: pick(c.world, 1, 3, 10, 100), windowBytes: pick(c.world, 400, 1<<20, 1<<20),
		workTime: pick(c.world, ms, 20*ms, 700*ms)}
	s.interest = wire.Interest{App: a.name, AppFilter: a.selection.expression, Topic: wanted.topic, Filter: wanted.expression,
		Priority: pick[int32](c.world, 0, 0, 0, 1)}
	s.entry = c.add(s)
	s.record = a.record.Consumer(fmt.Sprintf("%s/%d", c.name, s.entry.id), s.window, wanted.matches)
	c.reportSoon()
	return s
}

func (s *consumer) deliver(parcel wire.Parcel, offsets wire.Ranges) {
	if s.closing {
		return
	}
	for offset, encoded := range parcel.Messages(offsets) {
		h := &holding{message: decodeMessage(encoded), offset: offset, size: len(encoded)}
		if s.heldBytes >= s.windowBytes {
			s.history.Report(history.OverWindow, "%s holds %d bytes of %d, and got message %v", s.name, s.heldBytes, s.windowBytes, h.message)
		}
		s.record.Delivered(h.message, offset)
		s.counts["messages consumed"]++
		s.held, s.heldBytes = append(s.held, h), s.heldBytes+h.size
		s.receivedMessages, s.receivedBytes = s.receivedMessages+1, s.receivedBytes+int64(h.size)
		if s.calm {
			s.workTime = ms
		}
		s.after(pick(s.world, s.workTime, s.workTime, s.between(0, s.workTime)), func() { s.finish(h) })
	}
}

func (s *consumer) finish(h *holding) {
	if !slices.Contains(s.held, h) {
		return
	}
	if !s.calm && s.oneIn(12) {
		s.counts["releases"]++
		s.settle(h, wire.Release)
	} else {
		s.settle(h, wire.Ack)
	}
	if 4*len(s.verdicts) >= s.window {
		s.reportNow()
	} else {
		s.reportSoon()
	}
}

func (s *consumer) settle(h *holding, verdict wire.Verdict) {
	s.held, s.heldBytes = slices.DeleteFunc(s.held, func(other *holding) bool { return other == h }), s.heldBytes-h.size
	h.verdict, s.verdicts, s.entry.changed = verdict, append(s.verdicts, h), true
	if verdict == wire.Ack {
		s.record.Acked(h.message)
	} else {
		s.record.Released(h.message)
	}
}

func (s *consumer) recall(offsets wire.Ranges) {
	for _, h := range slices.Clone(s.held) {
		if offsets.Has(h.offset) {
			s.settle(h, wire.Return)
		}
	}
	s.entry.changed = true
	s.reportNow()
}

func (s *consumer) dropHoldings() {
	for _, h := range s.held {
		s.record.Released(h.message)
	}
	s.held, s.heldBytes = nil, 0
}

func (s *consumer) pathLost(patience time.Duration) {
	paths := s.paths
	s.after(patience, func() {
		if s.paths == paths {
			s.dropHoldings()
		}
	})
}

func (s *consumer) withVerdict(verdict wire.Verdict) []*holding {
	return slices.DeleteFunc(slices.Clone(s.verdicts), func(h *holding) bool { return h.verdict != verdict })
}

func (s *consumer) report(into *wire.Report, fresh bool) {
	id := s.entry.id
	say := func(verdict wire.Verdict, holdings []*holding, wait time.Duration) {
		var offsets []uint64
		for _, h := range holdings {
			offsets, h.seq = append(offsets, h.offset), into.Seq
		}
		if slices.Sort(offsets); len(offsets) > 0 {
			into.Settle(wire.Settlement{Group: id, Verdict: verdict, Offsets: wire.RangesOf(offsets...), Wait: wait})
		}
	}
	acks, releases, returns := s.withVerdict(wire.Ack), s.withVerdict(wire.Release), s.withVerdict(wire.Return)
	if fresh {
		into.Added = append(into.Added, wire.NewGroup{Group: id, Interest: s.interest})
		s.addedSeq, s.receivedMessages, s.receivedBytes = into.Seq, 0, 0
		say(wire.Claim, slices.Concat(s.held, releases, returns), 0)
		s.counts["messages claimed"] += len(s.held)
		s.counts["acks repeated"] += len(s.acks)
		acks, s.acks = append(acks, s.acks...), nil
	}
	say(wire.Ack, acks, 0)
	say(wire.Release, releases, pick(s.world, -1, 0, 200*ms))
	say(wire.Return, returns, 0)
	s.acks, s.verdicts = append(s.acks, acks...), nil
	if s.closing {
		into.Removed, s.removedSeq = append(into.Removed, id), into.Seq
	} else {
		into.Demands = append(into.Demands, s.demand())
	}
}

func (s *consumer) demand() wire.Demand {
	messages, bytes := int64(s.window-len(s.held)), int64(s.windowBytes-s.heldBytes)
	demand := wire.Demand{Group: s.entry.id, Consumers: 1, Messages: max(s.receivedMessages+messages, 0), Bytes: max(s.receivedBytes+bytes, 0)}
	if messages > 0 && bytes > 0 {
		demand.Weight = 1
	}
	return demand
}

// confirmed is also a fence: a Confirm keeps its place among the deliveries, so all after it left the primary after the report came.
func (s *consumer) confirmed(seq uint64, sent history.Moment) {
	s.acks = slices.DeleteFunc(s.acks, func(h *holding) bool {
		if h.seq <= seq {
			s.record.Committed(h.message)
		}
		return h.seq <= seq
	})
	s.record.Fence(sent)
	if s.addedSeq != 0 && s.addedSeq <= seq && s.removedSeq != s.addedSeq {
		s.app.registered = true
	}
	if s.removedSeq != 0 && s.removedSeq <= seq {
		s.remove(s.entry)
	}
}

func (s *consumer) replaceAt(heir *client) {
	if s.closing {
		return
	}
	s.closing, s.entry.changed = true, true
	s.dropHoldings()
	s.reportNow()
	heir.addConsumer(s.app, pick(s.world, selections...))
}

func (s *consumer) busy() bool { return len(s.held)+len(s.verdicts)+len(s.acks) > 0 }
