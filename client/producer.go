package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	defaultBatchBytes  = 128 << 10
	defaultBufferBytes = 8 << 20
	// maxFailures bounds the different errors that one Flush spells out, but for those of a kind that it has not got yet.
	maxFailures = 16
)

// ProducerOptions tunes a Producer. The zero value is right for most.
type ProducerOptions struct {
	_ extensible

	// BatchBytes is the size at which a batch is full; 0 means 128 KiB. No message waits for a batch to fill:
	// messages gather only while earlier batches are on their way.
	BatchBytes int
	// BufferBytes bounds the messages that have no receipt yet; 0 means 8 MiB. One message may exceed it.
	BufferBytes int
	// StopAtFailure refuses every put after one that failed, so that the queue never has a hole in this producer's order.
	// A put whose context ended before it was taken does not count, and may be made again.
	StopAtFailure bool
	// Compress compresses each body that zstd makes smaller, in the goroutine that puts it. It is stored and sent so,
	// and the client that receives it undoes that. The domain's largest message is still measured uncompressed.
	Compress bool

	// pooled is a producer whose every failure has been returned to a caller, so that Close has none to report.
	pooled bool
	// onLostPath is 0 but in a door's producer.
	onLostPath doorway.OnLostPath
}

// Producer puts messages in one queue, in the order of its calls. It resends by itself after a failure, and never stores
// a message twice or out of order. Goroutines may share one, and their messages then share batches.
// When the broker refuses a put, it also refuses those that the producer has taken behind it.
type Producer struct {
	attachment *attachment
	options    ProducerOptions

	// The attachment's mutex guards the rest.
	err error
	// stop is the same as err while that is only an earlier put's failure.
	stop error
	// closed is set when a close begins.
	closed awaitClose
	outbox outbox
	// failures has the different errors since the last Flush, and failed counts their messages.
	failures []error
	failed   int
	props    wire.Props
}

// Producer opens a queue for putting, and makes it if it is new. It blocks until the queue's primary answers,
// or until ctx ends, which gives ErrUnreachable.
func (c *Client) Producer(ctx context.Context, queue string, options ProducerOptions) (*Producer, error) {
	if options.BatchBytes < 0 || options.BatchBytes > 1<<20 || options.BufferBytes < 0 {
		return nil, refusal(model.CodeInvalid, "BatchBytes is from 0 to 1 MiB, and BufferBytes may not be negative")
	}
	options.BatchBytes, options.BufferBytes = cmp.Or(options.BatchBytes, defaultBatchBytes), cmp.Or(options.BufferBytes, defaultBufferBytes)
	options.onLostPath = doorway.OnLostPathOf(ctx)
	a, err := c.attach(ctx, queue, toPut)
	if err != nil {
		return nil, err
	}
	p := &Producer{attachment: a, options: options}
	p.outbox.renumber(randomProducerID())
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return nil, a.err
	}
	if a.producers == nil {
		a.producers = map[*Producer]struct{}{}
	}
	a.producers[p] = struct{}{}
	return p, nil
}

// MaxMessageSize is the largest body that the queue's domain takes.
func (p *Producer) MaxMessageSize() int {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return p.attachment.queue.Domain.MaxMessageSize
}

// Err is why the producer takes no more puts, or nil.
func (p *Producer) Err() error {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return p.err
}

// Put stores a message and waits for its receipt, through any failover, for up to 10 minutes. If ctx ends before the producer
// has taken the message, the error is ErrUnreachable. If it ends later the put goes on, and the error is ErrOutcomeUnknown.
// So it is for a broadcast whose path fails, which is never sent twice. A server that stops gracefully causes no such failure.
func (p *Producer) Put(ctx context.Context, m Message) (Receipt, error) {
	if err := ctx.Err(); err != nil {
		return Receipt{}, unreachable(err, "the put to %s was not begun: %v", p.attachment.name, err)
	}
	pending, err := p.PutAsync(ctx, m)
	if err != nil {
		return Receipt{}, err
	}
	return pending.Wait(ctx)
}

