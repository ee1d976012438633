package sim

import (
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// maxWaitingBatches stands for the buffer at which a real producer blocks.
const maxWaitingBatches = wire.MaxBatchesInFlight + 4

// producer sends batches until each has an outcome.
type producer struct {
	*client
	record  *history.Producer
	id      wire.ProducerID
	lastSeq uint64
	// batches is oldest first. The first inFlight are on the present channel.
	batches  []*batch
	inFlight int
	// round rises each time that the batches are sent again.
	round int
}

type batch struct {
	messages []history.Message
	ids      []string
	data     []byte
	// seq is 0 until the batch is first sent.
	seq uint64
}

type sentBatch struct {
	*batch
	round int
}

func (c *client) addProducer() *producer {
	c.producer = &producer{client: c, record: c.queue.record.Producer()}
	c.producer.renumber()
	return c.producer
}

func (p *producer) keepPutting() {
	p.after(p.between(ms, 800*ms), func() {
		if !p.calm {
			p.put()
			p.keepPutting()
		}
	})
}

func (p *producer) put() {
	if len(p.batches) >= maxWaitingBatches {
		return
	}
	b := new(batch)
	for range pick(p.world, 1, 1, 2, 3, 8) {
		m, traits := p.record.Put(), p.traits()
		b.messages, b.ids, b.data = append(b.messages, m), append(b.ids, traits.ID), encodeMessage(b.data, m, traits)
	}
	p.batches = append(p.batches, b)
	p.send()
}

// traits has the padding as its size.
func (p *producer) traits() history.Traits {
	q := p.queue
	traits := history.Traits{Size: p.padding(), Urgent: q.urgent && !p.domain.Ordered && p.oneIn(8)}
	if q.keys > 0 && !p.oneIn(5) {
		traits.Key = fmt.Sprint("key-", p.IntN(q.keys))
	}
	if q.ids > 0 && p.oneIn(2) {
		traits.ID = fmt.Sprint("id-", p.IntN(q.ids))
	}
	return traits
}

// padding now and then makes a put that must ask for credit, or one that is refused.
func (p *producer) padding() int {
	if p.shape.hugeMessages && !p.calm && p.oneIn(100) {
		return pick(p.world, maxMessageSize-32, maxMessageSize)
	}
	return pick(p.world, 0, 0, 20, 300)
}

func (p *producer) send() {
	for ; p.live && !p.putsStopped && p.inFlight < min(len(p.batches), wire.MaxBatchesInFlight); p.inFlight++ {
		b := p.batches[p.inFlight]
		p.counts.countIf(b.seq != 0, "resends")
		if b.seq == 0 {
			p.lastSeq++
			b.seq = p.lastSeq
		}
		p.gate.Put(wire.Put{Producer: p.id, Seq: b.seq, Count: len(b.messages), Batch: b.data}, sentBatch{b, p.round})
	}
}

func (p *producer) sendAgain() {
	p.inFlight, p.round = 0, p.round+1
	p.send()
}

func (p *producer) renumber() { p.takeID(wire.ProducerID{uint64(p.Uint32()), 0}) }

func (p *producer) takeID(id wire.ProducerID) {
	p.id, p.lastSeq, p.inFlight, p.round = id, 0, 0, p.round+1
	for _, b := range p.batches {
		b.seq = 0
	}
}

func (p *producer) answered(sent sentBatch, receipt *wire.Receipt) {
	switch {
	case sent.round != p.round:
	case sent.batch != p.batches[0]:
		p.sendAgain()
	case receipt.Outcome == wire.Stored:
		p.confirm(sent.batch, len(sent.messages), receipt)
		p.batches, p.inFlight = p.batches[1:], p.inFlight-1
	case receipt.Outcome == wire.Resend:
		p.renumber()
	case receipt.Outcome == wire.Refused:
		p.counts["refusals"]++
		p.counts.countIf(receipt.Count > 0, "batches stored in part")
		p.confirm(sent.batch, receipt.Count, receipt)
		p.finish(len(p.batches), p.record.Refused)
		p.takeID(p.id.Successor())
	default:
		p.counts["receipts of an unknown outcome"]++
		p.finish(len(p.batches), p.record.Unknown)
		p.renumber()
	}
	p.send()
}

// confirm takes the first messages out of a batch.
func (p *producer) confirm(b *batch, count int, receipt *wire.Receipt) {
	for position, m := range b.messages[:count] {
		if offset, duplicate := receipt.OffsetAt(position); duplicate {
			p.counts["duplicates"]++
			p.record.Duplicate(m, b.ids[position], offset, p.witness(p.queue.Partition).receiptTimes[receipt.Time])
		} else {
			p.counts["messages confirmed"]++
			p.record.Confirmed(m, offset)
		}
	}
	b.messages = b.messages[count:]
}

// finish gives the oldest batches their outcome.
func (p *producer) finish(count int, outcome func(history.Message)) {
	for _, b := range p.batches[:count] {
		for _, m := range b.messages {
			outcome(m)
		}
	}
	p.batches = p.batches[count:]
}

// pathLost ends the broadcasts that may have gone out, which are never sent twice.
func (p *producer) pathLost() {
	if p.queue.Domain.Mode != model.Broadcast {
		return
	}
	sent := slices.IndexFunc(p.batches, func(b *batch) bool { return b.seq == 0 })
	if sent < 0 {
		sent = len(p.batches)
	}
	p.finish(sent, p.record.Unknown)
}
