package httpdoor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
)

// lease is a delivery that a caller has, and has not settled.
type lease struct {
	id       string
	delivery *client.Delivery
	handout  *handout
	length   time.Duration
	// timer is nil until the answer has been written: the time that takes is not the worker's.
	timer *time.Timer
	ends  time.Time
}

// handout is what the leases of one answer share.
type handout struct {
	poller *poller
	// unsettled counts the leases, and the request itself while it runs. With the last goes the poller's turn, if hasTurn.
	unsettled int
	hasTurn   bool
}

func (h *handout) settleOne() {
	h.unsettled--
	if h.unsettled == 0 && h.hasTurn {
		<-h.poller.turn
	}
}

func (g *Gateway) roomForLease() error {
	if most := min(g.Limits.Leases, int(g.Memory.Limit()/leaseParts/leaseBytes)); len(g.leases)+g.reservedLeases >= most {
		return refuse(codeLimit, "the leases here have reached the limit of %d messages: settle some, or use another proxy", most)
	}
	if g.stopping.Err() != nil {
		return errStopping
	}
	return nil
}

// reservation is the room that one poll has taken: for its leases, and for their messages until the answer is written.
// It comes first, since a small message may expand to a large one.
type reservation struct {
	gateway *Gateway
	ctx     context.Context
	account *budget.Account
	blocks  []*budget.Block
	leases  int
	refusal error
}

// admit refuses all after its first refusal, or a message would overtake the one before it.
func (r *reservation) admit(size, growth int) bool {
	if r.refusal == nil {
		r.refusal = r.takeMemory(size, growth)
	}
	g := r.gateway
	g.mu.Lock()
	defer g.mu.Unlock()
	r.refusal = cmp.Or(r.refusal, g.roomForLease())
	if r.refusal != nil {
		return false
	}
	r.leases++
	g.reservedLeases++
	return true
}

// takeMemory refuses no message that grows little, since it is in memory already. Only an answer's first waits for room.
func (r *reservation) takeMemory(size, growth int) error {
	g, block, first := r.gateway, budget.NewBlock(size+growth), len(r.blocks) == 0
	switch {
	case growth <= size:
		r.account.Hold(block)
	case first:
		ctx, cancel := context.WithTimeout(r.ctx, g.Limits.Patience)
		defer cancel()
		if r.account.Await(ctx, block) != nil {
			return g.errNoMemory()
		}
	case !r.account.TryHold(block):
		return g.errNoMemory()
	}
	r.blocks = append(r.blocks, block)
	return nil
}

// end is called under the mutex, as grant is right after it.
func (r *reservation) end() { r.gateway.reservedLeases -= r.leases }

func (r *reservation) release() {
	for _, block := range r.blocks {
		r.account.Drop(block)
	}
}

// grant makes no lease that Close could have missed.
func (g *Gateway) grant(h *handout, deliveries []*client.Delivery, length time.Duration) (leases []*lease, err error) {
	if g.stopping.Err() != nil {
		for _, d := range deliveries {
			d.Return()
		}
		return nil, errStopping
	}
	for _, d := range deliveries {
		l := &lease{id: rand.Text(), delivery: d, handout: h, length: length}
		g.leases[l.id], leases = l, append(leases, l)
		h.unsettled, h.poller.leases = h.unsettled+1, h.poller.leases+1
		g.leased.Add(leaseBytes)
	}
	return leases, nil
}

// handedOut starts the leases of an answer, or gives their messages back at no cost if it did not get through.
func (g *Gateway) handedOut(leases []*lease, arrived bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range leases {
		switch {
		case g.leases[l.id] != l:
		case arrived:
			g.startLease(l)
		default:
			l.delivery.Return()
			g.endLease(l)
		}
	}
}

func (g *Gateway) startLease(l *lease) {
	l.ends = time.Now().Add(l.length)
	if l.timer != nil {
		l.timer.Reset(l.length)
		return
	}
	l.timer = time.AfterFunc(l.length, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.leases[l.id] == l && !time.Now().Before(l.ends) {
			l.delivery.ReleaseBecause(fmt.Sprintf("its lease of %v ran out", l.length))
			g.endLease(l)
		}
	})
}

// endLease comes after the verdict, since it may close the poller.
func (g *Gateway) endLease(l *lease) {
	if l.timer != nil {
		l.timer.Stop()
	}
	delete(g.leases, l.id)
	p := l.handout.poller
	p.leases--
	g.leased.Release(leaseBytes)
	l.handout.settleOne()
	g.reviewPoller(p)
}
