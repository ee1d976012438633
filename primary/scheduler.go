package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

const (
	// dueAtOnce bounds the messages of one OpDue, so that it fits in one step for one app.
	dueAtOnce = 900
	// firstScheduledAmong is how many of a queue's earliest messages FirstScheduled looks at.
	firstScheduledAmong = 32
)

// scheduler logs that scheduled messages have come due. An open queue asks it in each flush, and so to the moment.
// For the others, where nobody is waiting, the sweep does.
type scheduler struct {
	partition *Partition
	// committing has the queues whose last OpDue has yet to be applied.
	committing map[model.QueueID]bool
}

// advance logs the next of a queue's messages that are due, if any is. Otherwise it returns when one will be, by the steady clock.
// It returns the zero time if there is none, or if the end of an operation will wake the queue.
func (s *scheduler) advance(q *replica.Queue) (next time.Time) {
	p := s.partition
	if q == nil {
		return time.Time{}
	}
	due, scheduled := q.NextDue(p.clock.ahead)
	switch {
	case !scheduled || q.Busy() || s.committing[q.ID]:
		return time.Time{}
	case due > p.time.UnixNano():
		return p.clock.steady(due)
	}
	s.committing[q.ID] = true
	p.rounds.add(replica.Op{Kind: replica.OpDue, Queue: q.ID, Offsets: q.Due(p.time.UnixNano(), p.clock.ahead, dueAtOnce)})
	return time.Time{}
}

// applied goes on at once, since a queue that is not open may have more than one operation takes.
func (s *scheduler) applied(id model.QueueID) {
	delete(s.committing, id)
	s.advance(s.partition.state.Queue(id))
}

// FirstScheduled returns one of an app's scheduled messages, of which it must have some, and the date at which that is due.
// It is the one that is due first, unless the queue has many earlier ones that are not for the app.
func (p *Partition) FirstScheduled(q *replica.Queue, app *replica.App) (offset uint64, due time.Time) {
	ahead := p.clock.ahead
	offset = app.Scheduled().Min()
	horizon := p.time.Add(2 * wire.MaxScheduleAhead).UnixNano()
	for other := range app.Scheduled().Among(q.Due(horizon, ahead, firstScheduledAmong)).Offsets {
		if q.DueAt(other, ahead) < q.DueAt(offset, ahead) {
			offset = other
		}
	}
	return offset, time.Unix(0, q.DueAt(offset, ahead)).Add(-ahead)
}
