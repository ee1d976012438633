package httpdoor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

type getRequest struct {
	wants
	Max         int
	Wait, Lease duration
}

func (r *getRequest) fields() fields {
	const integer = "a whole number of up to 64 bits"
	return fields{"app": text(&r.App), "app_filter": text(&r.AppFilter), "topic": text(&r.Topic), "filter": text(&r.Filter),
		"priority": plain(&r.Priority, integer), "dead": plain(&r.Dead, "true or false"), "consumer": text(&r.Consumer),
		"max": plain(&r.Max, integer), "wait": r.Wait.field(), "lease": r.Lease.field()}
}

func (r *getRequest) check() error {
	if r.Max < 1 || r.Max > maxGetMessages {
		return door.Refuse(door.CodeInvalid, `a "max" of %d is out of range: choose from 1 to %d`, r.Max, maxGetMessages)
	}
	if len(r.Consumer) > maxConsumerName {
		return door.Refuse(door.CodeInvalid, `"consumer" is longer than %d bytes, which is the limit`, maxConsumerName)
	}
	return cmp.Or(r.Wait.check("wait", 0, maxWait), r.Lease.check("lease", minLease, maxLease))
}

func (g *Gateway) get(x *exchange) error {
	request := getRequest{Max: 1, Wait: duration{Duration: defaultWait}, Lease: duration{Duration: defaultLease}}
	if err := x.readFields(maxOptionsBytes, request.fields()); err != nil {
		return err
	}
	if err := cmp.Or(request.check(), g.pollers.checkRoomForLease(x.token)); err != nil {
		return err
	}
	if most := x.token.PartOf(g.Limits.Polls); !g.polls.TakeWithin(int64(most), 1) {
		return door.Refuse(door.CodeLimit, "%d polls are open here, which is the limit: use another proxy", most)
	}
	defer g.polls.Free(1)
	ctx, end := g.beginWaiting(x)
	defer end()
	p, err := g.pollers.join(pollerKey{x.token, x.queue, request.wants})
	if errors.Is(err, leaf.ErrWrongMode) {
		return errNoLeases(x.queue)
	}
	if err != nil {
		return err
	}
	defer g.pollers.leave(p)

	room := reservation{table: g.pollers, token: x.token, ctx: ctx, account: x.unsent}
	defer room.release()
	leases, err := g.pollers.poll(ctx, p, &request, &room)
	if err != nil && g.stopping.Err() != nil {
		return door.ErrStopping
	}
	if err != nil {
		return err
	}
	err = x.writeLeases(leases)
	for _, l := range leases {
		l.delivery.Forget()
	}
	g.pollers.handedOut(leases, err == nil)
	return nil
}

func errNoLeases(queue string) error {
	return door.Refuse(door.CodeWrongMode, "%s is a broadcast, a stream or state, which has nothing to lease or to settle: follow it with GET .../events", queue)
}

// poll waits for messages, and returns a lease for each. The leases do not run until handedOut is called.
func (t *pollerTable) poll(ctx context.Context, p *poller, request *getRequest, room *reservation) ([]*lease, error) {
	h := &handout{poller: p, unsettled: 1}
	end := time.Now().Add(request.Wait.Duration)
	if request.Consumer == "" && p.consumer.Exclusive() {
		h.hasTenure = p.awaitTenure(ctx, time.Until(end))
		if !h.hasTenure {
			return nil, ctx.Err()
		}
	}
	deliveries, err := p.consumer.Poll(ctx, request.Max, time.Until(end), room.admit)
	t.mu.Lock()
	defer t.mu.Unlock()
	defer h.settleOne()
	t.reservedLeases -= room.leases
	t.countUserLeases(room.token, -room.leases)
	switch {
	case err != nil:
		return nil, cmp.Or(p.ended, err)
	case len(deliveries) == 0:
		return nil, room.refusal
	}
	return t.grant(h, deliveries, request.Lease.Duration)
}

// writeLeases writes the answer to a get: each message, with its lease as a last field.
func (x *exchange) writeLeases(leases []*lease) error {
	err := x.r.Context().Err()
	x.w.Header().Set("Content-Type", "application/json")
	spill := x.spill(&err)
	out := []byte(`{"messages":[`)
	for i := 0; i < len(leases) && err == nil; i++ {
		if i > 0 {
			out = append(out, ',')
		}
		out = jsonform.AppendDelivery(out, leases[i].delivery, spill)
		out = append(out[:len(out)-len("}")], `,"lease":"`...)
		out = append(out, leases[i].id...)
		out = spill(append(out, `"}`...))
	}
	if err != nil {
		return err
	}
	return cmp.Or(x.write(append(out, "]}\n"...)), x.flush())
}
