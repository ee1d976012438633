package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// dispatchBytes bounds what one app is given in one turn, so that no app or queue keeps the loop to itself.
const dispatchBytes = 1 << 20

// dispatch gives each lane's messages to its groups. Priorities do not compete here: sorting has settled that.
func (a *app) dispatch() {
	for rest := a.lanes; len(rest) > 0 && a.grace.admits(rest[0].priority()); {
		equals := 1
		for equals < len(rest) && rest[equals].priority() == rest[0].priority() {
			equals++
		}
		a.dispatchAmong(rest[:equals])
		rest = rest[equals:]
	}
}

func (l *lane) idle() bool { return l.class.Next() == nil || l.ready.Empty() }

func (a *app) dispatchAmong(equals []*lane) {
	var hungry []*lane
	for _, l := range equals {
		if !l.idle() {
			hungry = append(hungry, l)
		}
	}
	q := a.queue
	for budget := dispatchBytes; len(hungry) > 0; hungry = slices.DeleteFunc(hungry, (*lane).idle) {
		if budget <= 0 {
			q.Wake()
			return
		}
		l, first, weight := nextLane(hungry)
		batch := q.state.BatchAt(first)
		source := q.partition.source(batch)
		if source == nil {
			q.load(&a.loading, batch, l.batchFrom)
			return
		}
		g := l.class.Next()
		share, failures := a.equallyTried(l.ready.First(g.Share(l.ready.Len(), weight), batch.Offsets()))
		given := g.Give(source, share, wire.Stamp{Failures: failures})
		a.waiting.Remove(given)
		for _, other := range equals {
			other.ready.Remove(given)
		}
		budget -= source.Parcel.Size(given) + 256
	}
}

// nextLane finds the oldest message that can go, the lane whose turn it is among those that want it, and their weight.
func nextLane(hungry []*lane) (best *lane, first uint64, weight int) {
	for _, l := range hungry {
		switch oldest := l.ready.Min(); {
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

// batchFrom is the batch of the lane's first message at or after an offset, or nil.
func (l *lane) batchFrom(offset uint64) *replica.Batch {
	next := l.ready.First(1, wire.Range{First: offset, End: offsets.Everything.End})
	if len(next) == 0 {
		return nil
	}
	return l.app.queue.state.BatchAt(next[0].First)
}

// equallyTried returns as many of the first messages as have cost the same number of attempts, and that number.
func (a *app) equallyTried(messages wire.Ranges) (wire.Ranges, uint32) {
	retries := a.state.Retries
	if len(retries) == 0 {
		return messages, 0
	}
	failures, count := retries[messages[0].First].Failures, 0
	for offset := range messages.Offsets {
		if retries[offset].Failures != failures {
			break
		}
		count++
	}
	messages, _ = messages.Cut(count)
	return messages, failures
}
