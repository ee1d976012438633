package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// ProducerOptions tunes a Producer. The zero value is right for most.
type ProducerOptions struct {
	_ extensible

	// BatchBytes is the size at which a batch is full; 0 means 240 KiB in a priority or fan-out queue, and otherwise 128 KiB.
	// No message waits for a batch to fill: messages gather only while earlier batches are on their way.
	BatchBytes int
	// BufferBytes bounds the messages that have no receipt yet; 0 means 8 MiB. One message may exceed it.
	BufferBytes int
	// StopAtFailure refuses every put after one that failed, so that the queue never has a hole in this producer's order.
	// A put whose context ended before it was taken does not count, and may be made again.
	StopAtFailure bool
	// Compress compresses each body that zstd makes smaller, in the goroutine that puts it. It is stored and sent so,
	// and the client that receives it undoes that. The domain's largest message is still measured uncompressed.
	Compress bool
}

// Producer puts messages in one queue, in the order of its calls. It resends by itself after a failure, and never stores
// a message twice or out of order. Goroutines may share one, and their messages then share batches.
// When the broker refuses a put, it also refuses those that the producer has taken behind it.
type Producer struct {
	_     extensible
	inner *driver.Producer
}

// Producer opens a queue for putting, and makes it if it is new. It blocks until the queue's primary answers,
// or until ctx ends, which gives ErrUnreachable.
func (c *Client) Producer(ctx context.Context, queue string, options ProducerOptions) (*Producer, error) {
	inner, err := c.conn.Producer(ctx, queue, driver.ProducerOptions{BatchBytes: options.BatchBytes, BufferBytes: options.BufferBytes,
		StopAtFailure: options.StopAtFailure, Compress: options.Compress})
	if err != nil {
		return nil, err
	}
	return &Producer{inner: inner}, nil
}

// MaxMessageSize is the largest body that the queue's domain takes.
func (p *Producer) MaxMessageSize() int { return p.inner.MaxMessageSize() }

// Err is why the producer takes no more puts, or nil.
func (p *Producer) Err() error { return p.inner.Err() }

// Put stores a message and waits for its receipt, through any failover, for up to 10 minutes. If ctx ends before the producer
// has taken the message, the error is ErrUnreachable. If it ends later the put goes on, and the error is ErrOutcomeUnknown.
// So it is for a broadcast whose path fails, which is never sent twice. A server that stops gracefully causes no such failure.
func (p *Producer) Put(ctx context.Context, m Message) (Receipt, error) {
	message := m.forDriver()
	return receiptOf(p.inner.Put(ctx, &message))
}

// PutAsync copies a message into the producer's buffer, and waits only for room there. That wait is all that ctx can end,
// with ErrUnreachable. After any error the message was not taken. Otherwise [Pending.Wait] and Flush tell the outcome.
func (p *Producer) PutAsync(ctx context.Context, m Message) (Pending, error) {
	message := m.forDriver()
	pending, err := p.inner.PutAsync(ctx, &message)
	return Pending{pending}, err
}

// Flush waits for the outcome of every put so far, and reports every failure since the last Flush, also those that Put
// or [Pending.Wait] has returned. If ctx ends first the puts go on, and the error is ErrOutcomeUnknown.
func (p *Producer) Flush(ctx context.Context) error { return p.inner.Flush(ctx) }

// WaitApplied is Flush, and then blocks until every coherent subscriber, anywhere, has either applied all that this producer has put
// or stopped being live. One that is stalled or lost delays it once, by about 2 s at most, and so does a change of primary.
// If ctx ends first the error is ErrOutcomeUnknown. Only a stream or a state queue has such subscribers: any other gives ErrWrongMode.
func (p *Producer) WaitApplied(ctx context.Context) error { return p.inner.WaitApplied(ctx) }

// Close is Flush, for 10 s at most, after which the producer takes no more. Puts that are still unconfirmed end as unknown.
func (p *Producer) Close() error { return p.inner.Close() }

// Receipt says that a message is stored: synced on a majority of its queue's copies. For a broadcast it says
// that the message was sent.
type Receipt struct {
	_ keyed

	// Offset is the message's place in its queue, from 0. A broadcast has none.
	Offset uint64
	Time   time.Time
	// Subscribers counts, for a broadcast, those in the whole tree whose filters matched.
	Subscribers int
	// Broadcast says that the message was sent, and not stored.
	Broadcast bool
	// Duplicate says that the queue remembered the message's ID, and did not store it again.
	// Offset is then that of the first message with the ID.
	Duplicate bool
}

func receiptOf(r driver.Receipt, err error) (Receipt, error) {
	return Receipt{Offset: r.Offset, Time: r.Time, Subscribers: r.Subscribers, Broadcast: r.Broadcast, Duplicate: r.Duplicate}, err
}

// Pending is a put whose outcome is yet to come. It may be copied, waited for any number of times, or dropped.
// The one that PutAsync returns with an error is not to be used.
type Pending struct{ inner driver.Pending }

// Wait blocks until the put's outcome is known. If ctx ends first the put goes on, and the error is ErrOutcomeUnknown.
func (p Pending) Wait(ctx context.Context) (Receipt, error) { return receiptOf(p.inner.Wait(ctx)) }

// Done is closed when Wait would no longer block.
func (p Pending) Done() <-chan struct{} { return p.inner.Done() }
