package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// Explanation sorts an app's unsettled messages by why each is still there.
type Explanation struct {
	Held, Delayed int
	// NextDue is how long it is until the first delay ends.
	NextDue time.Duration
	// Unattended have no consumer at all, and Paused says that there are some which count as absent.
	Unattended int
	Paused     bool
	// Awaiting wait for consumers that were cut off, and Handover for an exclusive domain's last holder.
	Awaiting, Handover int
	// Unread have not been looked at yet. Blocked are behind another of their key, and BeyondLookAhead behind too many of those.
	Unread, Blocked, BeyondLookAhead int
	// Blocker is what the oldest blocked message is behind, and BlockerKey its key if that is in memory.
	Blocker    uint64
	BlockerKey string
	// Unmatched are wanted by none of the consumers, and NoRoom only by those that are full.
	Unmatched, NoRoom int
}

// Explain looks at one app of a queue.
func (p *Partition) Explain(id model.QueueID, state *replica.App) (e Explanation) {
	// In the middle of an operation, the app's picture of the queue is out of date.
	if p.state.Queue(id).Busy() {
		return Explanation{Unread: state.Unsettled().Len()}
	}
	a := p.served(id, state)
	if a == nil {
		delayed, next := delayedAt(p.time, state)
		e.Delayed, e.NextDue, e.Unattended = delayed, max(next.Sub(p.time), 0), state.Unsettled().Len()-delayed
		return e
	}
	a.catchUp()
	e.Delayed = a.delays.messages.Len()
	if e.Delayed > 0 {
		e.NextDue = max(time.Unix(0, a.delays.due[0].due).Sub(p.time), 0)
	}
	attended, served, admitted := false, false, false
	for _, l := range a.lanes {
		e.Held += l.held()
		attended, served, admitted = attended || l.attended, served || l.serving(), admitted || l.attended && a.grace.admits(l.priority())
	}
	switch waiting := a.waiting.Len(); {
	case !attended:
		e.Unattended, e.Paused = waiting, len(a.lanes) > 0
	case a.grace.paused() || !admitted:
		e.Awaiting = waiting
	case !served:
		e.Handover = waiting
	default:
		a.explainWaiting(&e)
	}
	return e
}

func (a *app) explainWaiting(e *Explanation) {
	var rest offsets.Set
	rest.CopyFrom(&a.waiting)
	if o := a.order; o != nil {
		if unread := rest.TakeAll(&o.unread); len(o.links) >= lookAhead {
			e.BeyondLookAhead = unread
		} else {
			e.Unread = unread
		}
		var blocked offsets.Set
		blocked.CopyFrom(&o.blocked)
		blocked.TakeAll(&o.unread)
		e.Blocked = rest.TakeAll(&blocked)
		if e.Blocked > 0 {
			e.Blocker = o.firstOfKey(blocked.Min())
			e.BlockerKey = a.queue.keyAt(e.Blocker)
		}
	}
	for _, l := range a.lanes {
		count := rest.TakeAll(&l.ready[urgent]) + rest.TakeAll(&l.ready[ordinary])
		switch {
		case !a.grace.admits(l.priority()):
			e.Awaiting += count
		case l.class.Next() == nil:
			e.NoRoom += count
		default:
			e.Unread += count
		}
	}
	e.Unread += rest.Take(wire.Ranges{offsets.From(a.sorted)}).Len()
	e.Unmatched = rest.Len()
}

func (o *keyOrder) firstOfKey(offset uint64) uint64 {
	for link, linked := o.links[offset]; linked && link.before != none; link, linked = o.links[offset] {
		offset = link.before
	}
	return offset
}

func (q *storedQueue) keyAt(offset uint64) string {
	var m wire.Message
	if opened := q.partition.open(q.state.BatchAt(offset), new(work.Unlimited())); opened != nil {
		for _, encoded := range opened.Parcel.Messages(wire.RangesOf(offset)) {
			m.Decode(encoded)
		}
	}
	return string(m.Key)
}

// Attended reports whether any consumer of an app is attached.
func (p *Partition) Attended(id model.QueueID, state *replica.App) bool {
	a := p.served(id, state)
	return a != nil && len(a.lanes) > 0
}
