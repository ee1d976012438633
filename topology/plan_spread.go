package topology

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// spreadCopies moves copies from the fullest nodes to those that have at least two fewer. It moves one copy of a partition
// at a time, and none of a partition that lacks a voter just now.
func (p *planner) spreadCopies() {
	var movable []movablePartition
	for i := 1; i < len(p.partitions); i++ {
		partition := &p.partitions[i]
		if partition.Moving() || len(partition.Voters) == 0 || slices.ContainsFunc(partition.Voters, func(id model.CopyID) bool { return !p.usable(id) }) {
			continue
		}
		m := movablePartition{Partition: partition}
		for _, id := range partition.Voters {
			m.holders = append(m.holders, p.active[id.Node()])
		}
		movable = append(movable, m)
	}
	for {
		at, from, to := p.bestMove(movable)
		if at < 0 {
			return
		}
		partition := movable[at].Partition
		p.dismiss(partition, partition.CopyOn(from.node))
		p.promote(partition, p.newCopy(to.node))
		movable = slices.Delete(movable, at, at+1)
	}
}

// movablePartition has the nodes of its voters at hand.
type movablePartition struct {
	*model.Partition
	holders []*load
}

// bestMove finds the partition that can relieve the fullest node. At is -1 if no move would make the nodes more even.
func (p *planner) bestMove(movable []movablePartition) (at int, from, to *load) {
	at = -1
	for i, m := range movable {
		fullest := slices.MaxFunc(m.holders, func(a, b *load) int { return a.copies - b.copies })
		if from != nil && fullest.copies <= from.copies {
			continue
		}
		if emptiest := p.emptiestWithout(m.Partition, 1); len(emptiest) > 0 && fullest.copies-emptiest[0].copies >= 2 {
			at, from, to = i, fullest, emptiest[0]
		}
	}
	return at, from, to
}

// spreadPrimaries keeps each primary where it is, unless another voter's node is up and has at least two fewer.
func (p *planner) spreadPrimaries() {
	primariesOn := map[model.NodeID]int{}
	for i := range p.partitions {
		partition := &p.partitions[i]
		if !slices.Contains(partition.Voters, partition.CopyOn(partition.Primary)) && len(partition.Voters) > 0 {
			partition.Primary = partition.Voters[max(slices.IndexFunc(partition.Voters, p.usable), 0)].Node()
		}
		if i > 0 {
			primariesOn[partition.Primary]++
		}
	}
	for moved := true; moved; {
		moved = false
		for i := len(p.partitions) - 1; i > 0; i-- {
			partition := &p.partitions[i]
			var idlest model.NodeID
			for _, id := range partition.Voters {
				if p.usable(id) && primariesOn[id.Node()] < primariesOn[cmp.Or(idlest, partition.Primary)] {
					idlest = id.Node()
				}
			}
			if idlest != 0 && primariesOn[partition.Primary]-primariesOn[idlest] >= 2 {
				primariesOn[partition.Primary]--
				primariesOn[idlest]++
				partition.Primary = idlest
				moved = true
			}
		}
	}
}
