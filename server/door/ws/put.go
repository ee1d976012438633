package ws

import (
	"cmp"
	"errors"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

const maxProducerBytes = 64

// put is one frame's messages, from when they are read until they are answered.
type put struct {
	id       uint64
	token    *door.Token
	messages []driver.Message
	compress bool
	// charge has the frame's memory, until the producer has its own copy.
	charge *door.Charge
	// epoch and seq are 0 unless the client numbers its puts. again says that it may have sent this one elsewhere.
	epoch, seq uint64
	again      bool
	// refusal is why the door itself has not sent the put. If that is nil, pending has the outcome.
	refusal error
	pending driver.PendingBatch
}

// put gives a frame to its producer, which also answers a refusal, so that answers keep their order.
func (c *conn) put(r *request) error {
	r.need("id", "queue", "messages")
	queue, _, badName := model.ParseQueueName(r.text("queue"))
	key := producerKey{queue: queue, name: r.text("producer")}
	p := &put{id: r.id, token: c.user.token, compress: r.flag("compress")}
	if key.name != "" {
		r.need("seq")
		p.epoch, p.seq, p.again = uint64(r.integer("epoch", 0, maxID)), uint64(r.integer("seq", 1, maxID)), r.flag("again")
	}
	if len(key.name) > maxProducerBytes {
		r.fail(`"producer" is longer than %d bytes, which is the limit`, maxProducerBytes)
	}
	faulty := p.readMessages(r)
	switch {
	case r.id == 0 || len(key.name) > maxProducerBytes:
		return r.check()
	case badName != nil:
		return cmp.Or(r.check(), leaf.FromModel(badName))
	case c.door.stopping.Load():
		// The connection is about to end, and its client then knows what to do with a put that has no answer.
		return nil
	}
	p.refusal = cmp.Or(r.check(), faulty)
	if p.refusal == nil {
		p.refusal = p.token.AdmitPuts(queue, p.messages)
	}
	if p.refusal == nil {
		c.refund()
		p.refusal = r.chargeTo(c)
	}
	if p.refusal != nil {
		p.messages = nil
		r.charge.Release()
	}
	p.charge = r.keepCharge()
	if err := c.enqueue(key, p); err != nil {
		p.charge.Release()
		return p.inDoubt(err)
	}
	return nil
}

// readMessages returns the fault of one message. It leaves any other in the request.
func (p *put) readMessages(r *request) error {
	replyTo := r.text("reply_to")
	for index, value := range r.list("messages", wire.MaxBatchMessages) {
		m, err := r.format.message(value)
		if err != nil {
			return &driver.MessageError{Index: index, Err: leaf.Refusal(model.CodeInvalid, "%v", err)}
		}
		p.messages = append(p.messages, m)
	}
	switch {
	case len(p.messages) == 0:
		r.fail("a put needs at least one message")
	case replyTo == "":
	case len(p.messages) > 1 || !driver.NewReplyTo(replyTo).IsRequest():
		r.fail(`a request is one message, and its "reply_to" is the name of a reply queue, a space and a number`)
	default:
		p.messages[0].ReplyTo = driver.NewReplyTo(replyTo)
	}
	return nil
}

// inDoubt words a failure here of a put that another server may have stored.
func (p *put) inDoubt(err error) error {
	if p.again && !errors.Is(err, leaf.ErrOutcomeUnknown) {
		return leaf.Unknown(nil, "the put may have been stored when it was first sent, and cannot be sent again: %v", err)
	}
	return err
}

// codeResend says that a put is not stored, and may be sent again under its producer's next epoch.
const codeResend = "resend"

// answer is the frame for a put that has its outcome.
func (p *put) answer() (frame any, failed bool) {
	var receipts []door.Receipt
	err, judged := p.refusal, false
	if err == nil {
		var stored []driver.Receipt
		stored, err = p.pending.Outcome()
		judged = p.pending.Judged()
		for _, receipt := range stored {
			receipts = append(receipts, door.ReceiptOf(receipt))
		}
	}
	if err == nil {
		return &okFrame{Op: "receipts", ID: p.id, Receipts: receipts}, false
	}
	if !judged {
		err = p.inDoubt(err)
	}
	failure := errorFrameOf(p.id, err)
	failure.Receipts = receipts
	if faulty, ok := errors.AsType[*driver.MessageError](err); ok {
		failure.Index = &faulty.Index
	}
	if errors.Is(err, leaf.ErrForgotten) || errors.Is(err, errBehindFailure) {
		failure.Code = codeResend
	}
	return failure, true
}
