package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// A poll that has a message waits for more until none has come for pollGap, and for pollGather at most.
	pollGap, pollGather = 5 * time.Millisecond, 25 * time.Millisecond
	// pollGrace is how long a message may trail the primary's word that it has the poll, since they travel apart.
	pollGrace = 50 * time.Millisecond
	// surplusLife is how long messages that came too late for one poll are kept for the next. Giving them back at once
	// would let others that are still on their way overtake them.
	surplusLife = 500 * time.Millisecond
)

// poller is a doorway.Poller.
type poller struct{ consumer *Consumer }

// polling is what a Consumer has only as a poller.
type polling struct {
	// asked is the number of messages that the running polls still have room for.
	asked   int
	surplus *time.Timer
}

func (c *Client) openPoller(ctx context.Context, queue string, options ConsumerOptions) (doorway.Poller[*Delivery], error) {
	options.polled = true
	s, err := c.Consumer(ctx, queue, options)
	if err != nil {
		return nil, err
	}
	return &poller{s}, nil
}

func (p *poller) Poll(ctx context.Context, most int, wait time.Duration, admit func(size, growth int) bool) ([]*Delivery, error) {
	if most < 1 || most > wire.MaxWindow {
		return nil, refusal(model.CodeInvalid, "a poll for %d messages is out of range: choose from 1 to %d", most, wire.MaxWindow)
	}
	s := p.consumer
	got, err := s.poll(ctx, most, wait)
	// The window counts bodies as they are stored, so compressed ones are measured again.
	room := s.options.WindowBytes
	return slices.DeleteFunc(got, func(d *Delivery) bool {
		if err != nil || room <= 0 || !admit(len(d.encoded), growth(d.encoded)) {
			d.Return()
			p.Forget(d)
			return true
		}
		why := d.decode(d.encoded, storedAt{s.attachment.name, d.Offset, d.Time})
		room -= len(d.Body)
		return why != nil && s.discard(d, why)
	}), err
}

func (p *poller) Forget(d *Delivery) {
	a := p.consumer.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	d.Message, d.encoded = Message{}, nil
}

func (s *Consumer) poll(ctx context.Context, most int, wait time.Duration) (got []*Delivery, err error) {
	a := s.attachment
	defer context.AfterFunc(ctx, s.wake)()
	alarm := time.AfterFunc(wait, s.wake)
	defer alarm.Stop()

	a.mu.Lock()
	defer a.mu.Unlock()
	seq := s.ask(most)
	defer func() {
		s.ask(len(got) - most)
		for _, d := range got {
			d.release()
		}
	}()
	var latest time.Time
	awaited := false
	for end := time.Now().Add(max(wait, pollGrace)); len(got) < most; {
		if err := cmp.Or(s.ended(), ctx.Err()); err != nil {
			return got, err
		}
		now := time.Now()
		switch d := s.next(); {
		case d != nil:
			d.state, got = taken, append(got, d)
			if len(got) == 1 {
				latest = now.Add(pollGather)
			}
			s.taken, s.holdings.prefetched, s.polling.asked = s.taken+1, s.holdings.prefetched-1, s.polling.asked-1
			end = now.Add(min(pollGap, latest.Sub(now)))
		case now.Before(end):
			alarm.Reset(end.Sub(now))
			s.arrived.Wait()
		case len(got) == 0 && !awaited && (!a.live || a.reporter.confirmedSeq < seq):
			if err := s.awaitPrimary(ctx, seq); err != nil {
				return nil, err
			}
			awaited, end = true, time.Now().Add(pollGrace)
		default:
			return got, nil
		}
	}
	return got, nil
}

// awaitPrimary waits until the primary has a poll's report, so that an outage is not taken for an empty queue.
// It releases the mutex meanwhile.
func (s *Consumer) awaitPrimary(ctx context.Context, seq uint64) error {
	a := s.attachment
	if !a.live {
		seq = s.current().touch()
	}
	patient, cancel := context.WithTimeout(ctx, a.client.timeout)
	defer cancel()
	if a.await(patient, seq) || s.holdings.prefetched > 0 {
		return nil
	}
	return cmp.Or(s.ended(), a.notReached(patient))
}

// ask changes the room that polls have, and returns the report that says so.
func (s *Consumer) ask(more int) (seq uint64) {
	s.polling.asked += more
	s.watchSurplus()
	if more != 0 && s.ended() == nil {
		seq = s.current().touch()
		s.attachment.reportNow()
	}
	return seq
}

// watchSurplus offers what is prefetched to the running polls, and gives it back if none comes for it.
func (s *Consumer) watchSurplus() {
	if s.holdings.prefetched == 0 {
		return
	}
	s.arrived.Broadcast()
	if s.polling.surplus != nil {
		s.polling.surplus.Reset(surplusLife)
		return
	}
	s.polling.surplus = time.AfterFunc(surplusLife, func() {
		s.attachment.mu.Lock()
		defer s.attachment.mu.Unlock()
		if s.polling.asked == 0 && s.holdings.prefetched > 0 && s.ended() == nil {
			s.returnPrefetched()
			s.current().touch()
			s.attachment.reportNow()
		}
	})
}

func (p *poller) ReleaseAfter(d *Delivery, delay time.Duration, reason string) {
	d.settle(verdict{kind: wire.Release, wait: max(delay, 0), reason: reason})
}

func (p *poller) Commit(ctx context.Context, settled []*Delivery) []error {
	a := p.consumer.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	// The reports are chosen before any wait, or the verdicts of others would keep moving them.
	seqs, errs := make([]uint64, len(settled)), make([]error, len(settled))
	for i, d := range settled {
		seqs[i] = d.slab.group.verdicts.lastVerdictSeq
	}
	for i, d := range settled {
		errs[i] = ErrNotHeld
		if d.state == acked || d.state == judged {
			errs[i] = d.awaitCommit(ctx, seqs[i])
		}
	}
	return errs
}

func (p *poller) Exclusive() bool {
	a := p.consumer.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.queue.Domain.Exclusive && !p.consumer.options.Dead
}

func (p *poller) Err() error {
	p.consumer.attachment.mu.Lock()
	defer p.consumer.attachment.mu.Unlock()
	return p.consumer.ended()
}

func (p *poller) Close() error { return p.consumer.Close() }
