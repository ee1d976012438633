package peer

import (
	"bytes"
	"context"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	resendAfter = 100 * time.Millisecond
	// maxUnconfirmed bounds the goroutines of a resendingProducer.
	maxUnconfirmed = 10_000
)

// resendingProducer does what Ramify's client does by itself: it sends a message again, under the same ID,
// until it has a receipt. It also signals the leader, a fifth of the way through the run.
type resendingProducer struct {
	js       jetstream.JetStream
	subject  string
	signalAt uint64
	signal   os.Signal
	leader   *launch.Process

	slots   chan struct{}
	sending sync.WaitGroup
	mu      sync.Mutex
	pause   load.Pause
}

func newResendingProducer(js jetstream.JetStream, subject string, l Load, leader *launch.Process) *resendingProducer {
	return &resendingProducer{js: js, subject: subject, signal: l.Signal, leader: leader,
		signalAt: uint64(l.Duration.Seconds() * float64(l.Rate) / 5), slots: make(chan struct{}, maxUnconfirmed)}
}

func (p *resendingProducer) Put(ctx context.Context, seq uint64, body []byte) error {
	if seq == p.signalAt {
		if err := p.leader.Signal(p.signal); err != nil {
			return err
		}
	}
	p.slots <- struct{}{}
	put, body := time.Now(), bytes.Clone(body)
	p.sending.Go(func() {
		defer func() { <-p.slots }()
		for ctx.Err() == nil && !p.try(ctx, seq, body) {
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pause.Note(put, time.Now())
	})
	return nil
}

// try takes resendAfter to fail.
func (p *resendingProducer) try(ctx context.Context, seq uint64, body []byte) bool {
	ctx, cancel := context.WithTimeout(ctx, resendAfter)
	defer cancel()
	_, err := p.js.Publish(ctx, p.subject, body, jetstream.WithMsgID(strconv.FormatUint(seq, 10)), jetstream.WithRetryAttempts(0))
	if err != nil {
		<-ctx.Done()
	}
	return err == nil
}

func (p *resendingProducer) Flush(ctx context.Context) error {
	p.sending.Wait()
	return ctx.Err()
}
