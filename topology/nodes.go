package topology

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// Join adds a node. Without a name it gets one.
type Join struct {
	Name string `json:"name,omitempty"`
	Addr string `json:"addr"`
	Key  []byte `json:"key"`
	// Level is the cluster's, against which the newcomer's own was checked.
	Level model.Level `json:"level,omitempty"`
}

// Move gives a node other addresses.
type Move struct {
	Node model.NodeID `json:"node"`
	Addr string       `json:"addr"`
	HTTP string       `json:"http,omitempty"`
}

// join adds a node. A newcomer at a member's address is taken to be that member with a wiped disk, since nothing else can be
// listening there. It has forgotten its votes, so it gets a new ID, and Plan moves the old one's copies.
func (s *State) join(j *Join) (model.Node, *model.Error) {
	var replaced model.Node
	for _, node := range s.View.Nodes {
		switch {
		case bytes.Equal(s.Keys[node.ID], j.Key):
			return node, nil
		case node.Addr == j.Addr:
			replaced = node
		}
	}
	if j.Level < s.View.Level {
		return model.Node{}, model.Errorf(model.CodeUnavailable, "the cluster's level has just risen")
	}
	if namesake, ok := s.View.NodeNamed(j.Name); ok && namesake.ID != replaced.ID {
		return model.Node{}, model.Errorf(model.CodeConflict,
			"a node named %s is at %s: choose another name; to replace that node, join under a new name, then drain and remove it", j.Name, namesake.Addr)
	}
	if replaced.ID == 0 && len(s.View.Nodes) >= maxNodes {
		return model.Node{}, model.Errorf(model.CodeLimit, "the cluster has %d nodes, which is the limit", maxNodes)
	}
	node := model.Node{ID: s.View.LastNode + 1, Name: cmp.Or(j.Name, replaced.Name, s.freeName()), Addr: j.Addr}
	delete(s.Keys, replaced.ID)
	s.Keys[node.ID] = j.Key
	s.change(func(v *model.View) {
		v.LastNode = node.ID
		v.Nodes = append(slices.DeleteFunc(slices.Clone(v.Nodes), func(n model.Node) bool { return n.ID == replaced.ID }), node)
	})
	return node, nil
}

// DefaultName is the name of a node that was given none.
func DefaultName(id model.NodeID) string { return fmt.Sprintf("node-%d", id) }

func (s *State) freeName() string {
	for id := model.NodeID(len(s.View.Nodes) + 1); ; id++ {
		if _, taken := s.View.NodeNamed(DefaultName(id)); !taken {
			return DefaultName(id)
		}
	}
}

func (s *State) move(m *Move) *model.Error {
	at := slices.IndexFunc(s.View.Nodes, func(n model.Node) bool { return n.ID == m.Node })
	if at < 0 {
		return model.Errorf(model.CodeNotFound, "node %d is no longer a member of the cluster", m.Node)
	}
	if s.View.Nodes[at].Addr != m.Addr || s.View.Nodes[at].HTTP != m.HTTP {
		s.change(func(v *model.View) {
			v.Nodes = slices.Clone(v.Nodes)
			v.Nodes[at].Addr, v.Nodes[at].HTTP = m.Addr, m.HTTP
		})
	}
	return nil
}

func (s *State) nodeNamed(name string) (int, *model.Error) {
	at := slices.IndexFunc(s.View.Nodes, func(n model.Node) bool { return n.Name == name })
	if at < 0 {
		return 0, model.Errorf(model.CodeNotFound, "there is no node %s: see \"ramify node ls\"", name)
	}
	return at, nil
}

// drain marks a node as draining, so that Plan moves its copies away. It refuses if that would lower the number of copies that vote.
func (s *State) drain(name string) *model.Error {
	at, err := s.nodeNamed(name)
	if err != nil || s.View.Nodes[at].Draining {
		return err
	}
	active := len(activeNodes(s.View))
	if voters := votersAmong(active, s.View); active <= voters {
		return model.Errorf(model.CodeConflict, "each queue has %d copies, and without %s there would be %d nodes for them: add a node first",
			voters, name, active-1)
	}
	s.change(func(v *model.View) {
		v.Nodes = slices.Clone(v.Nodes)
		v.Nodes[at].Draining = true
	})
	return nil
}

