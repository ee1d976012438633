package httpdoor

import (
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/client"
)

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
	c.spare[queue] = slices.Delete(c.spare[queue], at, at+1)
	if len(c.spare[queue]) == 0 {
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
		g.later(func() { p.Close() })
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
