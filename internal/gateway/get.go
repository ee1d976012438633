package gateway

import (
	"cmp"
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/lines"
)

type getRequest struct {
	wants
	Max   int      `json:"max"`
	Wait  duration `json:"wait"`
	Lease duration `json:"lease"`
}

func (r *getRequest) check() error {
	if r.Max < 1 || r.Max > maxGetMessages {
		return refuse(codeInvalid, `a "max" of %d is out of range: choose from 1 to %d`, r.Max, maxGetMessages)
	}
	if len(r.Consumer) > maxConsumerName {
		return refuse(codeInvalid, `"consumer" is longer than %d bytes, which is the limit`, maxConsumerName)
	}
	return cmp.Or(r.Wait.check("wait", 0, maxWait), r.Lease.check("lease", minLease, maxLease))
}

func (g *Gateway) get(x *exchange) error {
	request := getRequest{Max: 1, Wait: duration(defaultWait), Lease: duration(defaultLease)}
	if err := readJSON(g, x, maxOptionsBytes, &request); err != nil {
		return err
	}
	g.mu.Lock()
	err := cmp.Or(request.check(), g.roomForLease())
	g.mu.Unlock()
	if err != nil {
		return err
	}
	ctx, end, err := g.beginWaiting(x)
	if err != nil {
		return err
	}
	defer end()
	p, err := g.joinPoller(pollerKey{x.caller, x.queue, request.wants})
	if err != nil {
		return err
	}
	defer g.leavePoller(p)

	leases, err := g.poll(ctx, p, &request)
	if err != nil && g.stopping.Err() != nil {
		return errStopping
	} else if err != nil {
		return err
	}
	g.handedOut(leases, g.writeLeases(x, leases) == nil)
	return nil
}

func (g *Gateway) poll(ctx context.Context, p *poller, request *getRequest) ([]*lease, error) {
	h, end := &handout{poller: p, unsettled: 1}, time.Now().Add(time.Duration(request.Wait))
	if request.Consumer == "" && p.consumer.Exclusive() {
		if h.hasTurn = p.awaitTurn(ctx, time.Until(end)); !h.hasTurn {
			return nil, ctx.Err()
		}
	}
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		h.settleOne()
	}()
	deliveries, err := p.consumer.Poll(ctx, request.Max, time.Until(end))
	if err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		return nil, cmp.Or(p.ended, err)
	}
	return g.grant(h, deliveries, time.Duration(request.Lease))
}

func (g *Gateway) writeLeases(x *exchange, leases []*lease) error {
	if err := x.r.Context().Err(); err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", "application/json")
	out := []byte(`{"messages":[`)
	for i, l := range leases {
		if i > 0 {
			out = append(out, ',')
		}
		out = lines.AppendDelivery(out, l.delivery)
		out = append(append(append(out[:len(out)-len("}")], `,"lease":"`...), l.id...), `"}`...)
		if len(out) >= writeChunk {
			if err := g.write(x, out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	return cmp.Or(g.write(x, append(out, "]}\n"...)), g.flush(x))
}
