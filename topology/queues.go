package topology

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// openQueue returns the queue that has a name, and makes it if there is none. A new one goes to the partition that has the fewest.
func (s *State) openQueue(name string) (model.Queue, *model.Error) {
	queue, exists := s.Queue(name)
	switch {
	case exists:
		return queue, nil
	case queue.Domain.Name == "":
		return queue, cmp.Or(CheckMode(s.View, model.Mode(domainOf(name))), model.Errorf(model.CodeNotFound,
			"there is no domain %[1]s: use one that \"ramify domain ls\" lists, or make it with \"ramify domain apply %[1]s --mode MODE\"", domainOf(name)))
	case queue.Domain.MaxQueues > 0 && s.index.QueuesOf(queue.Domain.Name) >= queue.Domain.MaxQueues && !model.IsReplyQueue(name):
		return queue, model.Errorf(model.CodeLimit, "queue %s cannot be made, since its domain has as many as --max-queues allows (%d): "+
			"remove one, or raise the limit", name, queue.Domain.MaxQueues)
	case len(s.Queues) >= MaxQueues:
		return queue, model.Errorf(model.CodeLimit, "the cluster has %d queues, which is the limit", MaxQueues)
	case len(s.View.Partitions) < 2:
		return queue, errStarting
	}
	emptiest := slices.MinFunc(s.View.Partitions[1:], func(a, b model.Partition) int { return cmp.Compare(s.queuesIn[a.ID], s.queuesIn[b.ID]) })
	s.LastQueue++
	queue.ID, queue.Partition = s.LastQueue, emptiest.ID
	s.Queues[name] = model.Location{ID: queue.ID, Partition: queue.Partition}
	s.count(name, s.Queues[name], 1)
	return queue, nil
}

// removeQueue removes a queue, and lists it for its partition to drop. It spares a later queue that has taken the name.
func (s *State) removeQueue(queue Listed) *model.Error {
	at, exists := s.Queues[queue.Name]
	if !exists || at.ID != queue.ID {
		return nil
	}
	if len(s.View.Deleted) >= maxDeleted {
		return model.Errorf(model.CodeUnavailable, "%d removed queues wait for partitions that have no primary", maxDeleted)
	}
	delete(s.Queues, queue.Name)
	s.count(queue.Name, at, -1)
	s.change(func(v *model.View) { v.Deleted = append(slices.Clone(v.Deleted), at) })
	return nil
}

// dropped forgets a removed queue once its partition has dropped it.
func (s *State) dropped(id model.QueueID) {
	if at := slices.IndexFunc(s.View.Deleted, func(l model.Location) bool { return l.ID == id }); at >= 0 {
		s.change(func(v *model.View) { v.Deleted = slices.Delete(slices.Clone(v.Deleted), at, at+1) })
	}
}

// Listed is a queue in a list of many.
type Listed struct {
	ID   model.QueueID `json:"id"`
	Name string        `json:"name"`
}

// retire frees the names of queues that their partitions have deleted by themselves. It then publishes a new view, which makes
// servers forget what the names meant. A reply queue needs no new view, since its name is never used again.
func (s *State) retire(queues []Listed) {
	reusable := false
	gone := map[model.QueueID]bool{}
	for _, queue := range queues {
		if at, exists := s.Queues[queue.Name]; exists && at.ID == queue.ID {
			delete(s.Queues, queue.Name)
			s.count(queue.Name, at, -1)
			gone[at.ID] = true
			reusable = reusable || !model.IsReplyQueue(queue.Name)
		}
	}
	// A change that opened one of them may have come too late for it, and its next attempt must make the queue anew.
	s.Changes = slices.DeleteFunc(s.Changes, func(made madeChange) bool { return gone[made.Queue] })
	if reusable {
		s.change(func(*model.View) {})
	}
}
