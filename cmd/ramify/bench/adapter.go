package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

// watchedBatches bounds the batches whose receipts are awaited. Put waits when there are more.
const watchedBatches = 1024

// Producer is Ramify's side of load.Producer.
type Producer struct {
	producer *client.Producer
	// envelopes has the topics and properties that the messages take in rotation. It has one empty one, unless address was called.
	envelopes []client.Message

	// owed passes each batch to watch, which times its receipt. It is nil before the first put. newest is the last batch passed.
	owed   chan owedReceipt
	newest owedReceipt
	// pause belongs to watch until watched is closed.
	pause   load.Pause
	watched chan struct{}
	// flushed is when the last receipt came.
	flushed time.Time
}

type owedReceipt struct {
	since time.Time
	done  <-chan struct{}
}

// NewProducer opens a queue for one run.
func NewProducer(ctx context.Context, c *client.Client, queue string) (*Producer, error) {
	producer, err := c.Producer(ctx, queue, client.ProducerOptions{})
	return &Producer{producer: producer, envelopes: make([]client.Message, 1)}, err
}

// Put implements load.Producer. The context of the first call lasts for the run.
func (p *Producer) Put(ctx context.Context, seq uint64, body []byte) error {
	if p.owed == nil {
		p.owed, p.watched = make(chan owedReceipt, watchedBatches), make(chan struct{})
		go p.watch(ctx)
	}
	m := p.envelopes[seq%uint64(len(p.envelopes))]
	m.Body = body
	pending, err := p.producer.PutAsync(ctx, m)
	if err != nil || pending.Done() == p.newest.done {
		return err
	}
	p.newest = owedReceipt{time.Now(), pending.Done()}
	select {
	case p.owed <- p.newest:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Producer) watch(ctx context.Context) {
	defer close(p.watched)
	for {
		select {
		case receipt, more := <-p.owed:
			if !more {
				return
			}
			select {
			case <-receipt.done:
			case <-ctx.Done():
			}
			p.pause.Note(receipt.since, time.Now())
		case <-ctx.Done():
			return
		}
	}
}

// Flush implements load.Producer. No put may follow it.
func (p *Producer) Flush(ctx context.Context) error {
	close(p.owed)
	<-p.watched
	p.flushed = time.Now()
	return p.producer.Flush(ctx)
}

// longestPause is the longest wait for a receipt. It may be called only after the run.
func (p *Producer) longestPause() time.Duration {
	if p.watched != nil {
		<-p.watched
	}
	return p.pause.Longest
}

// address makes message n match subscriber n, modulo their number, and no other. See interestOf.
func (p *Producer) address(subscribers int) {
	p.envelopes = make([]client.Message, subscribers)
	for i := range p.envelopes {
		p.envelopes[i] = client.Message{Topic: topicOf(i), Props: client.Props{"user": i}}
	}
}

// key makes each of so many messages an entry of its own.
func (p *Producer) key(entries int) {
	p.envelopes = make([]client.Message, entries)
	for i := range p.envelopes {
		p.envelopes[i].Key = load.KeyOf(uint64(i))
	}
}

func topicOf(subscriber int) string { return fmt.Sprintf("user.%d", subscriber) }

// interestOf gives half of the subscribers a topic and half a filter, in pairs so that each proxy has both kinds.
func interestOf(subscriber int) client.ListenOptions {
	if subscriber/2%2 == 0 {
		return client.ListenOptions{Topic: topicOf(subscriber)}
	}
	return client.ListenOptions{Filter: fmt.Sprintf("user == %d", subscriber)}
}

// Listen subscribes to a broadcast or a stream, and returns the subscriber's loop.
func Listen(ctx context.Context, c *client.Client, queue string, options client.ListenOptions) (load.Consumer, error) {
	subscriber, err := c.Listen(ctx, queue, options)
	return func(ctx context.Context, tally *load.Tally) error { return follow(ctx, subscriber, tally) }, err
}

func follow(ctx context.Context, subscriber *client.Subscriber, tally *load.Tally) error {
	for event, err := range subscriber.Messages(ctx) {
		switch {
		case err != nil:
			return err
		case event.Gap != nil:
			tally.Gap()
		default:
			tally.Delivered(event.Body)
		}
	}
	return nil
}

func consume(ctx context.Context, c *client.Client, queue string, options client.ConsumerOptions) (load.Consumer, error) {
	consumer, err := c.Consumer(ctx, queue, options)
	return func(ctx context.Context, tally *load.Tally) error {
		for delivery, err := range consumer.Messages(ctx) {
			if err != nil {
				return err
			}
			tally.Delivered(delivery.Body)
			delivery.Ack()
		}
		return nil
	}, err
}

// visit opens a queue, puts one message and takes one. It returns when the ack is committed.
func visit(ctx context.Context, c *client.Client, queue string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	producer, err := c.Producer(ctx, queue, client.ProducerOptions{})
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	consumer, err := c.Consumer(ctx, queue, client.ConsumerOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	if _, err := producer.Put(ctx, client.Message{Body: body}); err != nil {
		return nil, err
	}
	for delivery, err := range consumer.Messages(ctx) {
		if err != nil {
			return nil, fmt.Errorf("the message in %s did not come: %w", queue, err)
		}
		return delivery.Body, delivery.AckWait(ctx)
	}
	return nil, client.ErrClosed
}
