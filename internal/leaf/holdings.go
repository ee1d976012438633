package leaf

import (
	"slices"
	"sort"

	"github.com/ramify-mq/ramify/internal/wire"
)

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
			Holding{Offset: offset, Encoded: encoded, Slab: slab, size: int32(len(encoded)), index: int32(len(slab.Holdings))})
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
