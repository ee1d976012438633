package topology

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// recoveryLeap is added to the view's version and to the last IDs of queues and nodes. The lost nodes may have got further
// than the survivor, and proxies and clients may remember that. They may also remember another recovery from the same state,
// or a cluster that outgrew an old backup by more than this, so what they compare also leaps to the time.
const recoveryLeap = 1 << 16

// UnusedNode is an ID above those of all nodes that the cluster may have had. Recover counts it as given out.
func (s *State) UnusedNode(now time.Time) wire.NodeID {
	last := s.View.LastNode
	// After an earlier recovery the leap alone is ahead of the time, and would be the same for each one from this state.
	if s.View.Era != 0 {
		last += wire.NodeID(max(now.UnixMilli()-s.View.Era, 0) / 1000)
	}
	return max(last+recoveryLeap, wire.NodeID(now.Unix()))
}

// Recover makes the state that of a cluster of one node. Kept has the node's copy of each partition
// that it has data of; the others start again, empty. Queues is those that the kept copies hold,
// and deleted tells which they have deleted.
func (s *State) Recover(now time.Time, self wire.Node, kept map[wire.PartitionID]wire.CopyID, queues []wire.Queue, deleted func(wire.QueueID) bool) {
	for _, queue := range s.Snapshot().QueuesAfter("", MaxQueues) {
		if deleted(queue.ID) {
			_ = s.removeQueue(Listed{queue.ID, queue.Name})
		}
	}
	// Of two queues with one name, the later has replaced the earlier.
	slices.SortFunc(queues, func(a, b wire.Queue) int { return cmp.Compare(a.ID, b.ID) })
	// A partition may know of queues, and so of domains, that this copy of the topology had not heard of.
	survives := map[wire.QueueID]bool{}
	for _, queue := range queues {
		survives[queue.ID] = true
		if known, _ := s.View.Domain(queue.Domain.Name); known.Name == "" {
			s.setDomain(queue.Domain)
		}
		// One that the topology did know has been removed since, and this copy of its partition had not heard.
		if queue.ID <= s.LastQueue && s.Queues[queue.Name].ID != queue.ID {
			s.change(func(v *wire.View) {
				v.Deleted = append(slices.Clone(v.Deleted), wire.Location{ID: queue.ID, Partition: queue.Partition})
			})
		} else if s.Queues[queue.Name].ID != queue.ID {
			if former, taken := s.Queue(queue.Name); taken {
				_ = s.removeQueue(Listed{former.ID, former.Name})
			}
			s.Queues[queue.Name] = wire.Location{ID: queue.ID, Partition: queue.Partition}
			s.count(queue.Name, s.Queues[queue.Name], 1)
		}
	}
	s.LastQueue = max(s.LastQueue+recoveryLeap, wire.QueueID(now.UnixMilli()))
	for _, queue := range s.Snapshot().QueuesAfter("", MaxQueues) {
		// A stored queue whose state is lost is a new queue, to which nothing that a client holds applies.
		if queue.Domain.Mode != wire.Broadcast && !survives[queue.ID] {
			s.LastQueue++
			s.Queues[queue.Name] = wire.Location{ID: s.LastQueue, Partition: queue.Partition}
			s.index.queues.Set(queue.Name, s.Queues[queue.Name])
		}
	}
	s.Keys = map[wire.NodeID][]byte{self.ID: s.Keys[self.ID]}
	s.change(func(v *wire.View) {
		v.Era, v.Version = max(v.Era+1, now.UnixMilli()), v.Version+recoveryLeap
		v.LastNode = s.UnusedNode(now)
		self.Draining = false
		v.Nodes, v.Founders = []wire.Node{self}, 0
		partitions := make([]wire.Partition, len(v.Partitions))
		for i := range partitions {
			id := wire.PartitionID(i)
			partitions[i] = wire.Partition{ID: id, Primary: self.ID, Voters: []wire.CopyID{kept[id]}}
			if kept[id] == 0 {
				fresh := []wire.CopyID{wire.NewCopyID(self.ID, uint32(v.Version))}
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
	s.change(func(v *wire.View) { v.Nodes = []wire.Node{node} })
}
