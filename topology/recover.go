package topology

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// recoveryLeap is added to the view's version and to the last IDs of queues and nodes. The lost nodes may have got further
// than the survivor, and proxies and clients may remember that. They may also remember another recovery from the same state,
// or a cluster that outgrew an old backup by more than this, so what they compare also leaps to the time.
const recoveryLeap = 1 << 16

// UnusedNode is an ID above those of all nodes that the cluster may have had. Recover counts it as given out.
func (s *State) UnusedNode(now time.Time) model.NodeID {
	last := s.View.LastNode
	// After an earlier recovery the leap alone is ahead of the time, and would be the same for each one from this state.
	if s.View.Era != 0 {
		last += model.NodeID(max(now.UnixMilli()-s.View.Era, 0) / 1000)
	}
	return max(last+recoveryLeap, model.NodeID(now.Unix()))
}

// Recover makes the state that of a cluster of one node. Kept has the node's copy of each partition
// that it has data of; the others start again, empty. Queues is those that the kept copies hold,
// and deleted tells which they have deleted.
func (s *State) Recover(now time.Time, self model.Node, kept map[model.PartitionID]model.CopyID, queues []model.Queue, deleted func(model.QueueID) bool) {
	for _, queue := range s.Snapshot().QueuesAfter("", MaxQueues) {
		if deleted(queue.ID) {
			_ = s.removeQueue(Listed{queue.ID, queue.Name})
		}
	}
	// Of two queues with one name, the later has replaced the earlier.
	slices.SortFunc(queues, func(a, b model.Queue) int { return cmp.Compare(a.ID, b.ID) })
	// A partition may know of queues, and so of domains, that this copy of the topology had not heard of.
	survives := map[model.QueueID]bool{}
	for _, queue := range queues {
		survives[queue.ID] = true
		if known, _ := s.View.Domain(queue.Domain.Name); known.Name == "" {
			s.setDomain(queue.Domain)
		}
		// One that the topology did know has been removed since, and this copy of its partition had not heard.
		if queue.ID <= s.LastQueue && s.Queues[queue.Name].ID != queue.ID {
			s.change(func(v *model.View) {
				v.Deleted = append(slices.Clone(v.Deleted), model.Location{ID: queue.ID, Partition: queue.Partition})
			})
		} else if s.Queues[queue.Name].ID != queue.ID {
			if former, taken := s.Queue(queue.Name); taken {
				_ = s.removeQueue(Listed{former.ID, former.Name})
			}
			s.Queues[queue.Name] = model.Location{ID: queue.ID, Partition: queue.Partition}
			s.count(queue.Name, s.Queues[queue.Name], 1)
		}
	}
	s.LastQueue = max(s.LastQueue+recoveryLeap, model.QueueID(now.UnixMilli()))
	for _, queue := range s.Snapshot().QueuesAfter("", MaxQueues) {
		// A stored queue whose state is lost is a new queue, to which nothing that a client holds applies.
		if queue.Domain.Mode != model.Broadcast && !survives[queue.ID] {
			s.LastQueue++
			s.Queues[queue.Name] = model.Location{ID: s.LastQueue, Partition: queue.Partition}
			s.index.queues.Set(queue.Name, s.Queues[queue.Name])
		}
	}
	s.Keys = map[model.NodeID][]byte{self.ID: s.Keys[self.ID]}
	s.change(func(v *model.View) {
		v.Era = max(v.Era+1, now.UnixMilli())
		v.Version += recoveryLeap
		v.LastNode = s.UnusedNode(now)
		self.Draining = false
		v.Nodes = []model.Node{self}
		v.Founders = 0
		partitions := make([]model.Partition, len(v.Partitions))
		for i := range partitions {
			id := model.PartitionID(i)
			partitions[i] = model.Partition{ID: id, Primary: self.ID, Voters: []model.CopyID{kept[id]}}
			if kept[id] == 0 {
				fresh := []model.CopyID{model.NewCopyID(self.ID, uint32(v.Version))}
				partitions[i].Voters, partitions[i].Founders = fresh, fresh
			}
		}
		v.Partitions = partitions
	})
}

// RenameOnlyNode is for a cluster of one that has not run since it was restored.
func (s *State) RenameOnlyNode(name string) {
	node := s.View.Nodes[0]
	for _, token := range s.Tokens {
		if token.Note == AdminTokenNote(node.Name) {
			token.Note = AdminTokenNote(name)
			s.addToken(token)
		}
	}
	node.Name = name
	s.change(func(v *model.View) { v.Nodes = []model.Node{node} })
}
