package server

import (
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// sessions is the links from below, to which views flow down.
type sessions struct {
	mu  sync.Mutex
	all map[*session]struct{}
	// ofNodes has those of other nodes. It has no lock, since loops read it.
	ofNodes sync.Map
	// nodes are those of the last view that clients were told.
	nodes []model.Node
}

func (ss *sessions) add(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.all == nil {
		ss.all = map[*session]struct{}{}
	}
	ss.all[s] = struct{}{}
	if s.fromNode() {
		ss.ofNodes.Store(s, nil)
	}
	s.tellReach()
	s.tell(s.server.view.Load(), true)
}

func (ss *sessions) remove(s *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.all, s)
	ss.ofNodes.Delete(s)
}

// levelOf is 0 for a node that has no link to here, since it may come back with another release.
func (ss *sessions) levelOf(node model.NodeID) (level model.Level) {
	for key := range ss.ofNodes.Range {
		if s := key.(*session); model.NodeID(s.who.Node) == node && (level == 0 || s.level < level) {
			level = s.level
		}
	}
	return level
}

// closeFrom ends the links that a node dialled.
func (ss *sessions) closeFrom(node model.NodeID, reason error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for s := range ss.all {
		if s.fromNode() && model.NodeID(s.who.Node) == node {
			s.link.Fail(reason)
		}
	}
}

func (ss *sessions) tell(view *model.View) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	nodesChanged := !slices.Equal(ss.nodes, view.Nodes)
	ss.nodes = view.Nodes
	for s := range ss.all {
		s.tell(view, nodesChanged)
	}
}

// tell gives a proxy the whole view and a client the nodes. A node has its own copy of the topology.
func (ss *session) tell(view *model.View, nodesChanged bool) {
	switch ended := ss.caller.EndedIn(view); {
	case ended != nil:
		ss.dismiss(ended)
	case ss.who.Role == auth.RoleProxy:
		ss.link.Send((*wire.View)(view))
	case ss.who.Role != auth.RoleNode && nodesChanged:
		ss.link.Send(&wire.View{Version: view.Version, Nodes: view.Nodes})
	case ss.fromNode() && view.Former(model.NodeID(ss.who.Node)):
		ss.link.Close()
	}
}

func (ss *sessions) tellReach() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for s := range ss.all {
		s.tellReach()
	}
}

// tellReach is from a proxy to a proxy.
func (ss *session) tellReach() {
	if ss.who.Role == auth.RoleProxy && !ss.server.isNode() {
		ss.link.Send(&ss.server.routing.table.Load().Own)
	}
}
