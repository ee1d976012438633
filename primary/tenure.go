package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// nobody is the ID of no consumer. One that has yet to hear that its domain has become exclusive has it too.
var nobody wire.ConsumerID

// tenure is one consumer's time as the active one of its app, in an exclusive domain.
type tenure struct {
	// holder is nobody between tenures.
	holder wire.ConsumerID
	// epoch rises with each tenure.
	epoch uint64
}

// contenders finds the route of the holder, and that of the consumer which should be active: the oldest of the top priority.
// The holder wins against its equals, so that consumers whose clocks differ do not take the tenure from each other.
func (t *tenure) contenders(routes *routeTable) (holder, best *route) {
	for _, r := range routes.list {
		if !r.attended || r.consumerID() == nobody {
			continue
		}
		if holder == nil && r.consumerID() == t.holder {
			holder = r
		}
		if best == nil || r.priority() == best.priority() && r.consumerID().Before(best.consumerID()) {
			best = r
		}
	}
	if holder != nil && holder.priority() == best.priority() {
		best = holder
	}
	return holder, best
}

// passTo moves the tenure towards the best route, which may be nil, and returns the route to serve meanwhile, or nil.
// A tenure ends only when no message is held and no lost consumer is awaited, so two consumers never work at once.
func (t *tenure) passTo(best *route, routes *routeTable, grace *grace) (active *route) {
	if best != nil && best.consumerID() == t.holder {
		return best
	}
	if grace.paused() || slices.ContainsFunc(routes.list, func(r *route) bool { return r.held() > 0 }) {
		return nil
	}
	t.holder = nobody
	// A consumer that has not given its ID yet may turn out to be the oldest.
	anonymous := slices.ContainsFunc(routes.list, func(r *route) bool { return r.attended && r.consumerID() == nobody })
	if best == nil || anonymous || !grace.admits(best.priority()) {
		return nil
	}
	t.holder = best.consumerID()
	// The epoch is at least the date, so that it also rises when the app or its queue is made anew.
	t.epoch = max(t.epoch+1, uint64(routes.queue.partition.date().UnixMilli()))
	return best
}

// ActiveConsumers lists the consumers that have a tenure in a queue, which is at most one for each app.
func (p *Partition) ActiveConsumers(id model.QueueID) (active []wire.ConsumerID) {
	if q := p.queues[id]; q != nil {
		for _, a := range q.apps {
			if holder := a.attendance.tenure.holder; holder != nobody {
				active = append(active, holder)
			}
		}
	}
	return active
}
