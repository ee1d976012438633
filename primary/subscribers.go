package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// returnGrace is the time that subscribers have to come back, after a failover or the loss of a hop, before they are counted.
	// A proxy may take 2.5 s to notice that its parent is silent, and its subscribers must then connect again.
	returnGrace = 3 * time.Second
	// reopenWait is how long a caller is told to wait if the queue is not open here yet.
	reopenWait = 100 * time.Millisecond
)

// CountSubscribers answers for the whole tree. Its work grows only with the names in the query.
func (p *Partition) CountSubscribers(query wire.CensusQuery) wire.Census {
	r, wait := p.subjectsFor(query)
	if wait > 0 {
		return wire.Census{Wait: wait}
	}
	census := wire.Census{Subjects: len(r.names), Subscribers: make([]int, len(query.Names))}
	for i, name := range query.Names {
		census.Subscribers[i] = r.subscribers(name)
	}
	return census
}

// ListSubjects returns all the names of the query's kind, in no order. The caller may change the list.
func (p *Partition) ListSubjects(query wire.CensusQuery) wire.Census {
	r, wait := p.subjectsFor(query)
	if wait > 0 {
		return wire.Census{Wait: wait}
	}
	return wire.Census{Names: slices.Clone(r.names)}
}

// subjectsFor finds the table that a query asks about. The wait is above 0 while the table may lack subscribers that a failure has cut off.
func (p *Partition) subjectsFor(query wire.CensusQuery) (*subjectTable, time.Duration) {
	q, _ := p.roots[query.ID].(*broadcastQueue)
	// The caller's rights were checked against the name.
	if q == nil || q.queue.Name != query.Queue {
		return nil, reopenWait
	}
	wait := max(q.strandedUntil.Sub(p.now), p.cutOffUntil.Sub(p.now))
	if !q.isNew {
		wait = max(wait, returnGrace-p.now.Sub(p.since))
	}
	return &q.subjects[query.Kind], wait
}
