package server

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// seekEvery spaces the looks for nodes that are missing, and bounds each.
const seekEvery = 2 * time.Second

// seekNodes looks for the members to which there is no link, wherever else they are said to be. A node that is found is dialled,
// and so learns this one's address too. Without it, nodes that had all moved could tell nobody, since that takes a majority.
func (s *Server) seekNodes() {
	seek := func() {
		ctx, cancel := context.WithTimeout(s.life, seekEvery)
		defer cancel()
		var looking sync.WaitGroup
		for _, addr := range s.placesToLook() {
			looking.Go(func() { s.lookAt(ctx, addr) })
		}
		looking.Wait()
	}
	seek()
	s.every(seekEvery, seek)
}

// placesToLook is empty unless a member is missing. It leaves out the addresses that the uplinks try by themselves.
func (s *Server) placesToLook() []string {
	members := s.view.Load().Nodes
	if len(members) == 0 && s.isNode() {
		members = s.record.snapshot().Seeds
	}
	missing := func(node model.Node) bool { return node.ID != s.self.ID && (*surroundings)(s).Node(node.ID) == nil }
	if !slices.ContainsFunc(members, missing) {
		return nil
	}
	token, _ := auth.ParseToken(s.config.Join)
	addrs := slices.Concat(s.config.JoinAt, token.Addrs)
	// Another node may have taken this one's former address.
	if at := slices.IndexFunc(members, func(node model.Node) bool { return node.ID == s.self.ID }); at >= 0 {
		addrs = append(addrs, members[at].Addr)
	}
	known := []string{s.self.Addr}
	for _, u := range s.uplinks.all() {
		known = append(known, *u.addr.Load())
	}
	slices.Sort(addrs)
	return slices.DeleteFunc(slices.Compact(addrs), func(addr string) bool { return slices.Contains(known, addr) })
}

// lookAt needs only the handshake, in which a node shows its ID.
func (s *Server) lookAt(ctx context.Context, addr string) {
	conn, err := s.config.dial(ctx, addr, auth.ClientTLS(s.identity.Trust().Fingerprint(), s.identity))
	if err != nil {
		return
	}
	peer, _ := conn.Peer()
	conn.Close()
	up, _ := s.uplinks.linksUp()
	switch id := model.NodeID(peer.Node); {
	case id == 0:
	case model.Founding(peer.Founding) == s.founding():
		s.foundNode(id, addr)
	case !s.isNode() && up == 0:
		// A proxy that has lost its whole cluster may follow another founding.
		s.linkToNode(model.Node{ID: id, Addr: addr}, true)
	}
}
