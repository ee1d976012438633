package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// dispatchBytes bounds what one priority of an app is given in one turn, so that no app or queue keeps the loop to itself.
const dispatchBytes = 1 << 20

// dispatch gives each lane's messages to its groups. No ordinary one goes while an urgent one could, or is not yet sorted.
func (a *app) dispatch(now time.Time) {
	if a.heedsUrgency() {
		done := a.dispatchAs(urgent)
		if a.queue.router.Send(now); !done || a.queue.state.Urgent.Max() >= a.sorted {
			return
		}
	}
	a.dispatchAs(ordinary)
}

// dispatchAs reports whether every lane is now full or empty. Priorities compete here only if the domain spills:
// otherwise sorting has settled that.
func (a *app) dispatchAs(urgency urgency) (done bool) {
	done = true
	for rest := a.lanes; len(rest) > 0 && a.grace.admits(rest[0].priority()) && (done || !a.domain().Spill); {
		equals := 1
		for equals < len(rest) && rest[equals].priority() == rest[0].priority() {
			equals++
		}
		done = a.dispatchAmong(rest[:equals], urgency) && done
		rest = rest[equals:]
	}
	return done
}

func (a *app) dispatchAmong(equals []*lane, urgency urgency) (done bool) {
	idle := func(l *lane) bool { return l.class.Next() == nil || l.ready[urgency].Empty() }
	var hungry []*lane
	for _, l := range equals {
		if !idle(l) {
			hungry = append(hungry, l)
		}
	}
	q, rivals := a.queue, equals
	if a.domain().Spill {
		rivals = a.lanes
	}
	for budget := dispatchBytes; len(hungry) > 0; hungry = slices.DeleteFunc(hungry, idle) {
		if budget <= 0 {
			q.Wake()
			return false
		}
		l, first, weight := nextLane(hungry, urgency)
		ready, batch := &l.ready[urgency], q.state.BatchAt(first)
		source := q.partition.source(q.state, batch)
		if source == nil && !l.class.Next().Reserve(batch.Bytes()) {
			continue
		}
		if source == nil {
			q.load(&a.loading, batch, func(after uint64) *replica.Batch { return q.batchOf(ready, after) })
			return false
		}
		g := l.class.Next()
		share, stamp := a.alike(ready.First(g.Share(ready.Len(), weight), batch.Offsets()))
		given := g.Give(source, share, stamp)
		a.waiting.Remove(given)
		for _, rival := range rivals {
			rival.ready[urgency].Remove(given)
		}
		budget -= source.Parcel.Size(given) + 256
	}
	return true
}

// nextLane finds the oldest message that can go, the lane whose turn it is among those that want it, and their weight.
func nextLane(hungry []*lane, urgency urgency) (best *lane, first uint64, weight int) {
	for _, l := range hungry {
		switch oldest := l.ready[urgency].Min(); {
		case best == nil || oldest < first:
			best, first, weight = l, oldest, l.class.Room.Weight
		case oldest == first:
			if weight += l.class.Room.Weight; l.class.Next().Before(best.class.Next()) {
				best = l
			}
		}
	}
	return best, first, weight
}

// batchOf is the batch of a set's first message at or after an offset, or nil.
func (q *storedQueue) batchOf(messages *offsets.Set, from uint64) *replica.Batch {
	next := messages.First(1, offsets.From(from))
	if len(next) == 0 {
		return nil
	}
	return q.state.BatchAt(next[0].First)
}

// alike returns as many of the first messages as have the same stamp, and that stamp.
func (a *app) alike(messages wire.Ranges) (alike wire.Ranges, stamp wire.Stamp) {
	if a.state.Untried() {
		return messages, a.stamp(0, replica.Retry{})
	}
	for run := range a.state.Retries(messages) {
		own := a.stamp(run.First, run.Value)
		if len(alike) > 0 && own != stamp {
			break
		}
		alike, stamp = alike.Append(run.Range), own
	}
	return alike, stamp
}

func (a *app) stamp(offset uint64, retry replica.Retry) wire.Stamp {
	if a.dead {
		// A dead letter shows the attempt that it died of.
		return wire.Stamp{Failures: retry.Failures - 1, Reason: a.state.Reason(offset)}
	}
	stamp := wire.Stamp{Failures: retry.Failures, Charges: retry.Charges(), Suspect: retry.Suspect(a.domain())}
	if a.exclusive() {
		stamp.Epoch = a.turn.epoch
	}
	return stamp
}