func (s *State) removeNode(name string) *model.Error {
	at, err := s.nodeNamed(name)
	if err != nil {
		return err
	}
	if len(s.View.Partitions) == 0 {
		return errStarting
	}
	node := s.View.Nodes[at]
	if !node.Draining || slices.ContainsFunc(s.View.Partitions[1:], func(p model.Partition) bool { return p.CopyOn(node.ID) != 0 }) {
		return model.Errorf(model.CodeConflict, "node %[1]s is not drained: move its copies away with \"ramify node drain %[1]s\"", name)
	}
	// Without its vote, the loss of one more node would cost the topology its majority.
	if p := s.View.Partitions[model.TopologyPartition]; p.Demoting || slices.Contains(p.Voters, p.CopyOn(node.ID)) {
		return model.Errorf(model.CodeUnavailable, "node %s has not yet handed its vote in the topology over", name)
	}
	delete(s.Keys, node.ID)
	s.change(func(v *model.View) { v.Nodes = slices.Delete(slices.Clone(v.Nodes), at, at+1) })
	return nil
}

// Renew replaces a damaged copy by an empty one on the same node, which then catches up from its leader.
type Renew struct {
	Partition model.PartitionID `json:"partition"`
	Damaged   model.CopyID      `json:"damaged"`
}

// renew returns the copy that the node should now have.
func (s *State) renew(r *Renew) (model.CopyID, *model.Error) {
	p, _ := s.View.Partition(r.Partition)
	if slices.Equal(p.Voters, []model.CopyID{r.Damaged}) {
		return 0, model.Errorf(model.CodeConflict, "no other copy is known to be whole")
	}
	replace := func(list []model.CopyID) []model.CopyID {
		if at := slices.Index(list, r.Damaged); at >= 0 {
			list = slices.Clone(list)
			list[at] = model.NewCopyID(r.Damaged.Node(), uint32(s.View.Version+1))
		}
		return list
	}
	if slices.Contains(p.Voters, r.Damaged) || slices.Contains(p.Learners, r.Damaged) {
		p.Voters = replace(p.Voters)
		p.Learners = replace(p.Learners)
		p.Leaving = append(slices.Clone(p.Leaving), r.Damaged)
		s.replacePartition(p)
	}
	return p.CopyOn(r.Damaged.Node()), nil
}

// Found starts a cluster with its first node.
type Found struct {
	First  Join `json:"first"`
	Copies int  `json:"copies"`
	// Level is the first node's, and so the cluster's.
	Level    model.Level    `json:"level,omitempty"`
	Founding model.Founding `json:"founding,omitempty"`
	// Founders is the number of nodes, this one included, to wait for. It is 0 unless the cluster's key was made by init.
	Founders int            `json:"founders,omitempty"`
	Domains  []model.Domain `json:"domains"`
	// Tokens is those that were made before the cluster.
	Tokens []model.TokenRecord `json:"tokens,omitempty"`
}

// NewFounding draws a number that can also begin a cluster's eras and its queues' IDs. It is above the IDs of a cluster that
// counts from 1, and below the time in milliseconds, to which Recover makes both leap.
func NewFounding() model.Founding {
	const lowest, highest = 1 << 32, 1 << 40
	return lowest + rand.N[model.Founding](highest-lowest)
}

func (s *State) found(f *Found) {
	if s.View.Version != 0 {
		return
	}
	s.change(func(v *model.View) {
		v.Founding, v.Copies, v.Founders, v.Domains = f.Founding, f.Copies, f.Founders, f.Domains
	})
	_, _ = s.join(&f.First) // Nothing stands in the first node's way.
	s.View.Level = f.Level  // This view is not published yet.
	for _, token := range f.Tokens {
		s.addToken(token)
	}
	// The tokens of init can found a cluster again and again, while clients and proxies run. With IDs of its own, no queue of
	// one founding is taken for its namesake in another, and with an era of its own no backup has pages of both.
	if f.Founders > 0 {
		s.LastQueue, s.View.Era = model.QueueID(f.Founding), int64(f.Founding)
	}
}
