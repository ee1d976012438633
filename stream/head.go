package stream

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// headScan is the work on the oldest new span.
type headScan struct {
	matching
	addressed addressed
}

// deliverNew gives a new span to the readers that are following, and adds it to the cache. It reports false if it must be
// called again. Its work grows with the readers that match, and not with the others.
func (h *Hop) deliverNew(span *wire.Span) (done bool) {
	h.moveHead(span.Covers.First, 0)
	scan := &h.head
	if !scan.advance(span, &h.classes.filtered, h.slot.Budget()) {
		return false
	}
	// A reader without credit, or whose link is too slow, stays behind. It catches up later, so it loses nothing and holds nobody up.
	var slow []*reader
	if everything := h.classes.byKey[classKey{}]; everything != nil {
		scan.reached = append(scan.reached, everything)
	}
	for _, c := range scan.reached {
		offsets := scan.of(c, span)
		for _, r := range c.following {
			if r.hasCredit() {
				scan.addressed.add(r, offsets)
			} else {
				slow = append(slow, r)
			}
		}
	}
	scan.matching = matching{}
	for _, r := range slow {
		h.leaveBehind(r)
	}
	for c, targets := range scan.addressed.take {
		if c.child.TakesLive(span.Memory) {
			h.send(c, span, wire.SpanHead, targets)
			c.told = span.Covers.End
			continue
		}
		for _, t := range targets {
			slow = h.passBy(t.reader, span.Covers.End, slow)
		}
	}
	h.pace.stored(span.Parcel.Memory())
	h.cache.append(h.now, span, h.slot.Budget())
	h.headMoved(slow)
	return true
}

// moveHead takes the head over a hole, whose messages the hop has not seen. Each following reader stays before it, and pulls it.
func (h *Hop) moveHead(head, floor uint64) {
	if head <= h.cache.head {
		h.cache.raiseFloor(floor)
		return
	}
	var followers, slow []*reader
	for _, c := range h.classes.byKey {
		followers = append(followers, c.following...)
	}
	slices.SortFunc(followers, bySerial)
	for _, r := range followers {
		slow = h.passBy(r, head, slow)
	}
	h.slot.Budget().Spend(work.Items(len(h.classes.byKey) + len(followers)))
	h.cache.skipTo(head)
	h.cache.raiseFloor(floor)
	h.headMoved(slow)
}

// passBy moves the head towards end without giving a following reader its messages. It adds the reader to slow if that leaves it behind.
func (h *Hop) passBy(r *reader, end uint64, slow []*reader) []*reader {
	if r.relay {
		r.sentEnd = end
		h.trackLease(r)
		return slow
	}
	h.leaveBehind(r)
	return append(slow, r)
}

func (h *Hop) headMoved(leftBehind []*reader) {
	for _, r := range leftBehind {
		h.schedule(r)
	}
	h.slot.Budget().Spend(readerWork * work.Units(len(leftBehind)))
	h.expectProgress()
}
