//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/history"
)

// A producer puts 4 messages at a time on average, and no more while too many have no outcome.
const (
	maxBurst      = 7
	maxUnanswered = 1000
)

type producer struct {
	*client.Producer
	name      string
	record    *history.Producer
	broadcast bool
	// sent belongs to the goroutine that puts.
	sent       int64
	unanswered atomic.Int64
}

type put struct {
	message history.Message
	pending client.Pending
}

func (r *run) openProducer(queue string, q *history.Queue, by route) *producer {
	opened, err := r.dial("producer", by).Producer(r.ctx, queue, client.ProducerOptions{})
	r.must(err)
	return &producer{
		Producer: opened, name: fmt.Sprintf("the producer of %s via %v", queue, by.via),
		record: q.Producer(), broadcast: strings.HasPrefix(queue, "broadcast/"),
	}
}

func (r *run) startProducers(queue string, q *history.Queue, routes []route) {
	for _, by := range routes {
		p, puts := r.openProducer(queue, q, by), make(chan put, maxUnanswered)
		random := rand.New(rand.NewPCG(r.load.random.Uint64(), 0))
		r.load.producers = append(r.load.producers, p)
		r.background.Go(func() {
			defer close(puts)
			r.failOn(r.produce(p, random, puts))
		})
		r.background.Go(func() {
			for sent := range puts {
				r.failOn(r.awaitOutcome(r.ctx, p, sent))
				p.unanswered.Add(-1)
			}
		})
	}
}

func (r *run) produce(p *producer, random *rand.Rand, puts chan<- put) error {
	for r.pause(time.Duration(random.Int64N(int64(2 * r.load.meanPause)))) {
		for burst := 1 + random.IntN(maxBurst); burst > 0 && r.load.admit(p); burst-- {
			sent, err := p.begin(r.ctx)
			if err != nil {
				return err
			}
			puts <- sent
		}
	}
	return nil
}

// admit counts a put that may begin.
func (l *load) admit(p *producer) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.held || p.unanswered.Load() >= maxUnanswered {
		return false
	}
	p.unanswered.Add(1)
	return true
}

func (p *producer) begin(ctx context.Context) (put, error) {
	m := p.record.Put()
	p.sent++
	pending, err := p.PutAsync(ctx, messageOf(m))
	if err != nil {
		p.record.Refused(m)
		return put{}, fmt.Errorf("%s did not take message %v: %w", p.name, m, err)
	}
	return put{m, pending}, nil
}

// awaitOutcome returns an error for a failure that should have been hidden: any but a broadcast that may have gone out.
func (r *run) awaitOutcome(ctx context.Context, p *producer, sent put) error {
	receipt, err := sent.pending.Wait(ctx)
	switch {
	case err == nil:
		p.record.Confirmed(sent.message, receipt.Offset)
		r.load.tally.confirmed.Add(1)
		return nil
	case !errors.Is(err, client.ErrOutcomeUnknown):
		p.record.Refused(sent.message)
	case p.broadcast:
		p.record.Unknown(sent.message)
		r.load.tally.unknown.Add(1)
		return nil
	default:
		p.record.Unknown(sent.message)
	}
	return fmt.Errorf("%s failed to put message %v: %w", p.name, sent.message, err)
}

func (r *run) probe(ctx context.Context, prober *producer) error {
	sent, err := prober.begin(ctx)
	if err != nil {
		return err
	}
	return r.awaitOutcome(ctx, prober, sent)
}
