package leaf

import (
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// eagerBatches is how many batches may be on their way before one that is not full waits for more messages.
const eagerBatches = 2

// OnLostPath is what a producer does when the path of its broadcast fails while puts have no receipts.
// Puts to a queue that stores its messages are always sent again.
type OnLostPath int

const (
	// Continue ends the puts that were sent as unknown, and sends the others on the next path.
	Continue OnLostPath = iota
	// Stop ends the puts that were sent as unknown, and the producer with them. The others are never sent.
	Stop
	// Repeat sends them all again. The same primary recognises one that it has broadcast and drops it, and its receipt
	// then counts no subscribers. A new primary broadcasts it.
	Repeat
)

// ProducerOptions tunes a Producer.
type ProducerOptions struct {
	// BatchBytes is the size at which a batch is full.
	BatchBytes int
	// StopAtFailure refuses every put after one that failed, so that the queue never has a hole in the producer's order.
	StopAtFailure bool
	OnLostPath    OnLostPath
	// ID, unless zero, is for a user that numbers the batches itself, and may have sent them through another client too.
	// FirstSeq is then the number of the first batch here. Such a producer needs StopAtFailure, and stops where another would take a new ID.
	ID       wire.ProducerID
	FirstSeq uint64
}

// ErrForgotten ends the batches of a producer with an ID of its user's choice. They are not stored, and need a new ID.
var ErrForgotten = NewError("the cluster no longer remembers the producer, so its puts are not stored: send them again under its next epoch", ErrRefused)

// fullOfBodies is the size of its bodies, uncompressed, at which a batch is full whatever its own size.
// It leaves room for the largest message.
const fullOfBodies = wire.MaxBatchBytes - wire.MaxBodyBytes

// fullOfScheduled is the count at which a batch of scheduled messages is full. Each copy indexes every one of them,
// and a put to another queue of the partition waits for all the batches that are on their way.
const fullOfScheduled = 512

// Batch is the messages that a producer sends in one put.
type Batch struct {
	// Tag is for the producer's owner.
	Tag any
	// Count is the number of messages.
	Count int
	// Receipt and Err are the outcome, and never change once the batch has finished.
	// The first Receipt.Count messages are stored even if there is an error.
	Receipt wire.Receipt
	Err     error

	data []byte
	// bodyBytes is the size of the bodies before compression.
	bodyBytes int
	// sealed says that the batch takes no more messages.
	sealed bool
	// seq is 0 until the batch is first sent under the producer's present ID.
	seq uint64
	// deadline is when the producer gives up.
	deadline time.Duration
}

// Size is the bytes of the encoded messages. They are freed once the owner has been told the outcome.
func (b *Batch) Size() int { return len(b.data) }

// sentBatch is one sending of a batch, which a receipt answers.
type sentBatch struct {
	producer *Producer
	batch    *Batch
	// resends is the producer's count at the time.
	resends uint64
}

// Producer sends batches until each has an outcome. The primary stores a batch only if its number follows the last that it has
// of the producer's ID, so a batch can be resent freely and is never stored twice or out of order.
type Producer struct {
	attachment *Attachment
	options    ProducerOptions
	finished   func(*Batch)
	// err is why the producer takes no more puts. stop is the error that StopAtFailure gave it, if any.
	// Resume can clear err only while it is that error.
	err, stop error

	id      wire.ProducerID
	lastSeq uint64
	// batches has those without an outcome, oldest first. The first inFlight are on the present channel.
	batches  []*Batch
	inFlight int
	bytes    int
	// resends rises whenever the producer starts again from its oldest batch. Receipts for earlier sendings are then ignored,
	// so that one lost put causes one resend.
	resends uint64
	// sizeHint is the size of the last batch, and so a good guess for the next.
	sizeHint int
	// storedEnd is one past the highest offset that a receipt has named.
	storedEnd uint64
}

// NewProducer adds a producer. finished is told each batch that has its outcome, in their order.
func (a *Attachment) NewProducer(options ProducerOptions, finished func(*Batch)) *Producer {
	p := &Producer{attachment: a, options: options, finished: finished, id: options.ID, lastSeq: options.FirstSeq - 1}
	if !p.numberedByUser() {
		p.renumber(p.randomID())
	}
	a.producers = append(a.producers, p)
	return p
}

func (p *Producer) numberedByUser() bool { return p.options.ID != wire.ProducerID{} }

// Err is why nothing more may be added, or nil.
func (p *Producer) Err() error { return p.err }

// Batches lists those without an outcome, oldest first. The list is valid until the next call that changes the attachment.
func (p *Producer) Batches() []*Batch { return p.batches }

// Bytes is the size of those batches.
func (p *Producer) Bytes() int { return p.bytes }

// Add encodes a message that the caller has checked, and returns its batch and its position there. Send must follow.
func (p *Producer) Add(m *wire.Message) (b *Batch, position int) {
	return p.add(m, p.options.BatchBytes)
}

// AddTogether is Add for messages that share their batch with no others, however small the producer's batches are.
func (p *Producer) AddTogether(messages []wire.Message, added func(b *Batch, position int)) {
	p.seal()
	for i := range messages {
		added(p.add(&messages[i], fullOfBodies))
	}
	p.seal()
}

// AddBatch makes exactly one batch of some messages, which the caller has checked to fit in one. Send must follow.
func (p *Producer) AddBatch(messages []wire.Message) *Batch {
	b := p.beginBatch()
	for i := range messages {
		b.data = messages[i].Append(b.data)
	}
	b.Count, b.sealed = len(messages), true
	p.bytes += len(b.data)
	return b
}

func (p *Producer) beginBatch() *Batch {
	p.seal()
	b := &Batch{deadline: p.attachment.alarm.set(p.attachment.host.Now() + wire.PutDeadline)}
	p.batches = append(p.batches, b)
	return b
}

// seal makes the next message begin a batch.
func (p *Producer) seal() {
	if len(p.batches) > 0 {
		p.batches[len(p.batches)-1].sealed = true
	}
}

// add encodes a message onto the last batch or a new one, and seals that batch if it is full.
func (p *Producer) add(m *wire.Message, maxBytes int) (b *Batch, position int) {
	if len(p.batches) > 0 {
		b = p.batches[len(p.batches)-1]
	}
	if b == nil || b.sealed || len(b.data)+len(m.Body)+len(m.Props) > maxBytes {
		b = p.beginBatch()
		if len(p.batches) > 1 {
			b.data = make([]byte, 0, p.sizeHint)
		}
	}
	before := len(b.data)
	b.data = m.Append(b.data)
	b.Count++
	b.bodyBytes += m.BodySize()
	b.sealed = b.Count == wire.MaxBatchMessages || len(b.data) >= maxBytes || b.bodyBytes >= fullOfBodies || b.Count >= fullOfScheduled && m.Scheduled()
	p.bytes += len(b.data) - before
	return b, b.Count - 1
}

// Send sends the batches that may go now. The others go when receipts come, or a path.
func (p *Producer) Send() {
	c := &p.attachment.channel
	for c.live && !c.putsStopped && p.inFlight < min(len(p.batches), wire.MaxBatchesInFlight) {
		b := p.batches[p.inFlight]
		if !b.sealed && p.inFlight >= eagerBatches {
			return
		}
		b.sealed = true
		if b.seq == 0 {
			p.lastSeq++
			b.seq = p.lastSeq
			p.sizeHint = min(len(b.data), p.options.BatchBytes) + len(b.data)/b.Count%4096
		}
		p.inFlight++
		c.gate.Put(wire.Put{Producer: p.id, Seq: b.seq, Count: b.Count, Batch: b.data}, sentBatch{p, b, p.resends})
	}
}

// rewind makes Send start again from the oldest batch.
func (p *Producer) rewind() {
	p.inFlight = 0
	p.resends++
}

func (p *Producer) randomID() wire.ProducerID {
	return wire.ProducerID{p.attachment.host.Random(), p.attachment.host.Random()}
}

// renumber takes a new ID. No batch that remains may have been stored under the old one.
func (p *Producer) renumber(id wire.ProducerID) {
	if p.numberedByUser() {
		p.Refuse(ErrForgotten)
		p.finish(len(p.batches), ErrForgotten)
	}
	p.id = id
	p.lastSeq = 0
	for _, b := range p.batches {
		b.seq = 0
	}
	p.rewind()
}

// everSent counts the batches that the primary may have seen.
func (p *Producer) everSent() int {
	if unsent := slices.IndexFunc(p.batches, func(b *Batch) bool { return b.seq == 0 }); unsent >= 0 {
		return unsent
	}
	return len(p.batches)
}

func (p *Producer) answered(sent sentBatch, receipt *wire.Receipt) {
	if sent.resends != p.resends {
		return
	}
	switch {
	case sent.batch != p.batches[0]:
		// Receipts come in order, so an earlier put was lost on its way.
		p.rewind()
	case receipt.Outcome == wire.Stored:
		p.noteStored(receipt, sent.batch.Count)
		p.succeed(*receipt)
	case receipt.Outcome == wire.Resend:
		// All before this batch are confirmed, so the partition has forgotten the producer, which has long been idle.
		p.renumber(p.randomID())
	case receipt.Outcome == wire.Refused:
		p.noteStored(receipt, receipt.Count)
		sent.batch.Receipt = *receipt
		p.finish(len(p.batches), FromModel(receipt.Error))
		p.renumber(p.id.Successor())
	case p.options.OnLostPath == Repeat && receipt.Error == nil:
		// The primary has broadcast this batch before, and no longer knows to how many.
		p.succeed(wire.Receipt{Matched: make([]int, sent.batch.Count)})
	case receipt.Error != nil:
		p.giveUp(len(p.batches), Unknown(nil, "%s", receipt.Error.Text))
	default:
		p.giveUp(len(p.batches), Unknown(nil, "the primary no longer remembers this put"))
	}
	p.Send()
}

// succeed gives the oldest batch its receipt.
func (p *Producer) succeed(receipt wire.Receipt) {
	p.batches[0].Receipt = receipt
	p.finish(1, nil)
	p.inFlight--
}

// finish gives the oldest batches their outcome.
func (p *Producer) finish(count int, err error) {
	for _, b := range p.batches[:count] {
		if err != nil {
			p.Refuse(err)
		}
		p.bytes -= len(b.data)
		b.Err = err
		p.finished(b)
		b.data = nil
	}
	clear(p.batches[:count])
	p.batches = p.batches[count:]
}

// giveUp ends batches that may or may not be stored. The next number of the old ID is then in doubt, so it takes a new one.
func (p *Producer) giveUp(count int, err error) {
	p.finish(count, err)
	p.renumber(p.randomID())
}

// pathLost ends the broadcasts that may have gone out, which are never sent twice. The producer keeps its ID,
// so that one of them which arrives late cannot overtake those that follow.
func (p *Producer) pathLost(reason string) {
	sent := p.everSent()
	if p.attachment.queue.Domain.Mode != model.Broadcast || sent == 0 || p.options.OnLostPath == Repeat {
		return
	}
	p.finish(sent, Unknown(nil, "the broadcast may have gone out when %s", reason))
	switch {
	case p.options.StopAtFailure:
		p.finish(len(p.batches), p.err)
	case p.options.OnLostPath == Stop:
		p.fail(Unreachable(nil, "the broadcast was not sent, since %s", reason))
	}
}

// expire stops resending while the primary still remembers the producer, and so would recognise a repeat.
func (p *Producer) expire(now time.Duration) {
	a := p.attachment
	if len(p.batches) > 0 && a.alarm.due(&p.batches[0].deadline, now) {
		p.giveUp(len(p.batches), Unknown(nil, "no receipt came from %s in %v", a.name, wire.PutDeadline))
	}
}

// Refuse notes that a put has failed, which stops a producer with StopAtFailure. The caller tells it of those that it did not Add.
func (p *Producer) Refuse(failure error) {
	if p.options.StopAtFailure && p.err == nil {
		p.stop = NewError("the producer has stopped, because an earlier put failed: "+failure.Error(), ErrRefused)
		p.err = p.stop
	}
}

// Resume lets a producer that has stopped at a failure take puts again. It reports false if the producer has ended,
// or still has batches without an outcome.
func (p *Producer) Resume() bool {
	if len(p.batches) > 0 || !errors.Is(p.err, p.stop) {
		return false
	}
	p.err, p.stop = nil, nil
	return true
}

// Close makes the producer take no more. It goes on sending what it has, until Detach.
func (p *Producer) Close() { p.err = ErrClosed }

// Detach ends the batches that have no outcome, and removes the producer from its attachment.
func (p *Producer) Detach() {
	p.fail(ErrClosed)
	a := p.attachment
	a.producers = slices.DeleteFunc(a.producers, func(other *Producer) bool { return other == p })
}

func (p *Producer) fail(reason error) {
	p.err = reason
	p.finish(p.everSent(), Unknown(nil, "no receipt came before the producer ended: %v", reason))
	p.giveUp(len(p.batches), reason)
}
