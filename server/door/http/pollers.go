package httpdoor

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/doorway"
)

// wants is the fields of a get that say who is asking.
type wants struct {
	App, AppFilter, Topic, Filter string
	Priority                      int
	Dead                          bool
	// Consumer tells apart workers that are alike in all else.
	Consumer string
}

type pollerKey struct {
	caller *caller
	queue  string
	wants
}

// poller is the one consumer that the broker sees for all gets with one key. It outlasts them, which keeps their priority.
type poller struct {
	key pollerKey
	// opened is closed when consumer or err is set.
	opened   chan struct{}
	consumer doorway.Poller[*client.Delivery]
	err      error
	// turn is full while an answer's leases are out, where only one worker may be active.
	turn chan struct{}

	// since is when its worker first polled, under this key or an earlier one.
	since time.Time
	// successor is a newer poller that it keeps from messages. It is nil if this one has had a get since that was opened.
	successor *poller
	// closed is closed when it has gone, and the broker knows.
	closed chan struct{}

	// It goes when it has no requests and no leases, and its last request is Limits.Linger ago, or with a successor Limits.Handover.
	requests, leases int
	lastRequest      time.Time
	linger           *time.Timer
	gone             bool
	// ended is why the consumer had ended when the poller went. Once that is closed, it says only so.
	ended error
}

// joinPoller returns the poller with one more request, which leavePoller takes away.
func (g *Gateway) joinPoller(key pollerKey) (*poller, error) {
	for {
		p, isNew, err := g.findPoller(key)
		if err != nil {
			return nil, err
		}
		if isNew {
			g.openPoller(p)
		}
		<-p.opened
		if p.err == nil && (isNew || p.consumer.Err() == nil) {
			return p, nil
		}
		// One that was kicked between polls, or whose queue was removed, is replaced.
		g.mu.Lock()
		g.dropPoller(p)
		g.mu.Unlock()
		if p.err != nil {
			return nil, p.err
		}
	}
}

func (g *Gateway) openPoller(p *poller) {
	defer close(p.opened)
	ctx, cancel := context.WithTimeout(g.stopping, g.Limits.Patience)
	defer cancel()
	key := p.key
	options := client.ConsumerOptions{App: key.App, AppFilter: key.AppFilter, Topic: key.Topic, Filter: key.Filter,
		Priority: key.Priority, Dead: key.Dead, Window: pollerWindow}
	p.consumer, p.err = doorway.OpenPoller[*client.Delivery](doorway.WithSeniority(ctx, p.since), key.caller.client, key.queue, options)
	// Only a poller that the broker has admitted, and whose token therefore has the grant, may replace another.
	if p.err == nil {
		g.succeed(ctx, p)
	}
}

func (g *Gateway) findPoller(key pollerKey) (p *poller, isNew bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p = g.pollers[key]; p == nil {
		if len(g.pollers) >= g.Limits.Pollers {
			return nil, false, refuse(codeLimit, "there are %d pollers here, which is the limit: use another proxy", g.Limits.Pollers)
		}
		p, isNew = &poller{key: key, opened: make(chan struct{}), turn: make(chan struct{}, 1), closed: make(chan struct{}), since: g.seniority(key)}, true
		g.pollers[key] = p
		key.caller.users++
	}
	p.requests++
	p.successor = nil
	return p, isNew, nil
}

func (g *Gateway) leavePoller(p *poller) {
	g.mu.Lock()
	defer g.mu.Unlock()
	p.requests, p.lastRequest = p.requests-1, time.Now()
	g.reviewPoller(p)
}

// reviewPoller also finds one that was kicked or revoked, whose leases would keep their room and their turn until they ran out.
func (g *Gateway) reviewPoller(p *poller) {
	left := g.lingerOf(p) - time.Since(p.lastRequest)
	if p.leases > 0 {
		left = reviewEvery
	}
	switch {
	case p.gone || p.requests > 0 && p.leases == 0:
	case left <= 0 || p.consumer.Err() != nil:
		g.dropPoller(p)
	case p.linger != nil:
		p.linger.Reset(left)
	default:
		p.linger = time.AfterFunc(left, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.reviewPoller(p)
		})
	}
}

func (g *Gateway) dropPoller(p *poller) {
	if p.gone {
		return
	}
	p.gone = true
	if p.consumer != nil {
		p.ended = p.consumer.Err()
	}
	delete(g.pollers, p.key)
	p.successor = nil
	if p.leases > 0 {
		for _, l := range g.leases {
			if l.handout.poller == p {
				g.endLease(l)
			}
		}
	}
	g.later(func() {
		if p.consumer != nil {
			p.consumer.Close()
		}
		close(p.closed)
		g.dismiss(p.key.caller)
	})
}

// awaitTurn is for workers that cannot be told apart. It reports false if the wait ends first.
func (p *poller) awaitTurn(ctx context.Context, wait time.Duration) bool {
	select {
	case p.turn <- struct{}{}:
		return true
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	select {
	case p.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
