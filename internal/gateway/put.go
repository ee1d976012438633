package gateway

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/lines"
)

// propBytes is about what a property costs once it is parsed, beyond its text.
const propBytes = 96

type receipt struct {
	Offset      *uint64   `json:"offset,omitempty"`
	Time        time.Time `json:"time"`
	Duplicate   bool      `json:"duplicate,omitempty"`
	Subscribers *int      `json:"subscribers,omitempty"`
}

func receiptOf(r client.Receipt) receipt {
	if r.Broadcast {
		return receipt{Time: r.Time.UTC(), Subscribers: &r.Subscribers}
	}
	return receipt{Offset: &r.Offset, Time: r.Time.UTC(), Duplicate: r.Duplicate}
}

func (g *Gateway) put(x *exchange) error {
	messages, err := g.readMessages(x)
	if err != nil {
		return err
	}
	ctx, cancel := g.patience()
	defer cancel()
	for {
		p, fresh, err := g.borrowProducer(ctx, x)
		if err != nil {
			return err
		}
		outcome := putAll(ctx, p, messages)
		g.returnProducer(x, p, outcome.Error == nil)
		// The queue may have been removed while a spare producer lay here, and is then made anew.
		if fresh || outcome.Error == nil || outcome.Error.Code != codeNotFound || len(outcome.Receipts) > 0 {
			g.answer(x, outcome)
			return nil
		}
	}
}

// readMessages reads them all before any is put, so that a malformed request stores nothing.
func (g *Gateway) readMessages(x *exchange) ([]client.Message, error) {
	body, err := g.readBody(x, g.Limits.PutBytes)
	if err != nil {
		return nil, err
	}
	objects, err := lines.SplitList(body, maxPutMessages)
	if errors.Is(err, lines.ErrTooMany) {
		return nil, refuse(codeTooLarge, "the request has more than %d messages, which is the limit", maxPutMessages)
	} else if err != nil {
		return nil, refuse(codeInvalid, "the request cannot be read: %v", err)
	}
	messages := make([]client.Message, len(objects))
	for i, object := range objects {
		if messages[i], err = lines.ParseMessage(object); err != nil {
			return nil, refuse(codeInvalid, "messages[%d]: %v", i, err)
		}
		if err := g.charge(x, propBytes*int64(len(messages[i].Props))); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// putAll needs a producer that stops at a failure. Then the messages are stored ones, unknown ones and refused ones, in that order.
func putAll(ctx context.Context, p *client.Producer, messages []client.Message) answer {
	var failure error
	pending := make([]client.Pending, 0, len(messages))
	for _, m := range messages {
		put, err := p.PutAsync(ctx, m)
		if failure = err; err != nil {
			break
		}
		pending = append(pending, put)
	}
	outcome := answer{Receipts: make([]receipt, 0, len(pending))}
	for i, put := range pending {
		stored, err := put.Wait(ctx)
		switch first := i == len(outcome.Receipts); {
		case first && err == nil:
			outcome.Receipts = append(outcome.Receipts, receiptOf(stored))
			continue
		case first:
			failure = err
		}
		if err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
			outcome.Unknown = i + 1 - len(outcome.Receipts)
		}
	}
	if failure != nil {
		cause := problemOf(failure)
		if outcome.Error = refuse(cause.Code, "messages[%d]: %s", len(outcome.Receipts), cause.Message); outcome.Unknown > 0 {
			outcome.Error.Code = codeUnknown
		}
	}
	return outcome
}

// spareProducer waits for the next put to its queue. A request has its producer to itself, since a refusal also refuses
// all that the producer has behind it.
type spareProducer struct {
	*client.Producer
	idle *time.Timer
}

func (g *Gateway) borrowProducer(ctx context.Context, x *exchange) (p *client.Producer, fresh bool, err error) {
	g.mu.Lock()
	if spare := x.caller.spare[x.queue]; len(spare) > 0 {
		last := spare[len(spare)-1]
		g.takeSpare(x.caller, x.queue, last)
		p = last.Producer
	}
	g.mu.Unlock()
	if p != nil {
		return p, false, nil
	}
	p, err = x.caller.client.Producer(ctx, x.queue, client.ProducerOptions{StopAtFailure: true})
	return p, true, err
}

func (g *Gateway) takeSpare(c *caller, queue string, p *spareProducer) bool {
	at := slices.Index(c.spare[queue], p)
	if at < 0 {
		return false
	}
	if c.spare[queue] = slices.Delete(c.spare[queue], at, at+1); len(c.spare[queue]) == 0 {
		delete(c.spare, queue)
	}
	p.idle.Stop()
	g.spareProducers--
	return true
}

func (g *Gateway) returnProducer(x *exchange, p *client.Producer, sound bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !sound || g.spareProducers >= maxSpareProducers {
		// It may have unconfirmed messages, which stay charged until it has given them up.
		charged := x.charged
		x.charged = 0
		g.later(func() {
			p.Close()
			g.bodies.give(charged)
		})
		return
	}
	c, queue, spare := x.caller, x.queue, &spareProducer{Producer: p}
	spare.idle = time.AfterFunc(producerLife, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.takeSpare(c, queue, spare) {
			g.later(func() { p.Close() })
		}
	})
	c.spare[queue] = append(c.spare[queue], spare)
	g.spareProducers++
}
