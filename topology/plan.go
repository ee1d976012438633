package topology

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

const (
	minPartitions     = 4
	partitionsPerNode = 2
)

// Plan says where the partitions should be next, or returns nil if they are where they should be. It is a pure function.
//
// Only a node that is up is given a copy, a vote or a partition to found. A node that is not up keeps what it has,
// unless it is drained, or is down and could hold up a partition that is moving.
func Plan(view *model.View, liveness Liveness) *Arrange {
	if len(view.Nodes) == 0 {
		return nil
	}
	p := newPlanner(view, liveness)
	p.addPartitions()
	p.spreadTopology()
	for i := range p.partitions {
		p.chooseVoters(&p.partitions[i])
		p.chooseLearners(&p.partitions[i])
	}
	if p.steady {
		p.spreadCopies()
	}
	p.spreadPrimaries()
	if reflect.DeepEqual(p.partitions, view.Partitions) {
		return nil
	}
	return &Arrange{From: view.Version, Partitions: p.partitions}
}

func activeNodes(view *model.View) []model.Node {
	return slices.DeleteFunc(slices.Clone(view.Nodes), func(n model.Node) bool { return n.Draining })
}

// votersAmong is how many copies of a partition vote: never an even number.
func votersAmong(nodes int, view *model.View) int {
	switch {
	case nodes >= view.Copies:
		return view.Copies
	case nodes >= 3:
		return 3
	}
	return 1
}

// planner holds a plan while it is made. The partitions share their lists with the view, so a list is replaced and never changed.
type planner struct {
	view       *model.View
	liveness   Liveness
	partitions []model.Partition
	// active has the members that are not draining.
	active map[model.NodeID]*load
	// byLoad has those of them that are up, the one with the fewest copies first.
	byLoad []*load
	// voters is how many copies of each partition should vote.
	voters int
	// steady says that no active node is silent. What is not urgent waits for that, since it might have to be undone.
	steady bool
}

// load counts a node's copies of queues' partitions, without those that are leaving.
type load struct {
	node   model.NodeID
	copies int
}

func newPlanner(view *model.View, liveness Liveness) *planner {
	p := &planner{view: view, liveness: liveness, partitions: slices.Clone(view.Partitions), active: map[model.NodeID]*load{}, steady: true}
	for _, node := range activeNodes(view) {
		p.active[node.ID] = &load{node: node.ID}
		switch liveness[node.ID] {
		case Up:
			p.byLoad = append(p.byLoad, p.active[node.ID])
		case Silent:
			p.steady = false
		}
	}
	p.voters = votersAmong(len(p.active), view)
	for _, partition := range view.Partitions {
		for _, id := range slices.Concat(partition.Voters, partition.Learners) {
			if holder := p.active[id.Node()]; holder != nil && partition.ID != model.TopologyPartition {
				holder.copies++
			}
		}
	}
	p.sortByLoad()
	return p
}

func (p *planner) sortByLoad() {
	slices.SortFunc(p.byLoad, func(a, b *load) int { return cmp.Or(a.copies-b.copies, cmp.Compare(a.node, b.node)) })
}

// count notes that a copy has come to its node, or is to leave it.
func (p *planner) count(partition model.PartitionID, id model.CopyID, change int) {
	if holder := p.active[id.Node()]; holder != nil && partition != model.TopologyPartition {
		holder.copies += change
		p.sortByLoad()
	}
}

// usable reports whether a copy is on a node that may be given something.
func (p *planner) usable(id model.CopyID) bool {
	return p.active[id.Node()] != nil && p.liveness[id.Node()] == Up
}

// emptiestWithout lists up to limit usable nodes that have no copy of a partition, those with the fewest copies first.
func (p *planner) emptiestWithout(partition *model.Partition, limit int) (nodes []*load) {
	for _, candidate := range p.byLoad {
		if len(nodes) >= limit {
			break
		}
		if partition.CopyOn(candidate.node) == 0 {
			nodes = append(nodes, candidate)
		}
	}
	return nodes
}

// newCopy names a new copy on a node. Its serial is the version that the plan's view will have, so no other plan uses it.
func (p *planner) newCopy(node model.NodeID) model.CopyID {
	return model.NewCopyID(node, uint32(p.view.Version+1))
}

// addPartitions founds a partition only when all its voters can be on nodes that are up.
func (p *planner) addPartitions() {
	if len(p.partitions) == 0 {
		p.partitions = []model.Partition{{ID: model.TopologyPartition}}
	}
	if !p.steady || len(p.active) < p.view.Founders || len(p.byLoad) < p.voters {
		return
	}
	for len(p.partitions) <= max(minPartitions, partitionsPerNode*len(p.byLoad)) {
		p.partitions = append(p.partitions, model.Partition{ID: model.PartitionID(len(p.partitions))})
	}
}

