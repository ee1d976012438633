package leaf

import (
	"slices"
	"sort"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Holding is a message that a consumer has been sent. It is held until it is settled or taken away.
type Holding struct {
	Offset uint64
	// Encoded is the message, as a view into its frame. From Take on it belongs to the application, which may clear it.
	Encoded []byte
	Slab    *Slab
	// Tag is for the consumer's owner.
	Tag any

	// takenAt is when the ack timeout began to run.
	takenAt time.Duration
	// Index is the holding's place in its slab.
	Index int32
	size  int32
	state holdingState
}

type holdingState uint8

const (
	prefetched holdingState = iota
	// forwarded waits at the user of a door, whose application has yet to take it.
	forwarded
	taken
	acked
	// judged is released or rejected.
	judged
	// lost is any other end of a holding.
	lost
)

// Held reports whether the holding has yet to end.
func (h *Holding) Held() bool { return h.state <= taken }

// Acked reports whether it ended with the application's ack.
func (h *Holding) Acked() bool { return h.state == acked }

// Judged reports whether it ended with the application's ack, release or reject, which the primary commits to its log.
func (h *Holding) Judged() bool { return h.state == acked || h.state == judged }

// VerdictSeq is a report that is no earlier than the one with the holding's verdict.
func (h *Holding) VerdictSeq() uint64 { return h.Slab.group.verdicts.lastVerdictSeq }

// Committed reports whether the primary has confirmed what the holding's group said up to that report.
// [Attachment.Confirmed] does not tell, because the report may have gone without a group that ended first.
func (h *Holding) Committed(seq uint64) bool { return h.Slab.group.verdicts.confirmedSeq >= seq }

// Void reports whether the holding's offset has lost its meaning, as after a seek. No verdict on it will be committed.
func (h *Holding) Void() bool { return h.Slab.group.void }

// Extend starts the ack timeout again, and reports whether the message is still held.
func (h *Holding) Extend() bool {
	if h.state == forwarded {
		h.state = taken
	}
	h.takenAt = h.Slab.consumer.attachment.host.Now()
	return h.Held()
}

// Forwarded reports whether the holding has been passed on, and has had neither Extend nor a verdict.
func (h *Holding) Forwarded() bool { return h.state == forwarded }

// Settle ends the holding with the application's verdict. It does nothing if the holding has ended.
func (h *Holding) Settle(verdict Verdict) {
	if !h.Held() {
		return
	}
	s, g := h.Slab.consumer, h.Slab.group
	room := &s.holdings
	// The next report must include this group for its verdict, and the current group for its credit. That is already
	// arranged if they are the same group and an earlier verdict has freed room since the last report.
	if room.freedMessages == 0 || len(s.groups) > 1 {
		g.touch()
		s.current().touch()
	}
	if h == s.trial.suspect {
		s.trial.seq = g.touch()
	}
	h.say(verdict)
	state := lost
	if isLogged(verdict.Kind) {
		state = judged
		g.verdicts.lastVerdictSeq = s.reporter.nextSeq()
	}
	if verdict.Kind == wire.Ack {
		state = acked
	}
	h.drop(state)
	room.freedMessages++
	room.freedBytes += int(h.size)
	// Once a quarter of the window is free, the credit does not wait for a commit, or the consumer could run out of work.
	if 4*room.freedMessages >= s.options.Window || 4*room.freedBytes >= s.options.WindowBytes {
		s.reporter.sendNow()
	} else {
		s.reporter.sendSoon()
	}
}

// Discard rejects a message that has been taken and cannot be read, as if the application had never been given it.
// It reports false for a dead letter, which the application must get all the same, or nobody could ever remove it.
func (h *Holding) Discard(reason string) bool {
	s := h.Slab.consumer
	if s.options.Dead {
		return false
	}
	s.taken--
	h.Settle(Verdict{Kind: wire.Reject, Reason: reason})
	return true
}

// say notes a verdict for the group's next report.
func (h *Holding) say(verdict Verdict) {
	h.Slab.group.verdicts.add(h.Offset, verdict, h.Slab.Charges)
}

func (h *Holding) leavePrefetch() {
	s := h.Slab.consumer
	s.holdings.prefetched--
	h.Slab.prefetched--
	if h.Slab.prefetched == 0 && (s.options.Polled || s.options.Forwards) {
		s.handler.Drained(h.Slab)
	}
}

// drop ends the holding, and frees its part of the window.
func (h *Holding) drop(state holdingState) {
	slab, s := h.Slab, h.Slab.consumer
	if h.state == prefetched {
		h.leavePrefetch()
		// Nobody will read the message, and its slab may live on for the others.
		h.Encoded = nil
	}
	h.state = state
	if slab.Suspect {
		s.holdings.suspects--
	}
	s.holdings.messages--
	s.holdings.bytes -= int(h.size)
	slab.unsettled--
	if slab.unsettled == 0 {
		slab.group.removeSlab(slab)
	}
	s.wakeTrial()
}

// takeAway ends the holding against the application's will.
func (h *Holding) takeAway(cause error) {
	h.Slab.consumer.handler.TakenAway(h, cause)
	h.drop(lost)
}

// Slab is the messages that came for a consumer in one frame. Their holdings share one allocation.
type Slab struct {
	wire.Stamp
	// Time is when the messages were stored, in Unix nanoseconds.
	Time  int64
	Group wire.GroupID
	// Bytes is the size of the encoded messages.
	Bytes    int
	Holdings []Holding
	// Tag is for the consumer's owner.
	Tag any

	consumer *Consumer
	group    *consumerGroup
	// index is the slab's place in its group's list.
	index  int
	urgent bool
	// The first passed holdings are known not to be prefetched.
	passed, prefetched, unsettled int
	// single spares a slab of one message a second allocation.
	single [1]Holding
}

func newSlab(g *consumerGroup, frame *wire.Deliver, target wire.Target, count, size int) *Slab {
	slab := &Slab{Stamp: target.Stamp, Time: frame.Time, Group: g.id, Bytes: size, consumer: g.consumer, group: g, prefetched: count, unsettled: count}
	slab.Holdings = slab.single[:0]
	if count > 1 {
		slab.Holdings = make([]Holding, 0, count)
	}
	for offset, encoded := range frame.Parcel.Messages(target.Offsets) {
		slab.Holdings = append(slab.Holdings,
			Holding{Offset: offset, Encoded: encoded, Slab: slab, size: int32(len(encoded)), Index: int32(len(slab.Holdings))})
	}
	return slab
}

// holdings counts the messages that a consumer has been sent and has not settled, in all its groups, and orders those that are prefetched.
type holdings struct {
	// unread has the slabs that are not wholly taken: the urgent ones, and then the others, each in the order of arrival.
	unread []*Slab

	messages, bytes, prefetched, suspects int
	// freedMessages and freedBytes are the room that has not been reported.
	freedMessages, freedBytes int
}

func (h *holdings) add(slab *Slab, heedUrgency bool) {
	count := len(slab.Holdings)
	h.messages += count
	h.bytes += slab.Bytes
	h.prefetched += count
	if slab.Suspect {
		h.suspects += count
	}
	// The primary sends urgent and ordinary messages apart, so the first speaks for all.
	var first wire.Message
	first.Decode(slab.Holdings[0].Encoded)
	slab.urgent = first.Urgent && heedUrgency
	at := len(h.unread)
	if slab.urgent {
		at = sort.Search(at, func(i int) bool { return !h.unread[i].urgent })
	}
	h.unread = slices.Insert(h.unread, at, slab)
}

// noneTaken reports whether the application has settled all that it has taken.
func (h *holdings) noneTaken() bool { return h.messages == h.prefetched }

// first is the prefetched message that is next in order, or nil.
func (h *holdings) first() *Holding {
	for len(h.unread) > 0 {
		for slab := h.unread[0]; slab.passed < len(slab.Holdings); slab.passed++ {
			if next := &slab.Holdings[slab.passed]; next.state == prefetched {
				return next
			}
		}
		h.unread[0] = nil
		h.unread = h.unread[1:]
	}
	return nil
}
