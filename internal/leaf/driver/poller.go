package driver

import (
	"cmp"
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// A poll that has a message waits for more until none has come for pollGap, and for pollGather at most.
	pollGap, pollGather = 5 * time.Millisecond, 25 * time.Millisecond
	// pollGrace is how long a message may trail the primary's confirmation of the poll, since they travel apart.
	pollGrace = 50 * time.Millisecond
)

// Poller is a consumer for a door that hands messages on to others when they ask. It prefetches nothing: between
// polls it counts as full, and so keeps its priority without holding what it was not asked for.
// The domain's ack timeout does not apply to it, so its user must see that every delivery is settled.
type Poller struct {
	Consumer
	windowBytes int
	// account is charged for each slab, from its arrival until the last of its messages has left a poll.
	account *budget.Account

	// The attachment's mutex guards the rest. While polls are running, the charges of drained slabs wait for one to end.
	polls   int
	drained []*budget.Block
}

// Poller is Consumer for a Poller. The options have no Limit, since each poll has its own. In an exclusive domain the oldest
// consumer is the active one, and the poller counts as opened at since, unless that is zero.
func (c *Conn) Poller(ctx context.Context, queue string, options leaf.ConsumerOptions, since time.Time) (*Poller, error) {
	options.Polled = true
	p := &Poller{account: c.deliveries}
	if _, err := p.open(ctx, c, queue, "", &options, since, p); err != nil {
		return nil, err
	}
	p.windowBytes = options.WindowBytes
	return p, nil
}

// Poll waits for a message, and returns it with those that come right behind it, up to most in all. It returns none
// when wait has passed and the primary has had none to give. If the primary cannot be asked within the connection's timeout
// after that, the error is ErrUnreachable. With any error it has taken nothing. Polls that run at the same time share the messages.
//
// admit is told the memory that each message has, and how much more it will need once it is decoded. It takes over
// the charge for both. What it refuses goes back at no cost.
func (p *Poller) Poll(ctx context.Context, most int, wait time.Duration, admit func(size, growth int) bool) ([]*Delivery, error) {
	if most < 1 || most > wire.MaxWindow {
		return nil, leaf.Refusal(model.CodeInvalid, "a poll for %d messages is out of range: choose from 1 to %d", most, wire.MaxWindow)
	}
	taken, err := p.gather(ctx, most, wait)
	deliveries := make([]Delivery, len(taken))
	admitted := make([]*Delivery, 0, len(taken))
	// The window counts bodies as they are stored, so compressed ones are measured again.
	room := p.windowBytes
	for i, h := range taken {
		d := &deliveries[i]
		d.Handle = Handle{&p.Consumer, h}
		if err != nil || room <= 0 || !admit(len(h.Encoded), growth(h.Encoded)) {
			d.Return()
			d.Forget()
			continue
		}
		if d.read() {
			admitted = append(admitted, d)
		}
		room -= len(d.Body)
	}
	return admitted, err
}

// gather asks the primary for a poll's messages, and takes them as they come.
func (p *Poller) gather(ctx context.Context, most int, wait time.Duration) (taken []*leaf.Holding, err error) {
	a := p.attachment
	defer context.AfterFunc(ctx, p.lockAndWake)()
	timer := time.AfterFunc(wait, p.lockAndWake)
	defer timer.Stop()

	a.mu.Lock()
	defer a.mu.Unlock()
	p.polls++
	seq := p.core.Ask(most)
	defer func() {
		p.core.Ask(len(taken) - most)
		p.polls--
		p.dropDrained()
	}()
	end := time.Now().Add(max(wait, pollGrace))
	var latestEnd time.Time
	awaitedPrimary := false
	for len(taken) < most {
		if err := cmp.Or(p.core.Err(), ctx.Err()); err != nil {
			return taken, err
		}
		now := time.Now()
		switch h := p.core.Take(); {
		case h != nil:
			taken = append(taken, h)
			latestEnd = cmp.Or(latestEnd, now.Add(pollGather))
			end = now.Add(min(pollGap, latestEnd.Sub(now)))
		case now.Before(end):
			timer.Reset(end.Sub(now))
			p.arrived.Wait()
		case len(taken) == 0 && !awaitedPrimary && (!a.core.Live() || a.core.Confirmed() < seq):
			if err := p.awaitPrimary(ctx, seq); err != nil {
				return nil, err
			}
			awaitedPrimary = true
			end = time.Now().Add(pollGrace)
		default:
			return taken, nil
		}
	}
	return taken, nil
}

// awaitPrimary waits until the primary has a poll's report, so that an outage is not taken for an empty queue.
// It releases the attachment's mutex meanwhile.
func (p *Poller) awaitPrimary(ctx context.Context, seq uint64) error {
	a := p.attachment
	if !a.core.Live() {
		seq = p.core.Announce().Seq
	}
	patient, cancel := context.WithTimeout(ctx, a.conn.timeout())
	defer cancel()
	if a.await(patient, seq) || p.core.Prefetched() > 0 {
		return nil
	}
	return cmp.Or(p.core.Err(), a.notReached(patient))
}

func (p *Poller) dropDrained() {
	for _, block := range p.drained {
		p.account.Drop(block)
	}
	p.drained = nil
}

// Commit blocks until the acks, releases and rejects of some of the poller's deliveries are committed, and returns
// for each what AckWait would: nil, ErrNotHeld or ErrOutcomeUnknown.
func (p *Poller) Commit(ctx context.Context, settled []*Delivery) []error {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	// The reports are chosen before any wait, or the verdicts of others would keep moving them.
	seqs := make([]uint64, len(settled))
	for i, d := range settled {
		seqs[i] = d.holding.VerdictSeq()
	}
	errs := make([]error, len(settled))
	for i, d := range settled {
		errs[i] = leaf.ErrNotHeld
		if d.holding.Judged() {
			errs[i] = d.awaitCommit(ctx, seqs[i])
		}
	}
	return errs
}

// Exclusive reports whether the poller competes to be the one active consumer of its app.
func (p *Poller) Exclusive() bool {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return p.attachment.core.Queue().Domain.Exclusive && !p.core.Options().Dead
}

// Err is why the poller has ended, or nil.
func (p *Poller) Err() error {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return p.core.Err()
}

// Arrived charges the account for a slab. It is part of leaf.ConsumerHandler.
func (p *Poller) Arrived(slab *leaf.Slab) {
	block := budget.NewBlock(slab.Bytes)
	slab.Tag = block
	p.account.Hold(block)
	p.Wake()
}

// Drained gives that charge back, once no poll is running. It is part of leaf.ConsumerHandler.
func (p *Poller) Drained(slab *leaf.Slab) {
	p.drained = append(p.drained, slab.Tag.(*budget.Block))
	if p.polls == 0 {
		p.dropDrained()
	}
}
