package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// maxWaitingBatches stands for the buffer at which a real producer blocks.
const maxWaitingBatches = wire.MaxBatchesInFlight + 4

// producer is the part of an application that puts messages, and records the outcome of each.
type producer struct {
	*client
	// core is nil until the queue has been opened.
	core   *leaf.Producer
	record *history.Producer
	// pending has the messages without an outcome, oldest first.
	pending []pendingPut
	// lastErr is the outcome of the latest batch that has one.
	lastErr error
	// confirmedEnd is one past the highest offset of its receipts. awaitedEnd is what that was at its last wait, and waits counts those under way.
	confirmedEnd, awaitedEnd uint64
	waits                    int
}

type pendingPut struct {
	message history.Message
	id      string
}

func (c *client) addProducer() *producer {
	p := &producer{client: c, record: c.queue.record.Producer()}
	c.producer = p
	c.onceOpened(func() {
		p.core = c.attachment.NewProducer(leaf.ProducerOptions{BatchBytes: pick(c.world, 100, 1<<10, 1<<20)}, p.finished)
	})
	return p
}

func (p *producer) keepPutting() {
	p.after(p.between(ms, 800*ms), func() {
		if !p.calm {
			p.put()
			p.keepPutting()
		}
	})
}

// put sends a few messages.
func (p *producer) put() {
	p.onceOpened(func() {
		if len(p.core.Batches()) >= maxWaitingBatches {
			return
		}
		for range pick(p.world, 1, 1, 2, 3, 8) {
			p.add(p.traits())
		}
		p.core.Send()
	})
}

func (p *producer) add(traits history.Traits) {
	m := p.record.Put()
	p.pending = append(p.pending, pendingPut{m, traits.ID})
	p.core.Add(newMessage(m, traits))
}

// traits draws a message's key, ID, urgency and schedule, and whether it is a delete. Its Size is that of its padding.
func (p *producer) traits() history.Traits {
	q := p.queue
	traits := history.Traits{Size: p.padding(), Urgent: q.urgent && !p.attachment.Queue().Domain.Ordered && p.oneIn(8)}
	if q.keys > 0 && !p.oneIn(5) {
		traits.Key = fmt.Sprint("key-", p.IntN(q.keys))
	}
	if q.ids > 0 && p.oneIn(2) {
		traits.ID = fmt.Sprint("id-", p.IntN(q.ids))
	}
	if q.deletes && p.oneIn(4) {
		traits.Delete, traits.Size = true, 0
	}
	if q.scheduleOneIn > 0 && p.oneIn(q.scheduleOneIn) {
		traits.Schedule = p.schedule()
	}
	return traits
}

// schedule draws a delay or a date. Some dates have passed, and some messages share their time.
// A real client sends none below level 5. This one sometimes does, and the primary must refuse it.
func (p *producer) schedule() wire.Schedule {
	wait := pick(p.world, p.between(1, 20*ms), 200*ms, p.between(ms, 600*ms), p.between(ms, 3000*ms))
	switch {
	case p.attachment.Level() < model.Level5 && !p.oneIn(8):
		return wire.Schedule{}
	case p.calm:
		wait = min(wait, 200*ms)
	case p.queue.distant && p.oneIn(8):
		wait = time.Hour
	}
	if p.oneIn(3) {
		return wire.Schedule{NotBefore: epoch.Add(p.now + wait).Truncate(100 * ms).UnixNano()}
	}
	return wire.Schedule{Delay: wait}
}

// padding now and then makes a put that must ask for credit, or one that is refused.
func (p *producer) padding() int {
	if p.shape.hugeMessages && !p.calm && p.oneIn(100) {
		return pick(p.world, maxMessageSize-32, maxMessageSize)
	}
	if p.queue.bulky && p.oneIn(4) {
		return maxMessageSize * 3 / 4
	}
	return pick(p.world, 0, 0, 20, 300)
}

// finished records the outcome of the oldest batch. Any error but an unknown outcome is a promise that a message is not stored.
func (p *producer) finished(b *leaf.Batch) {
	p.lastErr = b.Err
	refused := errors.Is(b.Err, leaf.ErrRefused)
	p.counts.countIf(refused, "refusals")
	p.counts.countIf(leaf.CodeOf(b.Err) == model.CodeVersion, "refusals for the level")
	p.counts.countIf(refused && b.Receipt.Count > 0, "batches stored in part")
	for position, put := range p.pending[:b.Count] {
		switch {
		case b.Err == nil || position < b.Receipt.Count:
			p.confirmed(put, &b.Receipt, position)
		case errors.Is(b.Err, leaf.ErrOutcomeUnknown):
			p.record.Unknown(put.message)
		default:
			p.record.Refused(put.message)
		}
	}
	p.pending = p.pending[b.Count:]
}

func (p *producer) confirmed(put pendingPut, receipt *wire.Receipt, position int) {
	offset, duplicate := receipt.OffsetAt(position)
	p.confirmedEnd = max(p.confirmedEnd, offset+1)
	p.queue.confirmedEnd = max(p.queue.confirmedEnd, offset+1)
	if duplicate {
		p.counts["duplicates"]++
		p.record.Duplicate(put.message, put.id, offset, p.witness(p.queue.Partition).receiptTimes[receipt.Time])
	} else {
		p.counts["messages confirmed"]++
		p.record.Confirmed(put.message, offset)
	}
}
