package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// turn is which of an app's consumers is the active one, in an exclusive domain.
type turn struct {
	// consumer ID is zero between turns.
	consumerID wire.ConsumerID
	epoch      uint64
	// lane is the one that is served. It is nil while the consumer is absent, or finishing for a successor.
	lane *lane
}

func (a *app) exclusive() bool { return !a.dead && a.domain().Exclusive }

func (l *lane) consumerID() wire.ConsumerID { return l.class.Interest.ConsumerID }

// contenders finds the lane of the active consumer, and of the one that should be: the oldest of the top priority.
// An active one keeps its turn against equals, so that clocks which differ do not make consumers take it from each other.
func (a *app) contenders() (active, best *lane) {
	for _, l := range a.lanes {
		if !l.attended || l.consumerID() == (wire.ConsumerID{}) {
			continue
		}
		if active == nil && l.consumerID() == a.turn.consumerID {
			active = l
		}
		if best == nil || l.priority() == best.priority() && l.consumerID().Before(best.consumerID()) {
			best = l
		}
	}
	if active != nil && active.priority() == best.priority() {
		best = active
	}
	return active, best
}

// passTurn ends a turn when its consumer is no longer the best and nobody holds a message, and starts the next.
func (a *app) passTurn(best *lane) {
	t := &a.turn
	if best == nil || best.consumerID() != t.consumerID {
		busy := a.grace.paused() || slices.ContainsFunc(a.lanes, func(l *lane) bool { return l.held() > 0 })
		if !busy {
			t.consumerID = wire.ConsumerID{}
		}
		// A consumer that has yet to hear that the domain has become exclusive may be the oldest.
		unseated := slices.ContainsFunc(a.lanes, func(l *lane) bool { return l.attended && l.consumerID() == (wire.ConsumerID{}) })
		if busy || unseated || best == nil || !a.grace.admits(best.priority()) {
			best = nil
		} else {
			// Being a time, the epoch also rises when the app or its queue is made anew.
			t.consumerID, t.epoch = best.consumerID(), max(t.epoch+1, uint64(a.queue.partition.date().UnixMilli()))
		}
	}
	if t.lane != best {
		t.lane = best
		a.unsort()
	}
}

// ActiveConsumers has the consumers whose turn it is, one for each app at most, in an exclusive domain.
func (p *Partition) ActiveConsumers(id model.QueueID) (consumerIDs []wire.ConsumerID) {
	if q := p.queues[id]; q != nil {
		for _, a := range q.apps {
			if a.turn.consumerID != (wire.ConsumerID{}) {
				consumerIDs = append(consumerIDs, a.turn.consumerID)
			}
		}
	}
	return consumerIDs
}
