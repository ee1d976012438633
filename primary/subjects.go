package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// subjectTable has the subjects of one kind that have subscribers, by name. The zero value is ready.
type subjectTable struct {
	entries map[string]*subjectEntry
	// names is in no order. It is a list so that one quick copy can take it out of the loop.
	names []string
}

type subjectEntry struct {
	// classes has two only for the empty name, whose filter differs between releases.
	classes []*routing.Class
	// position is the name's place in the subjectTable's list.
	position int
}

func (r *subjectTable) add(name string, class *routing.Class) {
	if r.entries == nil {
		r.entries = map[string]*subjectEntry{}
	}
	entry := r.entries[name]
	if entry == nil {
		entry = &subjectEntry{position: len(r.names)}
		r.entries[name] = entry
		r.names = append(r.names, name)
	}
	entry.classes = append(entry.classes, class)
}

func (r *subjectTable) remove(name string, class *routing.Class) {
	entry := r.entries[name]
	entry.classes = slices.DeleteFunc(entry.classes, func(other *routing.Class) bool { return other == class })
	if len(entry.classes) > 0 {
		return
	}
	r.names = routing.SwapOut(r.names, entry.position, func(moved string) { r.entries[moved].position = entry.position })
	delete(r.entries, name)
}

func (r *subjectTable) subscribers(name string) (count int) {
	if entry := r.entries[name]; entry != nil {
		for _, class := range entry.classes {
			count += class.Consumers
		}
	}
	return count
}

// subjectOf returns nil for subscribers that want anything but exactly one subject.
func subjectOf(interest wire.Interest) *wire.Subject {
	subject, ok := wire.SubjectOf(interest.Filter)
	if !ok || interest != (wire.Interest{Filter: interest.Filter}) {
		return nil
	}
	return &subject
}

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
