package httpdoor

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ramify-mq/ramify/client"
)

type settleRequest struct {
	Ack, Release, Reject, Extend []string
	// Delay is for the releases, Reason for them and the rejects, and Lease for the extensions.
	Delay, Lease duration
	Reason       string
}

func (r *settleRequest) fields() fields {
	return fields{"ack": leaseList(&r.Ack), "release": leaseList(&r.Release), "reject": leaseList(&r.Reject), "extend": leaseList(&r.Extend),
		"delay": r.Delay.field(), "reason": text(&r.Reason), "lease": r.Lease.field()}
}

func (r *settleRequest) check() error {
	if len(r.Ack)+len(r.Release)+len(r.Reject)+len(r.Extend) > pollerWindow {
		return refuse(codeTooLarge, "the request has more than %d leases, which is the limit", pollerWindow)
	}
	named := slices.Concat(r.Ack, r.Release, r.Reject, r.Extend)
	slices.Sort(named)
	for i := 1; i < len(named); i++ {
		if named[i] == named[i-1] {
			return refuse(codeInvalid, "lease %.40q is named twice", named[i])
		}
	}
	return cmp.Or(r.Delay.check("delay", 0, maxDelay), r.Lease.check("lease", minLease, maxLease))
}

func (r *settleRequest) release(l *lease) {
	if r.Delay.given {
		l.handout.poller.consumer.ReleaseAfter(l.delivery, r.Delay.Duration, r.Reason)
	} else {
		l.delivery.ReleaseBecause(r.Reason)
	}
}

func (g *Gateway) settle(x *exchange) error {
	var request settleRequest
	if err := g.readFields(x, maxSettleBytes, request.fields()); err != nil {
		return err
	}
	if err := request.check(); err != nil {
		return err
	}
	settled, notHeld := g.judge(x, &request)

	ctx, cancel := g.patience()
	defer cancel()
	var unknown error
	for p, leases := range settled {
		deliveries := make([]*client.Delivery, len(leases))
		for i, l := range leases {
			deliveries[i] = l.delivery
		}
		for i, err := range p.consumer.Commit(ctx, deliveries) {
			if errors.Is(err, client.ErrNotHeld) {
				notHeld = append(notHeld, leases[i].id)
			} else if err != nil {
				unknown = err
			}
		}
		g.leavePoller(p)
	}
	outcome := answer{NotHeld: notHeld}
	if unknown != nil {
		outcome.Error = problemOf(unknown)
	} else if len(notHeld) > 0 {
		outcome.Error = refuse(codeNotHeld, "%d of the leases ran out, were settled before, are of another queue or server, "+
			"or are of a domain that this token may not get from; any others are done", len(notHeld))
	}
	g.answer(x, outcome)
	return nil
}

// judge gives the verdicts. It returns the leases whose commit is to be awaited, under each poller that the request has joined.
func (g *Gateway) judge(x *exchange, request *settleRequest) (settled map[*poller][]*lease, notHeld []string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	settled, notHeld = map[*poller][]*lease{}, []string{}
	// A lease's ID is a secret of its worker, which may have changed its token since.
	granted := x.caller.grants.RefuseGet(x.queue, "") == nil
	each := func(ids []string, use func(*poller, *lease)) {
		for _, id := range ids {
			l := g.leases[id]
			if l == nil || l.handout.poller.key.queue != x.queue || !granted && l.handout.poller.key.caller != x.caller {
				notHeld = append(notHeld, id)
				continue
			}
			p := l.handout.poller
			if _, joined := settled[p]; !joined {
				settled[p], p.requests = nil, p.requests+1
			}
			use(p, l)
		}
	}
	end := func(ids []string, verdict func(*lease)) {
		each(ids, func(p *poller, l *lease) {
			verdict(l)
			g.endLease(l)
			settled[p] = append(settled[p], l)
		})
	}
	end(request.Ack, func(l *lease) { l.delivery.Ack() })
	end(request.Release, request.release)
	end(request.Reject, func(l *lease) { l.delivery.Reject(cmp.Or(request.Reason, "it was rejected over HTTP")) })
	each(request.Extend, func(_ *poller, l *lease) {
		if !l.delivery.Extend() {
			g.endLease(l)
			notHeld = append(notHeld, l.id)
			return
		}
		if request.Lease.given {
			l.length = request.Lease.Duration
		}
		g.startLease(l)
	})
	return settled, notHeld
}
