package httpdoor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

type getRequest struct {
	wants
	Max         int
	Wait, Lease duration
}

func (r *getRequest) fields() fields {
	return fields{"app": text(&r.App), "app_filter": text(&r.AppFilter), "topic": text(&r.Topic), "filter": text(&r.Filter),
		"priority": integer(&r.Priority), "dead": boolean(&r.Dead), "consumer": text(&r.Consumer),
		"max": integer(&r.Max), "wait": r.Wait.field(), "lease": r.Lease.field()}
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
	request := getRequest{Max: 1, Wait: duration{Duration: defaultWait}, Lease: duration{Duration: defaultLease}}
	if err := g.readFields(x, maxOptionsBytes, request.fields()); err != nil {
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
	if errors.Is(err, client.ErrWrongMode) {
		return refuse(codeWrongMode, "%s is a broadcast, which keeps no message to get: follow it with GET .../events", x.queue)
	} else if err != nil {
		return err
	}
	defer g.leavePoller(p)

	room := reservation{gateway: g, ctx: ctx, account: x.unsent}
	defer room.release()
	leases, err := g.poll(ctx, p, &request, &room)
	if err != nil && g.stopping.Err() != nil {
		return errStopping
	} else if err != nil {
		return err
	}
	err = g.writeLeases(x, leases)
	for _, l := range leases {
		p.consumer.Forget(l.delivery)
	}
	g.handedOut(leases, err == nil)
	return nil
}

func (g *Gateway) poll(ctx context.Context, p *poller, request *getRequest, room *reservation) ([]*lease, error) {
	h, end := &handout{poller: p, unsettled: 1}, time.Now().Add(request.Wait.Duration)
	if request.Consumer == "" && p.consumer.Exclusive() {
		h.hasTurn = p.awaitTurn(ctx, time.Until(end))
		if !h.hasTurn {
			return nil, ctx.Err()
		}
	}
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		h.settleOne()
	}()
	deliveries, err := p.consumer.Poll(ctx, request.Max, time.Until(end), room.admit)
	g.mu.Lock()
	defer g.mu.Unlock()
	room.end()
	switch {
	case err != nil:
		return nil, cmp.Or(p.ended, err)
	case len(deliveries) == 0:
		return nil, room.refusal
	}
	return g.grant(h, deliveries, request.Lease.Duration)
}

func (g *Gateway) writeLeases(x *exchange, leases []*lease) error {
	err := x.r.Context().Err()
	x.w.Header().Set("Content-Type", "application/json")
	out, spill := []byte(`{"messages":[`), g.spill(x, &err)
	for i := 0; i < len(leases) && err == nil; i++ {
		if i > 0 {
			out = append(out, ',')
		}
		out = jsonform.StreamDelivery(out, leases[i].delivery, spill)
		out = spill(append(append(append(out[:len(out)-len("}")], `,"lease":"`...), leases[i].id...), `"}`...))
	}
	if err != nil {
		return err
	}
	return cmp.Or(g.write(x, append(out, "]}\n"...)), g.flush(x))
}
