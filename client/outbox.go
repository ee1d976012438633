package client

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// eagerBatches may be on their way before a batch that is not full waits for more messages.
	eagerBatches = 2
	// fullOfBodies is the size of its bodies, uncompressed, at which a batch is full whatever its own.
	// It leaves room for the largest message.
	fullOfBodies = wire.MaxBatchBytes - wire.MaxBodyBytes
)

// outbox is a producer's batches that have no outcome yet.
type outbox struct {
	id      wire.ProducerID
	lastSeq uint64
	// batches is oldest first. The first inFlight are on the present channel. The last takes messages unless it is sealed.
	batches  []*batch
	inFlight int
	bytes    int
	// round rises each time that the batches are sent again, so that one hole causes one resend.
	round uint64
	// sizeHint is the size of the last batch, and so a good guess for the next.
	sizeHint int
}

type batch struct {
	data   []byte
	count  int
	since  time.Time
	sealed bool
	// bodyBytes is the size of its bodies before compression.
	bodyBytes int
	// large is the charge for a large message, in a door's client.
	large *budget.Block
	// seq is 0 until the batch is first sent.
	seq uint64

	// err and receipt are set before done is closed. With an error, the first receipt.Count messages are stored.
	done    chan struct{}
	err     error
	receipt wire.Receipt
}

// sentBatch is what a receipt is matched to.
type sentBatch struct {
	producer *Producer
	batch    *batch
	round    uint64
}

func randomProducerID() wire.ProducerID {
	var random [16]byte
	rand.Read(random[:])
	return wire.ProducerID{binary.LittleEndian.Uint64(random[:]), binary.LittleEndian.Uint64(random[8:])}
}

// renumber takes a new ID. No batch that remains may have been stored under the old one.
func (o *outbox) renumber(id wire.ProducerID) {
	o.id, o.lastSeq = id, 0
	o.inFlight, o.round = 0, o.round+1
	for _, b := range o.batches {
		b.seq = 0
	}
}

// seal makes the next message begin a batch.
func (o *outbox) seal() {
	if len(o.batches) > 0 {
		o.batches[len(o.batches)-1].sealed = true
	}
}

// add encodes a message onto the last batch, or onto a new one if that would grow beyond batchBytes.
func (p *Producer) add(m *wire.Message, batchBytes int) Pending {
	o := &p.outbox
	if last := len(o.batches) - 1; last >= 0 && len(o.batches[last].data)+len(m.Body) > batchBytes {
		o.batches[last].sealed = true
	}
	if last := len(o.batches) - 1; last < 0 || o.batches[last].sealed {
		fresh := &batch{since: time.Now(), done: make(chan struct{})}
		if last >= 0 {
			fresh.data = make([]byte, 0, o.sizeHint)
		}
		o.batches = append(o.batches, fresh)
	}
	b := o.batches[len(o.batches)-1]
	before := len(b.data)
	b.data, b.count, b.bodyBytes = m.Append(b.data), b.count+1, b.bodyBytes+m.BodySize()
	o.bytes += len(b.data) - before
	b.charge(p.attachment.client.memory.puts, len(b.data)-before)
	b.sealed = b.count == wire.MaxBatchMessages || len(b.data) >= batchBytes || b.bodyBytes >= fullOfBodies
	return Pending{b, b.count - 1}
}

func (p *Producer) send() {
	o, a := &p.outbox, p.attachment
	for a.live && !a.putsStopped && o.inFlight < min(len(o.batches), wire.MaxBatchesInFlight) {
		b := o.batches[o.inFlight]
		if !b.sealed && o.inFlight >= eagerBatches {
			return
		}
		b.sealed = true
		if b.seq == 0 {
			o.lastSeq++
			b.seq, o.sizeHint = o.lastSeq, min(len(b.data), p.options.BatchBytes)+len(b.data)/b.count%4096
		}
		o.inFlight++
		a.gate.Put(wire.Put{Producer: o.id, Seq: b.seq, Count: b.count, Batch: b.data}, sentBatch{p, b, o.round})
	}
}

func (p *Producer) sendAgain() {
	p.outbox.inFlight, p.outbox.round = 0, p.outbox.round+1
	p.send()
}

func (p *Producer) answered(sent sentBatch, receipt *wire.Receipt) {
	o := &p.outbox
	if sent.round != o.round {
		return
	}
	switch {
	case sent.batch != o.batches[0]:
		// Receipts come in order, so an earlier put was lost on its way.
		p.sendAgain()
	case receipt.Outcome == wire.Stored:
		sent.batch.receipt = *receipt
		p.finish(1, nil)
		o.inFlight--
	case receipt.Outcome == wire.Resend:
		// All before this batch are confirmed, so the partition has forgotten the producer, which has long been idle.
		o.renumber(randomProducerID())
	case receipt.Outcome == wire.Refused:
		sent.batch.receipt = *receipt
		p.finish(len(o.batches), publicError(receipt.Error))
		o.renumber(o.id.Successor())
	case p.options.onLostPath == doorway.Repeat && receipt.Error == nil:
		// The primary has sent this batch before, and no longer knows to how many.
		sent.batch.receipt = wire.Receipt{Matched: make([]int, sent.batch.count)}
		p.finish(1, nil)
		o.inFlight--
	case receipt.Error != nil:
		p.giveUp(len(o.batches), unknown(nil, "%s", receipt.Error.Text))
	default:
		p.giveUp(len(o.batches), unknown(nil, "the primary no longer remembers this put"))
	}
	p.send()
}

// finish gives the oldest batches their outcome.
func (p *Producer) finish(count int, err error) {
	o := &p.outbox
	for _, b := range o.batches[:count] {
		o.bytes -= len(b.data)
		if err != nil {
			p.noteFailure(err, b.count-b.receipt.Count)
		}
		b.release(p.attachment.client.memory.puts)
		b.data, b.err = nil, err
		close(b.done)
	}
	clear(o.batches[:count])
	o.batches = o.batches[count:]
}

func (p *Producer) giveUp(count int, err error) {
	p.finish(count, err)
	p.outbox.renumber(randomProducerID())
}

// everSent counts the batches that the primary may have seen.
func (o *outbox) everSent() int {
	if unsent := slices.IndexFunc(o.batches, func(b *batch) bool { return b.seq == 0 }); unsent >= 0 {
		return unsent
	}
	return len(o.batches)
}

// pathLost ends the broadcasts that may have gone out, which are never sent twice. The producer keeps its ID,
// so that one of them which arrives late cannot overtake those that follow.
func (p *Producer) pathLost(reason string) {
	sent := p.outbox.everSent()
	if p.attachment.queue.Domain.Mode != model.Broadcast || sent == 0 || p.options.onLostPath == doorway.Repeat {
		return
	}
	p.finish(sent, unknown(nil, "the broadcast may have gone out when %s", reason))
	switch {
	case p.options.StopAtFailure:
		p.finish(len(p.outbox.batches), p.err)
	case p.options.onLostPath == doorway.Stop:
		p.fail(unreachable(nil, "the broadcast was not sent, since %s", reason))
	}
}

func (p *Producer) expire(now time.Time) {
	if o := &p.outbox; len(o.batches) > 0 && now.Sub(o.batches[0].since) > wire.PutDeadline {
		p.giveUp(len(o.batches), unknown(nil, "no receipt came from %s in %v", p.attachment.name, wire.PutDeadline))
	}
}

func (p *Producer) fail(reason error) {
	p.err = reason
	p.finish(p.outbox.everSent(), unknown(nil, "no receipt came before the producer ended: %v", reason))
	p.giveUp(len(p.outbox.batches), reason)
}
