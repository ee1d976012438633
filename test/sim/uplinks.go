package sim

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

const hopTimeout = 2500 * ms

// uplink is a link that a server keeps dialling.
type uplink struct {
	server *server
	// node is 0 for a chained proxy's parent.
	node model.NodeID
	to   *machine
	// end is nil while the link is down.
	end     *end
	backoff backoff
}

func (s *server) followNodes() {
	for _, node := range s.view.Nodes {
		s.linkTo(node)
	}
	for _, u := range s.uplinks {
		if u.former() && u.end != nil {
			u.end.close(0)
		}
	}
}

func (s *server) linkTo(node model.Node) {
	if node.ID == s.id || s.machine.upstream != nil {
		return
	}
	if u := find(s.uplinks, func(u *uplink) bool { return u.node == node.ID }); u != nil {
		s.after(s.lag(ms), u.dial)
	} else {
		s.addUplink(node.ID, find(s.nodes, func(m *machine) bool { return m.name == node.Addr }))
	}
}

func (s *server) addUplink(node model.NodeID, to *machine) {
	u := &uplink{server: s, node: node, to: to}
	s.uplinks = append(s.uplinks, u)
	u.redial()
}

func (u *uplink) former() bool { return u.node != 0 && u.server.view.Former(u.node) }

func (u *uplink) redial() {
	u.server.after(u.backoff.next(u.server.world), func() {
		u.dial()
		if u.end == nil && !u.former() {
			u.redial()
		}
	})
}

func (u *uplink) dial() {
	s, far := u.server, u.to.server
	if u.end != nil || u.former() || far == nil || far.id != u.node || !s.reaches(far.process) || s.id != 0 && far.view.Former(s.id) {
		return
	}
	who := auth.Member{Role: auth.RoleProxy, Name: s.name}
	if s.id != 0 {
		who.Role, who.Node = auth.RoleNode, uint32(s.id)
	}
	e := far.accept(s.process, who, hopTimeout)
	u.end = e
	u.backoff = backoff{}
	e.handle = func(f wire.Frame) { s.fromParent(e, f) }
	e.lost = func(time.Duration) {
		u.end = nil
		for _, p := range s.partitions {
			p.post(func() { p.loop.ParentLost(e, "the link ended") })
		}
		u.redial()
	}
}

func (s *server) fromParent(e *end, frame wire.Frame) {
	switch f := frame.(type) {
	case wire.ChannelFrame:
		p := s.partition(loop.PartitionOf(f.On()))
		p.post(func() { p.loop.FromParent(e, f) })
	case *wire.View:
		s.publish((*model.View)(f))
	}
}

func (s *server) Node(id model.NodeID) loop.Link {
	for _, u := range s.uplinks {
		if u.node == id && u.end != nil {
			return u.end
		}
	}
	return nil
}

// Parents puts the primary first for a node, and last among the voters for a proxy.
func (s *server) Parents(id model.PartitionID) (parents []loop.Link) {
	want, _ := s.view.Partition(id)
	var nodes []model.NodeID
	for _, voter := range want.Voters {
		if voter.Node() != want.Primary {
			nodes = append(nodes, voter.Node())
		}
	}
	nodes = append(nodes, want.Primary)
	if s.id != 0 {
		slices.Reverse(nodes)
	}
	for _, other := range slices.Concat(want.Leaving, want.Learners) {
		nodes = append(nodes, other.Node())
	}
	if s.machine.upstream != nil {
		nodes = []model.NodeID{0}
	}
	for _, node := range nodes {
		if link := s.Node(node); link != nil {
			parents = append(parents, link)
		}
	}
	return parents
}