// PutAsync copies a message into the producer's buffer, and waits only for room there. That wait is all that ctx can end,
// with ErrUnreachable. After any error the message was not taken. Otherwise [Pending.Wait] and Flush tell the outcome.
func (p *Producer) PutAsync(ctx context.Context, m Message) (Pending, error) {
	encoded := wire.Message{Topic: []byte(m.Topic), Key: []byte(m.Key), ID: []byte(m.ID), Body: m.Body, Urgent: m.Urgent}
	if m.route != nil {
		encoded.ReplyTo = []byte(m.route.text)
	}
	if p.options.Compress && len(m.Body) <= wire.MaxBodyBytes {
		encoded.Body, encoded.Compressed = wire.Compress(m.Body)
	}
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := p.awaitRoom(ctx, len(encoded.Body)); err != nil {
		return Pending{}, err
	}
	var err error
	if p.props, err = m.Props.encode(p.props[:0]); err != nil {
		return Pending{}, p.refuseEarly(err)
	}
	encoded.Props = p.props
	if m.Trail != "" {
		if err := m.followTrail(&encoded, a.name, a.queue.Domain.Dedup); err != nil {
			return Pending{}, p.refuseEarly(err)
		}
	}
	if err := wire.CheckMessage(&a.queue.Domain, &encoded); err != nil {
		return Pending{}, p.refuseEarly(publicError(err))
	}
	pending := p.add(&encoded, p.options.BatchBytes)
	p.send()
	return pending, nil
}

// awaitRoom returns why the producer takes no put, or nil. It releases the attachment's mutex while it waits.
func (p *Producer) awaitRoom(ctx context.Context, size int) error {
	a := p.attachment
	for p.err == nil && p.outbox.bytes > 0 && !p.hasRoomFor(size) {
		oldest := p.outbox.batches[0].done
		a.mu.Unlock()
		select {
		case <-oldest:
			a.mu.Lock()
		case <-ctx.Done():
			a.mu.Lock()
			return unreachable(ctx.Err(), "the buffer for %s stayed full: %v", a.name, inPlainWords(ctx.Err()))
		}
	}
	return p.err
}

func (p *Producer) hasRoomFor(size int) bool {
	return p.outbox.bytes+size <= p.options.BufferBytes && p.attachment.client.memory.budget.Admits(budget.DoorsIn, size)
}

func (p *Producer) refuseEarly(err error) error {
	if p.options.StopAtFailure {
		p.stopAt(err)
	}
	return err
}

func (p *Producer) stopAt(failure error) {
	p.stop = newFailure("the producer has stopped, because an earlier put failed: "+failure.Error(), ErrRefused)
	p.err = p.stop
}

// resume is doorway.Resume.
func (p *Producer) resume() bool {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	if errors.Is(p.err, p.stop) && len(p.outbox.batches) == 0 {
		p.err, p.stop, p.failures, p.failed = nil, nil, nil, 0
	}
	return p.err == nil && len(p.outbox.batches) == 0
}

// Flush waits for the outcome of every put so far, and reports every failure since the last Flush, also those that Put
// or [Pending.Wait] has returned. If ctx ends first the puts go on, and the error is ErrOutcomeUnknown.
func (p *Producer) Flush(ctx context.Context) error {
	a := p.attachment
	a.mu.Lock()
	batches := slices.Clone(p.outbox.batches)
	a.mu.Unlock()
	var late error
	for _, b := range batches {
		select {
		case <-b.done:
			continue
		case <-ctx.Done():
			late = unknown(ctx.Err(), "some puts to %s have no receipt yet: %v", a.name, inPlainWords(ctx.Err()))
		}
		break
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	failures, failed := p.failures, p.failed
	p.failures, p.failed = nil, 0
	if failed > 1 {
		return errors.Join(fmt.Errorf("%d puts failed: %w", failed, errors.Join(failures...)), late)
	}
	return errors.Join(append(failures, late)...)
}

func (p *Producer) noteFailure(err error, messages int) {
	if p.options.pooled {
		return
	}
	p.failed += messages
	if !slices.ContainsFunc(p.failures, func(seen error) bool {
		return seen.Error() == err.Error() || len(p.failures) >= maxFailures && sameKind(seen, err)
	}) {
		p.failures = append(p.failures, err)
	}
	if p.options.StopAtFailure && p.err == nil {
		p.stopAt(err)
	}
}

// Close is Flush, for 10 s at most, after which the producer takes no more. Puts that are still unconfirmed end as unknown.
func (p *Producer) Close() error { return p.attachment.closeUser(p.beginClosing, closePatience) }

func (p *Producer) beginClosing() awaitClose {
	if p.closed == nil {
		p.closed, p.err = awaitClose(p.finishClosing).shared(), ErrClosed
	}
	return p.closed
}

func (p *Producer) finishClosing(ctx context.Context) error {
	var err error
	if !p.options.pooled {
		err = p.Flush(ctx)
	}
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	p.fail(ErrClosed)
	delete(a.producers, p)
	a.leave()
	return err
}
