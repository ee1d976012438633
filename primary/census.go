package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// AppCensus counts an app's messages and consumers.
type AppCensus struct {
	// Lag is all that is unsettled. Beside the three parts that follow, it includes the messages whose verdicts are being committed.
	Lag, Ready, Held, Delayed  int
	Scheduled, Dead, Consumers int
}

// Census counts the apps of a stored queue, in their order. The state is nil if the queue has never been opened here.
func (p *Partition) Census(id model.QueueID) (state *replica.Queue, apps []AppCensus) {
	state = p.state.Queue(id)
	if state == nil {
		return nil, nil
	}
	for _, s := range state.Apps {
		census := AppCensus{Lag: s.Unsettled().Len(), Scheduled: s.Scheduled().Len(), Dead: s.Dead.Len()}
		if a := p.served(id, s); a != nil {
			a.catchUp()
			// In the middle of a seek, the messages that it has skipped are still in the waiting set.
			census.Ready, census.Delayed = min(a.waiting.Len()+a.late.untested.Len(), census.Lag), a.delays.messages.Len()
			census.Consumers, census.Held = a.routes.count()
		} else {
			census.Delayed, _, _ = delayedAt(p.time, s)
			census.Ready = census.Lag - census.Delayed
		}
		apps = append(apps, census)
	}
	return state, apps
}

// served finds the app that delivers for a state's. It returns nil if the queue is not open,
// or was opened in the middle of an operation and is waiting for its end.
func (p *Partition) served(id model.QueueID, state *replica.App) *app {
	if q := p.queues[id]; q != nil {
		return q.appsByID[state.ID]
	}
	return nil
}

// delayedAt counts the messages that the state says are delayed. It also returns the oldest, and when the first is due.
func delayedAt(now time.Time, state *replica.App) (delayed int, oldest uint64, next time.Time) {
	for run := range state.Retries(wire.Ranges{offsets.Everything}) {
		if run.Value.Due <= now.UnixNano() {
			continue
		}
		if delayed == 0 {
			oldest = run.First
		}
		delayed += run.Len()
		next = routing.Sooner(next, time.Unix(0, run.Value.Due))
	}
	return delayed, oldest, next
}

// Explanation counts an app's unsettled messages by the reason why each is still there.
type Explanation struct {
	Held, Delayed int
	// NextDue is how long it is until the first delay ends, and FirstDelayed the oldest message that has one.
	NextDue      time.Duration
	FirstDelayed uint64
	// Unattended messages have no consumer at all. Paused says that there are consumers, but that all are paused.
	Unattended int
	Paused     bool
	// Awaiting messages wait for consumers that were cut off, and Handover ones for a tenure to end.
	Awaiting, Handover int
	// Unread messages have not been looked at yet. Blocked ones are behind another of their key.
	// Those BeyondLookAhead will not be looked at until some of the messages before them are settled.
	Unread, Blocked, BeyondLookAhead int
	// Blocker is the message that the oldest blocked one waits for, and BlockerKey its key if that is in memory.
	Blocker        uint64
	BlockerKey     string
	BlockerDelayed bool
	// Unmatched messages are wanted by no consumer, and NoRoom ones only by consumers that are full.
	Unmatched, NoRoom int
}

// Explain looks at one app of a queue.
func (p *Partition) Explain(id model.QueueID, state *replica.App) (e Explanation) {
	// In the middle of an operation, the app has not followed the state yet.
	if p.state.Queue(id).Busy() {
		return Explanation{Unread: state.Unsettled().Len()}
	}
	a := p.served(id, state)
	if a == nil {
		delayed, oldest, next := delayedAt(p.time, state)
		return Explanation{Delayed: delayed, FirstDelayed: oldest, NextDue: max(next.Sub(p.time), 0), Unattended: state.Unsettled().Len() - delayed}
	}
	a.catchUp()
	e.Delayed = a.delays.messages.Len()
	if e.Delayed > 0 {
		e.NextDue = max(time.Unix(0, a.delays.firstDue(state)).Sub(p.time), 0)
		e.FirstDelayed = a.delays.messages.Min()
	}
	attended, served, admitted := false, false, false
	for _, r := range a.routes.list {
		e.Held += r.held()
		attended = attended || r.attended
		served = served || r.serving()
		admitted = admitted || r.attended && a.attendance.grace.admits(r.priority())
	}
	switch waiting := a.waiting.Len(); {
	case !attended:
		e.Unattended = waiting
		e.Paused = len(a.routes.list) > 0
	case a.attendance.grace.paused() || !admitted:
		e.Awaiting = waiting
	case !served:
		e.Handover = waiting
	default:
		a.explainWaiting(&e)
	}
	e.Unread += a.late.untested.Len()
	return e
}

func (a *app) explainWaiting(e *Explanation) {
	var rest offsets.Set
	rest.CopyFrom(&a.waiting)
	if o := a.order; o != nil {
		unread := rest.TakeAll(&o.unread) + rest.TakeAll(&o.aside)
		if len(o.links) >= lookAhead {
			e.BeyondLookAhead = unread
		} else {
			e.Unread = unread
		}
		var blocked offsets.Set
		blocked.CopyFrom(&o.blocked)
		blocked.TakeAll(&o.unread)
		blocked.TakeAll(&o.aside)
		e.Blocked = rest.TakeAll(&blocked)
		if e.Blocked > 0 {
			e.Blocker = o.firstOfKey(blocked.Min())
			e.BlockerDelayed = a.delays.messages.Has(e.Blocker)
			e.BlockerKey = a.queue.keyAt(e.Blocker)
		}
	}
	for _, r := range a.routes.list {
		count := rest.TakeAll(&r.ready[urgent]) + rest.TakeAll(&r.ready[ordinary])
		switch {
		case !a.attendance.grace.admits(r.priority()):
			e.Awaiting += count
		case r.class.Next() == nil:
			e.NoRoom += count
		default:
			e.Unread += count
		}
	}
	e.Unread += rest.Take(wire.Ranges{offsets.From(a.routes.assigned)}).Len()
	e.Unmatched = rest.Len()
}

// keyAt returns the key of a message, or "" if its batch is not in memory.
func (q *storedQueue) keyAt(offset uint64) string {
	var m wire.Message
	if opened := q.partition.batches.open(q.state.BatchAt(offset), new(work.Unlimited())); opened != nil {
		for _, encoded := range opened.Parcel.Messages(wire.RangesOf(offset)) {
			m.Decode(encoded)
		}
	}
	return string(m.Key)
}

// Attended reports whether any consumer of an app is attached.
func (p *Partition) Attended(id model.QueueID, state *replica.App) bool {
	a := p.served(id, state)
	return a != nil && len(a.routes.list) > 0
}
