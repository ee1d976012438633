package topology

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	minPartitions     = 4
	partitionsPerNode = 2
)

// Plan says where the partitions should be next, or returns nil if they are where they should be.
// It is a pure function. It moves at most one copy of a partition at a time, unless nodes have gone.
func Plan(view *wire.View) *Arrange {
	if len(view.Nodes) == 0 {
		return nil
	}
	p := planner{view: view, active: activeNodes(view), copiesOn: map[wire.NodeID]int{}}
	p.voters = votersAmong(len(p.active), view)
	for _, partition := range view.Partitions {
		p.adopt(partition)
	}
	forQueues := max(minPartitions, partitionsPerNode*len(p.active))
	if len(p.active) < view.Founders {
		forQueues = 0
	}
	for len(p.partitions) <= forQueues {
		p.partitions = append(p.partitions, wire.Partition{ID: wire.PartitionID(len(p.partitions))})
	}
	for i := range p.partitions {
		p.fill(&p.partitions[i])
	}
	for p.moveOneCopy() {
	}
	p.spreadPrimaries()
	if reflect.DeepEqual(p.partitions, view.Partitions) {
		return nil
	}
	return &Arrange{From: view.Version, Partitions: p.partitions}
}

func activeNodes(view *wire.View) []wire.Node {
	return slices.DeleteFunc(slices.Clone(view.Nodes), func(n wire.Node) bool { return n.Draining })
}

// votersAmong is how many copies of a partition vote: never an even number.
func votersAmong(nodes int, view *wire.View) int {
	switch {
	case nodes >= view.Copies:
		return view.Copies
	case nodes >= 3:
		return 3
	}
	return 1
}

type planner struct {
	active     []wire.Node
	view       *wire.View
	partitions []wire.Partition
	voters     int
	// copiesOn counts the copies of queues' partitions.
	copiesOn map[wire.NodeID]int
}

// adopt copies a partition, with the copies of former and draining nodes set to leave.
// A draining node goes on learning the topology, which is how it knows what to do.
func (p *planner) adopt(old wire.Partition) {
	next := old
	next.Voters, next.Learners, next.Leaving = nil, nil, slices.Clone(old.Leaving)
	keep := func(list *[]wire.CopyID, id wire.CopyID) {
		switch node, member := p.view.Node(id.Node()); {
		case node.Draining && old.ID == wire.TopologyPartition:
			list, next.Demoting = &next.Learners, next.Demoting || slices.Contains(old.Voters, id)
		case node.Draining || !member:
			list = &next.Leaving
		case old.ID != wire.TopologyPartition:
			p.copiesOn[id.Node()]++
		}
		*list = append(*list, id)
	}
	for _, id := range old.Voters {
		keep(&next.Voters, id)
	}
	for _, id := range old.Learners {
		keep(&next.Learners, id)
	}
	p.partitions = append(p.partitions, next)
}

// newCopy takes its serial from the version that the plan will have, which no other plan has.
func (p *planner) newCopy(partition wire.PartitionID, node wire.NodeID) wire.CopyID {
	if partition == wire.TopologyPartition {
		return CopyOn(node)
	}
	p.copiesOn[node]++
	return wire.NewCopyID(node, uint32(p.view.Version+1))
}

// byLoad lists the nodes, those with the fewest copies first.
func (p *planner) byLoad() []wire.Node {
	return slices.SortedStableFunc(slices.Values(p.active), func(a, b wire.Node) int {
		return cmp.Compare(p.copiesOn[a.ID], p.copiesOn[b.ID])
	})
}

// fill gives a partition its voters. Every node has the topology, and a second node learns all there is.
func (p *planner) fill(partition *wire.Partition) {
	isNew := len(partition.All()) == 0
	copies, nodes := p.voters, p.byLoad()
	if partition.ID == wire.TopologyPartition {
		copies, nodes = len(p.view.Nodes), slices.Concat(nodes, p.view.Nodes)
	} else if len(p.active) == 2 {
		copies = 2
	}
	for _, node := range nodes {
		if len(partition.Voters)+len(partition.Learners) < copies && partition.CopyOn(node.ID) == 0 {
			partition.Learners = append(partition.Learners, p.newCopy(partition.ID, node.ID))
		}
	}
	partition.Learners = slices.DeleteFunc(partition.Learners, func(id wire.CopyID) bool {
		node, _ := p.view.Node(id.Node())
		promoted := len(partition.Voters) < p.voters && !node.Draining
		if promoted {
			partition.Voters = append(partition.Voters, id)
		}
		return promoted
	})
	if len(partition.Learners) == 0 {
		partition.Learners = nil
	}
	if isNew && partition.ID != wire.TopologyPartition {
		partition.Founders = slices.Clone(partition.Voters)
	}
}

// moveOneCopy moves a copy from a fuller node to one that has at least two fewer, and reports whether it could.
func (p *planner) moveOneCopy() bool {
	nodes := p.byLoad()
	for _, to := range nodes {
		for _, from := range slices.Backward(nodes) {
			if p.copiesOn[from.ID]-p.copiesOn[to.ID] < 2 {
				break
			}
			if p.move(from.ID, to.ID) {
				return true
			}
		}
	}
	return false
}

func (p *planner) move(from, to wire.NodeID) bool {
	for i := 1; i < len(p.partitions); i++ {
		partition := &p.partitions[i]
		at := slices.Index(partition.Voters, partition.CopyOn(from))
		if at >= 0 && !partition.Moving() && partition.CopyOn(to) == 0 {
			partition.Leaving = []wire.CopyID{partition.Voters[at]}
			partition.Voters[at] = p.newCopy(partition.ID, to)
			p.copiesOn[from]--
			return true
		}
	}
	return false
}

// spreadPrimaries keeps each primary where it is, unless another voter's node has at least two fewer.
func (p *planner) spreadPrimaries() {
	primariesOn := map[wire.NodeID]int{}
	for i := range p.partitions {
		partition := &p.partitions[i]
		if !slices.Contains(partition.Voters, partition.CopyOn(partition.Primary)) && len(partition.Voters) > 0 {
			partition.Primary = partition.Voters[0].Node()
		}
		if i > 0 {
			primariesOn[partition.Primary]++
		}
	}
	for moved := true; moved; {
		moved = false
		for i := len(p.partitions) - 1; i > 0; i-- {
			partition := &p.partitions[i]
			if len(partition.Voters) == 0 {
				continue
			}
			idlest := slices.MinFunc(partition.Voters, func(a, b wire.CopyID) int {
				return cmp.Compare(primariesOn[a.Node()], primariesOn[b.Node()])
			}).Node()
			if primariesOn[partition.Primary]-primariesOn[idlest] >= 2 {
				primariesOn[partition.Primary]--
				primariesOn[idlest]++
				partition.Primary, moved = idlest, true
			}
		}
	}
}
