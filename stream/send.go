package stream

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// maxFrameRanges keeps the list of who gets what within the room that a frame has beside its messages.
const maxFrameRanges = 128 << 10

// target is the messages of a span that are for one reader.
type target struct {
	reader  *reader
	offsets wire.Ranges
}

// addressed has the channels that have targets for the span that is being sent.
type addressed []*channel

func (a *addressed) add(r *reader, offsets wire.Ranges) {
	c := r.channel
	if len(c.targets) == 0 {
		*a = append(*a, c)
	}
	c.targets = append(c.targets, target{r, offsets})
}

// take yields each channel with its targets, and forgets them.
func (a *addressed) take(yield func(*channel, []target) bool) {
	for _, c := range *a {
		yield(c, c.targets)
		c.targets = slices.Delete(c.targets, 0, len(c.targets))
	}
	*a = slices.Delete(*a, 0, len(*a))
}

// send gives a channel's targets their messages of a span. One frame has the bytes once, whatever the number of targets.
func (h *Hop) send(c *channel, span *wire.Span, kind wire.SpanKind, targets []target) {
	if c.hasNotice() {
		h.sendNotice(c)
	}
	for len(targets) > 0 {
		frame := *span
		frame.Channel, frame.Kind, frame.Floor = c.child.Channel(), kind, h.cache.floor
		frame.Carried, frame.Targets = nil, make([]wire.SpanTarget, 0, len(targets))
		ranges, deliveries := 0, 0
		for ; len(targets) > 0 && ranges < maxFrameRanges; targets = targets[1:] {
			r, offsets := targets[0].reader, targets[0].offsets
			frame.Targets = append(frame.Targets, wire.SpanTarget{Reader: r.id, Offsets: offsets})
			ranges += 2 + len(offsets)
			deliveries += h.charge(r, span, offsets)
		}
		frame.Carried = unionOf(frame.Targets)
		if len(targets) > 0 {
			// Only the last frame may move the readers that it does not name.
			frame.Kind = wire.SpanCatchUp
		}
		c.child.SendSpan(h.now, &frame, deliveries)
		h.slot.Budget().Spend(work.Microsecond + work.Items(ranges/2))
	}
}

// charge notes that a reader is given some messages, and returns the number of deliveries that they make.
func (h *Hop) charge(r *reader, span *wire.Span, offsets wire.Ranges) (deliveries int) {
	if len(offsets) == 0 {
		return 0
	}
	r.sentEnd = offsets[len(offsets)-1].End
	h.trackLease(r)
	if r.relay {
		return offsets.Len()
	}
	r.sent += span.Cost(offsets)
	return offsets.Len() * r.subscribers
}

// unionOf merges by halves, since there may be very many targets.
func unionOf(targets []wire.SpanTarget) wire.Ranges {
	if len(targets) == 1 {
		return targets[0].Offsets
	}
	a, b := unionOf(targets[:len(targets)/2]), unionOf(targets[len(targets)/2:])
	if slices.Equal(a, b) {
		return a
	}
	return a.Union(b)
}
