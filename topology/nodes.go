package topology

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Join adds a node. Without a name it gets one.
type Join struct {
	Name string `json:"name,omitempty"`
	Addr string `json:"addr"`
	Key  []byte `json:"key"`
}

// Move gives a node another address.
type Move struct {
	Node wire.NodeID `json:"node"`
	Addr string      `json:"addr"`
}

// join takes a newcomer at a member's address for that member, wiped: nothing else can be listening there.
// It has forgotten its votes, so it gets a new ID, and Plan moves the old one's copies.
func (s *State) join(j *Join) (wire.Node, *wire.Error) {
	var replaced wire.Node
	for _, node := range s.View.Nodes {
		switch {
		case bytes.Equal(s.Keys[node.ID], j.Key):
			return node, nil
		case node.Addr == j.Addr:
			replaced = node
		}
	}
	if namesake, ok := s.View.NodeNamed(j.Name); ok && namesake.ID != replaced.ID {
		return wire.Node{}, wire.Errorf(wire.CodeConflict,
			"a node named %s is at %s: choose another name or, if this one replaces it, its address", j.Name, namesake.Addr)
	}
	if replaced.ID == 0 && len(s.View.Nodes) >= MaxNodes {
		return wire.Node{}, wire.Errorf(wire.CodeLimit, "the cluster has %d nodes, which is the limit", MaxNodes)
	}
	s.LastNode++
	node := wire.Node{ID: s.LastNode, Name: cmp.Or(j.Name, replaced.Name, s.freeName()), Addr: j.Addr}
	delete(s.Keys, replaced.ID)
	s.Keys[node.ID] = j.Key
	s.change(func(v *wire.View) {
		v.Nodes = append(slices.DeleteFunc(slices.Clone(v.Nodes), func(n wire.Node) bool { return n.ID == replaced.ID }), node)
	})
	return node, nil
}

// DefaultName is the name of a node that was given none.
func DefaultName(id wire.NodeID) string { return fmt.Sprintf("node-%d", id) }

func (s *State) freeName() string {
	for id := s.LastNode; ; id++ {
		if _, taken := s.View.NodeNamed(DefaultName(id)); !taken {
			return DefaultName(id)
		}
	}
}

func (s *State) move(m *Move) *wire.Error {
	at := slices.IndexFunc(s.View.Nodes, func(n wire.Node) bool { return n.ID == m.Node })
	if at < 0 {
		return wire.Errorf(wire.CodeNotFound, "node %d is no longer a member of the cluster", m.Node)
	}
	if s.View.Nodes[at].Addr != m.Addr {
		s.change(func(v *wire.View) {
			v.Nodes = slices.Clone(v.Nodes)
			v.Nodes[at].Addr = m.Addr
		})
	}
	return nil
}
