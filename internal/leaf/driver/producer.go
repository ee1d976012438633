package driver

import (
	"cmp"
	"context"
	"errors"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const defaultBufferBytes = 8 << 20

// defaultBatchBytes is about as large as a batch can be and still count as small in a server's budget.
// Only so many batches may be on their way, so larger ones keep the disks and the links busier.
func defaultBatchBytes(mode model.Mode) int {
	if !mode.Acked() {
		// A door encodes each of these again for its subscribers, which makes it larger.
		return budget.Small / 2
	}
	return budget.Small - 16<<10
}

// ProducerOptions tunes a Producer. The first four are those of client.ProducerOptions.
type ProducerOptions struct {
	BatchBytes, BufferBytes int
	StopAtFailure, Compress bool
	OnLostPath              leaf.OnLostPath
	// NoFlush is for a user that reads every outcome from its Pending. Flush then reports no failure, and Close does not wait.
	NoFlush bool
	// ID and FirstSeq are those of leaf.ProducerOptions.
	ID       wire.ProducerID
	FirstSeq uint64
}

// Producer puts messages in one queue, in the order of its calls.
type Producer struct {
	attachment *attachment
	options    ProducerOptions

	// The attachment's mutex guards the rest.
	core     *leaf.Producer
	memory   putMemory
	failures failures
	// closed is set when a close begins.
	closed awaitClose
	// props is scratch space for encoding.
	props wire.Props
}

// Producer opens a queue for putting, and makes it if it is new. It blocks until the queue's primary answers or ctx ends.
func (c *Conn) Producer(ctx context.Context, queue string, options ProducerOptions) (*Producer, error) {
	if options.BatchBytes < 0 || options.BatchBytes > 1<<20 || options.BufferBytes < 0 {
		return nil, leaf.Refusal(model.CodeInvalid, "BatchBytes is from 0 to 1 MiB, and BufferBytes may not be negative")
	}
	options.BufferBytes = cmp.Or(options.BufferBytes, defaultBufferBytes)
	return attach(ctx, c, queue, "", toPut, func(a *attachment) (*Producer, error) {
		options.BatchBytes = cmp.Or(options.BatchBytes, defaultBatchBytes(a.core.Queue().Domain.Mode))
		p := &Producer{attachment: a, options: options, memory: putMemory{account: c.puts}}
		p.core = a.core.NewProducer(leaf.ProducerOptions{BatchBytes: options.BatchBytes, StopAtFailure: options.StopAtFailure, OnLostPath: options.OnLostPath,
			ID: options.ID, FirstSeq: options.FirstSeq}, p.finished)
		a.closers[p] = struct{}{}
		return p, nil
	})
}

// MaxMessageSize is the largest body that the queue's domain takes.
func (p *Producer) MaxMessageSize() int {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return p.attachment.core.Queue().Domain.MaxMessageSize
}

// Mode is that of the queue's domain.
func (p *Producer) Mode() model.Mode {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return p.attachment.core.Queue().Domain.Mode
}

// Err is why the producer takes no more puts, or nil.
func (p *Producer) Err() error {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return p.core.Err()
}

// Put is PutAsync, and waits for the outcome.
func (p *Producer) Put(ctx context.Context, m *Message) (Receipt, error) {
	if err := ctx.Err(); err != nil {
		return Receipt{}, leaf.Unreachable(err, "the put to %s was not begun: %v", p.attachment.name, err)
	}
	pending, err := p.PutAsync(ctx, m)
	if err != nil {
		return Receipt{}, err
	}
	return pending.Wait(ctx)
}

// PutAsync copies a message into the producer's buffer, and waits only for room there. After an error the message was not taken.
func (p *Producer) PutAsync(ctx context.Context, m *Message) (Pending, error) {
	encoded := m.beginEncoding(p.options.Compress)
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := p.awaitRoom(ctx, len(encoded.Body)); err != nil {
		return Pending{}, err
	}
	err := p.finishEncoding(m, &encoded, p.props[:0])
	p.props = encoded.Props
	if err != nil {
		p.core.Refuse(err)
		return Pending{}, err
	}
	pending := p.track(p.core.Add(&encoded))
	p.core.Send()
	return pending, nil
}

// PutTogether is PutAsync for messages that have only a topic, properties and a body. It takes all of them or none.
// Up to 4,096 messages in 1 MiB make one batch, so that no other message comes between them.
func (p *Producer) PutTogether(ctx context.Context, messages []Message) ([]Pending, error) {
	encoded := make([]wire.Message, len(messages))
	size := 0
	for i, m := range messages {
		props, err := EncodeProps(nil, m.Props)
		if err != nil {
			return nil, err
		}
		encoded[i] = wire.Message{Topic: []byte(m.Topic), Props: props, Body: m.Body}
		size += len(m.Body)
	}
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := p.awaitRoom(ctx, size); err != nil {
		return nil, err
	}
	for i := range encoded {
		if err := p.check(&encoded[i]); err != nil {
			return nil, err
		}
	}
	pending := make([]Pending, 0, len(encoded))
	p.core.AddTogether(encoded, func(b *leaf.Batch, position int) { pending = append(pending, p.track(b, position)) })
	p.core.Send()
	return pending, nil
}

// finishEncoding follows beginEncoding, with the properties appended to props, and checks the message. The attachment's mutex is held.
func (p *Producer) finishEncoding(m *Message, encoded *wire.Message, props wire.Props) (err error) {
	a := p.attachment
	encoded.Props, err = EncodeProps(props, m.Props)
	if err == nil && m.Trail != "" {
		err = m.followTrail(encoded, a.name, a.core.Queue().Domain.Dedup)
	}
	if err == nil {
		err = m.schedule(encoded, a.core.Queue().Domain.Mode, a.core.Level())
	}
	if err != nil {
		return err
	}
	m.confineID(encoded)
	return p.check(encoded)
}

// check refuses a message that the server would refuse, which would take its whole batch with it.
func (p *Producer) check(m *wire.Message) error {
	a := p.attachment
	if refusal := model.RefuseTopic(a.putTopics, a.name, m.Topic); refusal != nil {
		return leaf.FromModel(refusal)
	}
	return leaf.FromModel(wire.CheckMessage(&a.core.Queue().Domain, m))
}

// awaitRoom returns why the producer takes no put, or nil. It releases the attachment's mutex while it waits.
func (p *Producer) awaitRoom(ctx context.Context, size int) error {
	a := p.attachment
	for p.core.Err() == nil && p.core.Bytes() > 0 && !p.hasRoomFor(size) {
		if !a.awaitUnlocked(ctx, doneOf(p.core.Batches()[0])) {
			return leaf.Unreachable(ctx.Err(), "the buffer for %s stayed full: %v", a.name, leaf.InPlainWords(ctx.Err()))
		}
	}
	return p.core.Err()
}

func (p *Producer) hasRoomFor(size int) bool {
	return p.core.Bytes()+size <= p.options.BufferBytes && p.attachment.conn.config.Budget.Admits(budget.DoorsIn, size)
}

// track follows a message that has just been added to a batch.
func (p *Producer) track(b *leaf.Batch, position int) Pending {
	if position == 0 {
		b.Tag = make(chan struct{})
	}
	p.memory.charge(b)
	return Pending{b, position}
}

// finished is told by the core of each batch that has its outcome.
func (p *Producer) finished(b *leaf.Batch) {
	if b.Err != nil && !p.options.NoFlush {
		p.failures.add(b.Err, b.Count-b.Receipt.Count)
	}
	p.memory.release(b)
	close(doneOf(b))
}

// Resume lets a producer that has stopped at a failure take puts again, and reports whether it now does.
// A partition remembers each producer for a while, so to open a new one after each refusal would make its state grow.
func (p *Producer) Resume() bool {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	if !p.core.Resume() {
		return false
	}
	p.failures = failures{}
	return true
}

// Flush waits for the outcome of every put so far, and reports every failure since the last Flush.
func (p *Producer) Flush(ctx context.Context) error {
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	// Batches finish in order, so it is enough to wait for the last.
	batches := p.core.Batches()
	if len(batches) > 0 && !a.awaitUnlocked(ctx, doneOf(batches[len(batches)-1])) {
		return errors.Join(p.failures.take(), leaf.Unknown(ctx.Err(), "some puts to %s have no receipt yet: %v", a.name, leaf.InPlainWords(ctx.Err())))
	}
	return p.failures.take()
}

// Close is Flush, for 10 s at most, after which the producer takes no more. Puts that are still unconfirmed end as unknown.
func (p *Producer) Close() error { return p.attachment.closeUser(p, closePatience) }

// Abandon is Close without the wait.
func (p *Producer) Abandon() { _ = p.attachment.closeUser(p, 0) }

func (p *Producer) beginClosing() awaitClose {
	if p.closed == nil {
		p.closed = shared(p.finishClosing)
		p.core.Close()
	}
	return p.closed
}

func (p *Producer) finishClosing(ctx context.Context) (err error) {
	if !p.options.NoFlush {
		err = p.Flush(ctx)
	}
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	p.core.Detach()
	a.remove(p)
	return err
}
