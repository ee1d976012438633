package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// dispatchBytes bounds what one priority of an app is given in one turn, so that no app or queue keeps the loop to itself.
const dispatchBytes = 1 << 20

// dispatch gives each lane's messages to its groups. No ordinary one goes while an urgent one could, or is not yet sorted.
func (a *app) dispatch(now time.Time) {
	if a.heedsUrgency() {
		done := a.dispatchAs(urgent)
		a.queue.router.Send(now)
		if !done || a.queue.state.Urgent.Max() >= a.sorted {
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
	for bytes := 0; len(hungry) > 0; hungry = slices.DeleteFunc(hungry, idle) {
		if bytes >= dispatchBytes || bytes > 0 && q.Budget().Spent() {
			q.revisit()
			return false
		}
		l, first, weight := nextLane(hungry, urgency)
		ready, batch := &l.ready[urgency], q.state.BatchAt(first)
		opened := q.partition.open(batch, q.Budget())
		if opened == nil && !l.class.Next().Reserve(batch.Bytes()) {
			continue
		}
		if opened == nil {
			q.load(&a.reader, first, q.batchesOf(ready))
			return false
		}
		source, g := q.partition.sourceAt(opened, batch, first), l.class.Next()
		share, stamp := a.alike(ready.First(g.Share(ready.Len(), weight), source.Batch))
		given := g.Give(source, share, stamp)
		a.waiting.Remove(given)
		for _, rival := range rivals {
			rival.ready[urgency].Remove(given)
		}
		bytes += source.Parcel.Size(given) + 256
		q.Budget().Spend(2*work.Microsecond + work.Items(len(hungry)+len(given)) + work.Units(len(rivals)*(10+given.Len())))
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
			weight += l.class.Room.Weight
			if l.class.Next().Before(best.class.Next()) {
				best = l
			}
		}
	}
	return best, first, weight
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
