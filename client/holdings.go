package client

import (
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// holdings is the messages that a consumer has been sent and has not settled.
type holdings struct {
	// slabs has every slab with an unsettled message, in no order. unread has those not wholly taken, in order.
	slabs  map[*slab]struct{}
	unread []*slab

	messages, bytes, prefetched int
	// receivedMessages and receivedBytes are totals on the present channel.
	receivedMessages, receivedBytes int64
}

// slab is the deliveries that came together, and share one allocation.
type slab struct {
	consumer   *Consumer
	tenure     context.Context
	generation uint64
	deliveries []Delivery
	// The first taken deliveries have been given to the application, or skipped.
	taken, unsettled int
}

func (s *Consumer) deliver(frame *wire.Deliver, target wire.Target) {
	if s.closing() {
		return
	}
	h, count, size := &s.holdings, target.Offsets.Len(), frame.Parcel.Size(target.Offsets)
	batch := &slab{consumer: s, tenure: s.tenure, generation: s.attachment.queue.Generation,
		deliveries: make([]Delivery, 0, count), unsettled: count}
	stored := time.Unix(0, frame.Time)
	for offset, encoded := range frame.Parcel.Messages(target.Offsets) {
		batch.deliveries = append(batch.deliveries,
			Delivery{Offset: offset, Time: stored, Attempt: int(target.Failures) + 1, slab: batch, encoded: encoded})
	}
	if h.slabs == nil {
		h.slabs = map[*slab]struct{}{}
	}
	h.slabs[batch], h.unread = struct{}{}, append(h.unread, batch)
	h.messages, h.bytes, h.prefetched = h.messages+count, h.bytes+size, h.prefetched+count
	h.receivedMessages, h.receivedBytes = h.receivedMessages+int64(count), h.receivedBytes+int64(size)
	if count == 1 {
		s.arrived.Signal()
	} else {
		s.arrived.Broadcast()
	}
}

// next takes the oldest prefetched delivery, or returns nil.
func (h *holdings) next() *Delivery {
	for len(h.unread) > 0 {
		batch := h.unread[0]
		d := &batch.deliveries[batch.taken]
		if batch.taken++; batch.taken == len(batch.deliveries) {
			h.unread[0], h.unread = nil, h.unread[1:]
		}
		if d.state == prefetched {
			d.state = taken
			h.prefetched--
			return d
		}
	}
	return nil
}

// release ends the holding of a delivery, and frees its part of the window.
func (h *holdings) release(d *Delivery, state deliveryState) {
	if d.state == prefetched {
		h.prefetched--
	}
	d.state = state
	h.messages, h.bytes = h.messages-1, h.bytes-len(d.encoded)
	if d.slab.unsettled--; d.slab.unsettled == 0 {
		delete(h.slabs, d.slab)
	}
}

func (h *holdings) all(yield func(*Delivery) bool) {
	for batch := range h.slabs {
		for i := range batch.deliveries {
			if d := &batch.deliveries[i]; d.held() && !yield(d) {
				return
			}
		}
	}
}

func (h *holdings) drop() {
	for d := range h.all {
		h.release(d, lost)
	}
	h.unread = nil
}

func (h *holdings) offsets() wire.Ranges {
	offsets := make([]uint64, 0, h.messages)
	for d := range h.all {
		offsets = append(offsets, d.Offset)
	}
	return sortedRanges(offsets)
}

func sortedRanges(offsets []uint64) wire.Ranges {
	slices.Sort(offsets)
	return wire.RangesOf(offsets...)
}

func (s *Consumer) recall(offsets wire.Ranges) {
	for d := range s.holdings.all {
		if offsets.Has(d.Offset) {
			s.holdings.release(d, lost)
			s.verdicts.add(d.Offset, wire.Return, 0)
		}
	}
	s.attachment.reporter.touch(s.id)
	s.attachment.reportNow()
}

// demand is the consumer's room, as totals on the present channel.
func (s *Consumer) demand() wire.Demand {
	h := &s.holdings
	messages, bytes := s.options.Window-h.messages, s.options.WindowBytes-h.bytes
	if s.options.Limit > 0 {
		messages = min(messages, s.options.Limit-s.taken-h.prefetched)
	}
	demand := wire.Demand{Group: s.id, Consumers: 1,
		Messages: max(h.receivedMessages+int64(messages), 0), Bytes: max(h.receivedBytes+int64(bytes), 0)}
	if messages > 0 && bytes > 0 {
		demand.Weight = 1
	}
	return demand
}
