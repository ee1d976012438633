package faults

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/history"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// padding makes a few dozen messages fill a segment.
var padding = strings.Repeat(" ", 1000)

// ledger records the traffic of one queue for the checker of histories.
type ledger struct {
	w       *world
	history history.History
	queue   *history.Queue
	app     *history.App
	// confirmed counts the receipts, and delivered what keepConsuming has acked.
	confirmed, delivered atomic.Int64
}

func (w *world) newLedger() *ledger {
	l := &ledger{w: w}
	l.queue = l.history.Queue(queue)
	l.app = l.queue.App("default", nil)
	return l
}

type recordedProducer struct {
	*client.Producer
	ledger *ledger
	record *history.Producer
}

func (l *ledger) producer(at *client.Client) recordedProducer {
	l.w.T.Helper()
	return recordedProducer{l.w.Producer(at, queue), l, l.queue.Producer()}
}

// put sends some messages together, and records the outcome of each. It returns the last receipt.
func (p recordedProducer) put(ctx context.Context, count int) (last client.Receipt, failures error) {
	messages, pending := make([]history.Message, count), make([]client.Pending, count)
	for i := range count {
		messages[i] = p.record.Put()
		var err error
		if pending[i], err = p.PutAsync(ctx, client.Message{Body: []byte(messages[i].String() + padding)}); err != nil {
			p.record.Refused(messages[i])
			messages, failures = messages[:i], err
			break
		}
	}
	for i, m := range messages {
		receipt, err := pending[i].Wait(ctx)
		failures = errors.Join(failures, err)
		switch {
		case err == nil:
			p.record.Confirmed(m, receipt.Offset)
			p.ledger.confirmed.Add(1)
			last = receipt
		case errors.Is(err, client.ErrRefused):
			p.record.Refused(m)
		default:
			p.record.Unknown(m)
		}
	}
	return last, failures
}

type recordedConsumer struct {
	*client.Consumer
	record *history.Consumer
}

func (l *ledger) consumer(at *client.Client, window int) recordedConsumer {
	l.w.T.Helper()
	return recordedConsumer{l.w.Consumer(at, queue, client.ConsumerOptions{Window: window}), l.app.Consumer("consumer", 0, nil)}
}

func named(d *client.Delivery) history.Message {
	m, _ := history.ParseMessage(d.Body)
	return m
}

func (s recordedConsumer) take(ctx context.Context) (*client.Delivery, error) {
	for d, err := range s.Messages(ctx) {
		if err == nil {
			s.record.Delivered(named(d), d.Offset)
		}
		return d, err
	}
	return nil, client.ErrClosed
}

func (s recordedConsumer) ack(d *client.Delivery) {
	s.record.Acked(named(d))
	d.Ack()
}

func (s recordedConsumer) ackWait(ctx context.Context, d *client.Delivery) error {
	s.ack(d)
	err := d.AckWait(ctx)
	if err == nil {
		s.record.Committed(named(d))
	}
	return err
}

// repeat runs step over and over, until it fails or stop is called. Stop waits for the step that is running.
func (w *world) repeat(step func(stopping context.Context) error) (stop func()) {
	stopping, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for stopping.Err() == nil {
			if err := step(stopping); err != nil && !errors.Is(err, context.Canceled) {
				w.T.Error(err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	w.T.Cleanup(stop)
	return stop
}

// keepPutting puts some hundreds of messages a second. Any put that is not stored fails the test.
func (l *ledger) keepPutting(at *client.Client) (stop func()) {
	p := l.producer(at)
	return l.w.repeat(func(context.Context) error {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		_, err := p.put(ctx, 10)
		time.Sleep(20 * time.Millisecond)
		return err
	})
}

// keepConsuming acks each message after a millisecond of work.
func (l *ledger) keepConsuming(at *client.Client, window int) {
	s := l.consumer(at, window)
	l.w.repeat(func(stopping context.Context) error {
		d, err := s.take(stopping)
		if err == nil {
			time.Sleep(time.Millisecond)
			s.ack(d)
			l.delivered.Add(1)
		}
		return err
	})
}

// awaitProgress waits until so many more messages have been both stored and consumed.
func (l *ledger) awaitProgress(messages int64) {
	l.w.T.Helper()
	confirmed, delivered := l.confirmed.Load(), l.delivered.Load()
	l.w.Await("messages flow", func() bool {
		return l.confirmed.Load() >= confirmed+messages && l.delivered.Load() >= delivered+messages
	})
}

// verify waits for the running consumers to drain the queue, and judges the history.
func (l *ledger) verify() {
	l.w.T.Helper()
	l.w.AwaitDrained(queue)
	l.w.Check(l.history.Check())
}

// drainAndVerify puts one more message, takes all up to it as a newcomer that must get nothing whose ack was committed,
// and judges the history.
func (l *ledger) drainAndVerify(at *client.Client) {
	w := l.w
	w.T.Helper()
	earlier := uint64(l.confirmed.Load())
	last := Must(l.producer(at).put(w.Ctx, 1))(w.T)
	if last.Offset < earlier {
		w.T.Fatalf("offset %d was given out after %d receipts", last.Offset, earlier)
	}
	s := l.consumer(at, 0)
	s.record.Fence(l.history.Now())
	for reached := false; !reached || w.app(queue).Lag > 0; {
		d := Must(s.take(w.Ctx))(w.T)
		if reached = reached || d.Offset == last.Offset; reached {
			w.Check(s.ackWait(w.Ctx, d))
		} else {
			s.ack(d)
		}
	}
	w.Check(l.history.Check())
}