// spreadTopology has every member learn the topology, also one that is draining or not up: that is how it knows what to do.
func (p *planner) spreadTopology() {
	topology := &p.partitions[model.TopologyPartition]
	for _, node := range p.view.Nodes {
		if topology.CopyOn(node.ID) == 0 {
			topology.Learners = with(topology.Learners, CopyOn(node.ID))
		}
	}
}

// chooseVoters replaces the voters that should go, and adds more if the cluster has grown. A voter goes only when
// another takes its place, and their number grows only to one that is odd.
func (p *planner) chooseVoters(partition *model.Partition) {
	isNew := len(partition.Voters) == 0
	unwanted := p.unwantedVoters(partition)
	candidates := p.candidates(partition, p.voters-len(partition.Voters)+len(unwanted))
	for ; len(unwanted) > 0 && len(candidates) > 0; unwanted, candidates = unwanted[1:], candidates[1:] {
		p.dismiss(partition, unwanted[0])
		p.promote(partition, candidates[0])
	}
	if len(candidates) > 0 && (len(partition.Voters)+len(candidates))%2 == 0 {
		candidates = candidates[:len(candidates)-1]
	}
	if p.steady || isNew {
		for _, id := range candidates {
			p.promote(partition, id)
		}
	}
	if isNew && partition.ID != model.TopologyPartition {
		partition.Founders = partition.Voters
	}
}

// unwantedVoters lists those on former and draining nodes, and then, if the partition is moving, those on nodes that are down.
// A move ends only when its new voters have caught up, and the view does not say which those are.
func (p *planner) unwantedVoters(partition *model.Partition) []model.CopyID {
	var departing, down []model.CopyID
	for _, id := range partition.Voters {
		switch {
		case p.active[id.Node()] == nil:
			departing = append(departing, id)
		case p.liveness[id.Node()] == Down && partition.Moving():
			down = append(down, id)
		}
	}
	return append(departing, down...)
}

// candidates lists up to limit copies that could vote. Learners and leaving copies come before new ones, since they have data.
func (p *planner) candidates(partition *model.Partition, limit int) (ids []model.CopyID) {
	for _, id := range slices.Concat(partition.Learners, partition.Leaving) {
		// A leaving copy that is not its node's present one is damaged.
		if len(ids) < limit && p.usable(id) && partition.CopyOn(id.Node()) == id {
			ids = append(ids, id)
		}
	}
	for _, holder := range p.emptiestWithout(partition, limit-len(ids)) {
		ids = append(ids, p.newCopy(holder.node))
	}
	return ids
}

func (p *planner) promote(partition *model.Partition, id model.CopyID) {
	if !slices.Contains(partition.Learners, id) {
		p.count(partition.ID, id, 1)
	}
	partition.Voters = with(partition.Voters, id)
	partition.Learners, partition.Leaving = without(partition.Learners, id), without(partition.Leaving, id)
}

// dismiss sets a copy to leave. A member's copy of the topology only loses its vote.
func (p *planner) dismiss(partition *model.Partition, id model.CopyID) {
	partition.Voters, partition.Learners = without(partition.Voters, id), without(partition.Learners, id)
	if partition.ID == model.TopologyPartition && p.isMember(id.Node()) {
		partition.Learners = with(partition.Learners, id)
		partition.Demoting = true
		return
	}
	// In front, it stays its node's present copy even if a damaged one is leaving too.
	partition.Leaving = slices.Concat([]model.CopyID{id}, partition.Leaving)
	p.count(partition.ID, id, -1)
}

func (p *planner) isMember(node model.NodeID) bool {
	_, member := p.view.Node(node)
	return member
}

// chooseLearners keeps the topology on every member. A partition for queues has a learner only beside a lone voter.
func (p *planner) chooseLearners(partition *model.Partition) {
	for _, id := range partition.Learners {
		wanted := p.active[id.Node()] != nil && len(partition.Voters) == 1
		if partition.ID == model.TopologyPartition {
			wanted = p.isMember(id.Node())
		}
		if !wanted {
			p.dismiss(partition, id)
		}
	}
	if partition.ID != model.TopologyPartition && len(partition.Voters) == 1 && len(partition.Learners) == 0 {
		for _, holder := range p.emptiestWithout(partition, 1) {
			partition.Learners = []model.CopyID{p.newCopy(holder.node)}
			p.count(partition.ID, partition.Learners[0], 1)
		}
	}
}

// with and without return a new list, which is nil if it is empty.
func with(list []model.CopyID, id model.CopyID) []model.CopyID { return append(slices.Clip(list), id) }

func without(list []model.CopyID, id model.CopyID) (rest []model.CopyID) {
	for _, other := range list {
		if other != id {
			rest = append(rest, other)
		}
	}
	return rest
}
