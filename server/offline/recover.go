package offline

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

// Recovery is what Recover did.
type Recovery struct {
	Node string `json:"node"`
	// Removed is the nodes that are no longer members.
	Removed []string `json:"removed"`
	// MayHaveLost is the queues that lack whatever this node had not yet been sent.
	MayHaveLost []string `json:"may_have_lost"`
	// Emptied is the queues that this node had no copy of.
	Emptied []string `json:"emptied"`
}

// Recover makes the stopped node of a data directory a cluster of one. The file system is nil, except in tests.
func Recover(fsys storage.FS, data string) (recovery Recovery, err error) {
	if fsys == nil {
		fsys = storage.OwnedLike(data)
	}
	dir, err := openStopped(fsys, data)
	if err != nil {
		return recovery, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	store, err := membership.Open(dir)
	if err != nil {
		return recovery, err
	}
	record := store.Get()
	if record.ID == 0 {
		return recovery, fmt.Errorf("the node of %s has never been in a cluster", data)
	}
	authority, err := auth.UnmarshalAuthority(record.Authority)
	if err != nil {
		return recovery, err
	}
	if recovery, err = recoverLogs(time.Now(), dir, record.TopologyCopy(), authority.Trust()); err != nil {
		return recovery, err
	}
	return recovery, store.Update(func(r *membership.Record) {
		r.Seeds = nil
		r.TopologyDamaged = false
		r.Contradicted = nil
	})
}

// recoverLogs rewrites the logs for a cluster of one. It reads everything before it changes anything, and changes
// the topology last, so that it can be run again if it is interrupted. Closing dir closes the logs that it opens.
func recoverLogs(now time.Time, dir *storage.Dir, topologyCopy model.CopyID, namer topology.TokenNamer) (Recovery, error) {
	topologyLog, state, err := readTopology(dir, topologyCopy)
	if err != nil {
		return Recovery{}, err
	}
	view := state.CurrentView()
	self, member := view.Node(topologyCopy.Node())
	if !member || len(view.Partitions) == 0 {
		return Recovery{}, errors.New("this node is not a member of its cluster, so it holds nothing to recover: use another")
	}
	var survivors []survivor
	var queues []model.Queue
	level := view.Level
	kept := map[model.PartitionID]model.CopyID{model.TopologyPartition: topologyCopy}
	for _, p := range view.Partitions[1:] {
		s, err := readPartition(dir, p.ID, p.CopyOn(self.ID))
		if err != nil {
			return Recovery{}, fmt.Errorf("partition %d: %w", p.ID, err)
		}
		if s.state == nil {
			continue
		}
		survivors = append(survivors, s)
		kept[p.ID] = s.id
		level = max(level, s.state.Level())
		for _, q := range s.state.Queues() {
			queues = append(queues, q.Queue)
		}
	}

	if err := dir.RaiseFormat(level.Format()); err != nil {
		return Recovery{}, err
	}
	state.RevokeAdminTokensBut(namer, self.ID)
	state.Recover(now, self, kept, queues, func(id model.QueueID) bool {
		return slices.ContainsFunc(survivors, func(s survivor) bool { return s.state.Deleted(id) })
	})
	for _, s := range survivors {
		s.state.NextGeneration(now)
		if err := consensus.StandAlone(s.log, s.id, s.state.Checkpoint()); err != nil {
			return Recovery{}, err
		}
	}
	return describeRecovery(self, view, state, kept), consensus.StandAlone(topologyLog, topologyCopy, state.Checkpoint())
}

func describeRecovery(self model.Node, before *model.View, after *topology.State, kept map[model.PartitionID]model.CopyID) Recovery {
	r := Recovery{Node: self.Name, Removed: []string{}, MayHaveLost: []string{}, Emptied: []string{}}
	for _, node := range before.Nodes {
		if node.ID != self.ID {
			r.Removed = append(r.Removed, node.Name)
		}
	}
	for _, queue := range after.Snapshot().QueuesAfter("", topology.MaxQueues) {
		p, _ := before.Partition(queue.Partition)
		switch {
		case queue.Domain.Mode == model.Broadcast:
		case kept[p.ID] == 0:
			r.Emptied = append(r.Emptied, queue.Name)
		case len(p.Leaving) > 0 || !slices.Equal(p.Voters, []model.CopyID{kept[p.ID]}):
			r.MayHaveLost = append(r.MayHaveLost, queue.Name)
		}
	}
	return r
}
