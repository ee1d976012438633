package server

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// uplinks is the links that this process dials: one to every other node, or on a proxy one to each --upstream.
// Its relays' channels, its calls and its Raft messages go out on them.
type uplinks struct {
	mu     sync.RWMutex
	nodes  map[model.NodeID]*uplink
	fixed  []*uplink
	closed bool
	// following is held while a proxy takes a view.
	following sync.Mutex
}

func (us *uplinks) close() {
	us.mu.Lock()
	defer us.mu.Unlock()
	us.closed = true
}

// linkTo keeps a link to each node of a view, and none to a former member.
func (s *Server) linkTo(view *model.View) {
	for _, node := range view.Nodes {
		s.linkToNode(node, false)
	}
	us := &s.uplinks
	us.mu.Lock()
	defer us.mu.Unlock()
	for id, u := range us.nodes {
		if view.Former(id) {
			u.stop()
			delete(us.nodes, id)
		}
	}
}

// foundNode notes where a node has been seen.
func (s *Server) foundNode(id model.NodeID, addr string) {
	if id != 0 && !s.view.Load().Former(id) && (*surroundings)(s).Node(id) == nil {
		s.linkToNode(model.Node{ID: id, Addr: addr}, true)
	}
}

// linkToNode believes an address at which a node has just been seen. It believes a view's only if that is news.
func (s *Server) linkToNode(node model.Node, firstHand bool) {
	us := &s.uplinks
	us.mu.Lock()
	defer us.mu.Unlock()
	if node.ID == s.self.ID || s.isNode() && node.Addr == s.self.Addr || us.closed || len(us.fixed) > 0 {
		return
	}
	u := us.nodes[node.ID]
	if u == nil {
		if us.nodes == nil {
			us.nodes = map[model.NodeID]*uplink{}
		}
		us.nodes[node.ID] = s.startUplink(node)
		return
	}
	if firstHand || node.Addr != u.listed {
		u.addr.Store(&node.Addr)
	}
	if !firstHand {
		u.listed = node.Addr
	}
	if firstHand || u.link.Load() == nil {
		select {
		case u.retry <- struct{}{}:
		default:
		}
	}
}

// all lists the uplinks, whether they are up or not.
func (us *uplinks) all() []*uplink {
	us.mu.RLock()
	defer us.mu.RUnlock()
	return slices.AppendSeq(slices.Clone(us.fixed), maps.Values(us.nodes))
}

// linksUp counts the uplinks that are up, and all of them.
func (us *uplinks) linksUp() (up, all int) {
	for _, u := range us.all() {
		all++
		if u.link.Load() != nil {
			up++
		}
	}
	return up, all
}

// awaitLinks waits for the links that are needed, and a moment for the others.
func (s *Server) awaitLinks(ctx context.Context, needed int) {
	impatient := time.Now().Add(300 * time.Millisecond)
	s.await(ctx, func() bool {
		up, all := s.uplinks.linksUp()
		return up >= needed && (up == all || time.Now().After(impatient))
	})
}
