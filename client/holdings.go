package client

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
)

// holdings is the messages that a consumer has been sent and has not settled, in all its groups.
type holdings struct {
	// unread has the slabs that are not wholly taken, in order but for the urgent ones, which come first.
	unread []*slab

	messages, bytes, prefetched, suspects int
	// freedMessages and freedBytes are the room that has not been reported.
	freedMessages, freedBytes int
}

// slab is the deliveries that came together, and share one allocation.
type slab struct {
	consumer        *Consumer
	group           *consumerGroup
	charges         uint32
	suspect, urgent bool
	deliveries      []Delivery
	// The first passed deliveries are no longer prefetched.
	passed, unsettled int
	// memory is held, in a door's client, while some of the deliveries are charged.
	memory  *budget.Block
	charged int
}

func (g *consumerGroup) deliver(frame *wire.Deliver, target wire.Target) {
	s := g.consumer
	h, count, size := &s.holdings, target.Offsets.Len(), frame.Parcel.Size(target.Offsets)
	g.receivedMessages, g.receivedBytes = g.receivedMessages+int64(count), g.receivedBytes+int64(size)
	if !g.wantsMessages() || s.hung {
		for offset := range target.Offsets.Offsets {
			g.verdicts.addOther(verdict{kind: wire.Return}, offset)
		}
		g.touch()
		s.attachment.reportNow()
		return
	}
	batch := &slab{consumer: s, group: g, charges: target.Charges, suspect: target.Suspect, deliveries: make([]Delivery, count), unsettled: count}
	stored, at := time.Unix(0, frame.Time), 0
	for offset, encoded := range frame.Parcel.Messages(target.Offsets) {
		d := &batch.deliveries[at]
		d.Offset, d.Time, d.Attempt, d.Epoch, d.Reason = offset, stored, int(target.Failures)+1, target.Epoch, target.Reason
		d.slab, d.encoded, d.size, at = batch, encoded, int32(len(encoded)), at+1
	}
	batch.charge(size)
	if g.slabs == nil {
		g.slabs = map[*slab]struct{}{}
	}
	g.slabs[batch] = struct{}{}
	h.enqueue(batch, !s.options.Dead && !s.attachment.queue.Domain.Ordered)
	h.messages, h.bytes, h.prefetched = h.messages+count, h.bytes+size, h.prefetched+count
	if batch.suspect {
		h.suspects += count
	}
	if s.options.polled {
		s.watchSurplus()
	} else if count == 1 {
		s.arrived.Signal()
	} else {
		s.arrived.Broadcast()
	}
}

// enqueue looks at one message only, since the primary sends urgent and ordinary ones apart.
func (h *holdings) enqueue(batch *slab, heedUrgency bool) {
	var first wire.Message
	first.Decode(batch.deliveries[0].encoded)
	at := len(h.unread)
	batch.urgent = first.Urgent && heedUrgency
	if batch.urgent {
		at, _ = slices.BinarySearchFunc(h.unread, 0, func(other *slab, _ int) int {
			if other.urgent {
				return -1
			}
			return 1
		})
	}
	h.unread = slices.Insert(h.unread, at, batch)
}

// first is the prefetched delivery whose turn it is, or nil.
func (h *holdings) first() *Delivery {
	for ; len(h.unread) > 0; h.unread[0], h.unread = nil, h.unread[1:] {
		for batch := h.unread[0]; batch.passed < len(batch.deliveries); batch.passed++ {
			if d := &batch.deliveries[batch.passed]; d.state == prefetched {
				return d
			}
		}
	}
	return nil
}

// drop ends the holding of a delivery, and frees its part of the window.
func (d *Delivery) drop(state deliveryState) {
	s := d.slab.consumer
	h := &s.holdings
	if d.state == prefetched {
		h.prefetched--
		// Nobody will read it, and its slab may live on for the others.
		d.encoded = nil
	}
	d.state = state
	if d.slab.suspect {
		h.suspects--
	}
	h.messages, h.bytes = h.messages-1, h.bytes-int(d.size)
	d.release()
	d.slab.unsettled--
	if d.slab.unsettled == 0 {
		delete(d.slab.group.slabs, d.slab)
	}
	s.trial.wake(s)
}

// takeAway is drop against the application's will.
func (d *Delivery) takeAway(cause error) {
	d.worker.interrupt(cause)
	d.drop(lost)
}

func (g *consumerGroup) held(yield func(*Delivery) bool) {
	for batch := range g.slabs {
		for i := range batch.deliveries {
			if d := &batch.deliveries[i]; d.held() && !yield(d) {
				return
			}
		}
	}
}

func (g *consumerGroup) dropHoldings() {
	for d := range g.held {
		d.takeAway(ErrNotHeld)
	}
}

func (g *consumerGroup) offsets() wire.Ranges {
	var offsets []uint64
	for d := range g.held {
		offsets = append(offsets, d.Offset)
	}
	return sortedRanges(offsets)
}

func (g *consumerGroup) recall(offsets wire.Ranges) {
	for d := range g.held {
		if offsets.Has(d.Offset) {
			d.takeAway(ErrNotHeld)
			g.verdicts.add(d, verdict{kind: wire.Return})
		}
	}
	// An application that takes nothing would otherwise keep all that ever expired here.
	h := &g.consumer.holdings
	h.unread = slices.DeleteFunc(h.unread, func(batch *slab) bool { return batch.unsettled == 0 })
	g.touch()
	g.consumer.current().touch()
	g.consumer.attachment.reportNow()
}

// returnPrefetched leaves the report to its caller. Only the current group has such messages.
func (s *Consumer) returnPrefetched() {
	for d := s.holdings.first(); d != nil; d = s.holdings.first() {
		d.drop(lost)
		d.slab.group.verdicts.add(d, verdict{kind: wire.Return})
	}
}
