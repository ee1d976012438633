package leaf

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// AppliedWait is a writer's wait until every coherent subscriber has applied some messages, or has stopped being live.
type AppliedWait struct {
	all     *appliedWaits
	through uint64
	done    func(error)
}

// appliedWaits has an attachment's waits. They outlive its channels, and are asked again on each.
type appliedWaits struct {
	waiting []*AppliedWait
	// complete is the offset below which the server has said that the wait is over.
	complete uint64
	// origin is the latest that a channel has had.
	origin Origin
}

// AwaitApplied waits for all that the producer has receipts for. It calls done once, maybe before it returns,
// with nil or with the reason why the attachment has ended.
func (p *Producer) AwaitApplied(done func(error)) *AppliedWait {
	return p.attachment.AwaitApplied(p.storedEnd, done)
}

// StoredEnd is one past the highest offset for which one of the present producers has a receipt.
func (a *Attachment) StoredEnd() (end uint64) {
	for _, p := range a.producers {
		end = max(end, p.storedEnd)
	}
	return end
}

// AwaitApplied is [Producer.AwaitApplied] for the offsets below through, which must all be stored.
func (a *Attachment) AwaitApplied(through uint64, done func(error)) *AppliedWait {
	w := &AppliedWait{all: &a.waits, through: through, done: done}
	switch {
	case a.err != nil || w.through <= a.waits.complete:
		done(a.err)
	default:
		a.waits.waiting = append(a.waits.waiting, w)
		w.ask(&a.channel)
	}
	return w
}

func (w *AppliedWait) ask(c *channel) {
	if c.live {
		c.link.Send(&wire.AwaitApplied{Channel: c.id, Through: w.through})
	}
}

// Cancel ends the wait without a call of done.
func (w *AppliedWait) Cancel() {
	w.all.waiting = slices.DeleteFunc(w.all.waiting, func(other *AppliedWait) bool { return other == w })
}

// finish ends the waits that are over, or all of them for a reason.
func (ws *appliedWaits) finish(complete uint64, reason error) {
	ws.complete = max(ws.complete, complete)
	ws.waiting = slices.DeleteFunc(ws.waiting, func(w *AppliedWait) bool {
		over := reason != nil || w.through <= ws.complete
		if over {
			w.done(reason)
		}
		return over
	})
}

// limitWaits follows a new channel, on which the queue's offsets may have changed their meaning. What is left of the earlier messages
// then lies below head. A server that is cut off may still name an earlier generation, and its head says nothing about later messages.
func (a *Attachment) limitWaits(head uint64) {
	known, told := a.waits.origin, a.origin
	if told.Founding == known.Founding && told.Queue == known.Queue && told.Generation <= known.Generation {
		return
	}
	a.waits.origin = told
	for _, p := range a.producers {
		p.storedEnd = min(p.storedEnd, head)
	}
	for _, w := range a.waits.waiting {
		w.through = min(w.through, head)
	}
	a.waits.complete = 0
}

// noteStored keeps the end of the offsets that a receipt names. A duplicate's first copy may be a message that nobody has waited for.
func (p *Producer) noteStored(receipt *wire.Receipt, count int) {
	if fresh := count - len(receipt.Duplicates); fresh > 0 {
		p.storedEnd = max(p.storedEnd, receipt.Offset+uint64(fresh))
	}
	for _, d := range receipt.Duplicates {
		p.storedEnd = max(p.storedEnd, d.Offset+1)
	}
}
