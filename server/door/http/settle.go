package httpdoor

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
)

type settleRequest struct {
	Ack, Release, Reject, Extend []string
	// Delay is for the releases, Reason for them and the rejects, and Lease for the extensions.
	Delay, Lease duration
	Reason       string
}

func (r *settleRequest) fields() fields {
	const list = "a list of leases, which are strings"
	return fields{"ack": plain(&r.Ack, list), "release": plain(&r.Release, list), "reject": plain(&r.Reject, list), "extend": plain(&r.Extend, list),
		"delay": r.Delay.field(), "reason": text(&r.Reason), "lease": r.Lease.field()}
}

func (r *settleRequest) check() error {
	if len(r.Ack)+len(r.Release)+len(r.Reject)+len(r.Extend) > pollerWindow {
		return door.Refuse(door.CodeTooLarge, "the request has more than %d leases, which is the limit", pollerWindow)
	}
	named := slices.Concat(r.Ack, r.Release, r.Reject, r.Extend)
	slices.Sort(named)
	for i := 1; i < len(named); i++ {
		if named[i] == named[i-1] {
			return door.Refuse(door.CodeInvalid, "lease %.40q is named twice", named[i])
		}
	}
	return cmp.Or(r.Delay.check("delay", 0, maxDelay), r.Lease.check("lease", minLease, maxLease))
}

func (g *Gateway) settle(x *exchange) error {
	request := settleRequest{Delay: duration{Duration: domainsDelay}}
	if err := x.readFields(maxSettleBytes, request.fields()); err != nil {
		return err
	}
	if err := request.check(); err != nil {
		return err
	}
	if x.token.CheckGet(x.queue) == nil && g.Broker.ModeOf(x.queue).Followed() {
		return errNoLeases(x.queue)
	}
	settled, notHeld := g.pollers.judge(x, &request)

	ctx, cancel := g.patience()
	defer cancel()
	var unknown error
	for p, leases := range settled {
		deliveries := make([]*driver.Delivery, len(leases))
		for i, l := range leases {
			deliveries[i] = l.delivery
		}
		for i, err := range p.consumer.Commit(ctx, deliveries) {
			if errors.Is(err, leaf.ErrNotHeld) {
				notHeld = append(notHeld, leases[i].id)
			} else if err != nil {
				unknown = err
			}
		}
		g.pollers.leave(p)
	}
	outcome := answer{NotHeld: notHeld}
	if unknown != nil {
		outcome.Error = door.ProblemOf(unknown)
	} else if len(notHeld) > 0 {
		outcome.Error = door.Refuse(codeNotHeld, "%d of the leases ran out, were settled before, are of another queue or server, "+
			"or are of a queue that this token may not consume from; any others are done", len(notHeld))
	}
	x.answer(outcome)
	return nil
}

// judge gives the verdicts, and returns the leases whose commit is to be awaited, by poller.
// The request has then joined each of those pollers, and must leave it.
func (t *pollerTable) judge(x *exchange, request *settleRequest) (settled map[*poller][]*lease, notHeld []string) {
	// Only its worker knows a lease's ID, and may have changed its token since. So any token that may consume from the queue will do.
	granted := x.token.CheckConsume(x.queue, "") == nil
	t.mu.Lock()
	defer t.mu.Unlock()
	settled, notHeld = map[*poller][]*lease{}, []string{}
	each := func(ids []string, use func(*poller, *lease)) {
		for _, id := range ids {
			l := t.leases[id]
			if l == nil || l.handout.poller.key.queue != x.queue || !granted {
				notHeld = append(notHeld, id)
				continue
			}
			p := l.handout.poller
			if _, joined := settled[p]; !joined {
				settled[p] = nil
				p.requests++
			}
			use(p, l)
		}
	}
	end := func(ids []string, verdict func(*lease)) {
		each(ids, func(p *poller, l *lease) {
			verdict(l)
			t.endLease(l)
			settled[p] = append(settled[p], l)
		})
	}
	end(request.Ack, func(l *lease) { l.delivery.Ack() })
	end(request.Release, func(l *lease) { l.delivery.Release(request.Delay.Duration, request.Reason) })
	end(request.Reject, func(l *lease) { l.delivery.Reject(cmp.Or(request.Reason, "it was rejected over HTTP")) })
	each(request.Extend, func(_ *poller, l *lease) {
		if !l.delivery.Extend() {
			t.endLease(l)
			notHeld = append(notHeld, l.id)
			return
		}
		if request.Lease.given {
			l.length = request.Lease.Duration
		}
		t.startLease(l)
	})
	return settled, notHeld
}
