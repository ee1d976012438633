package mesh

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// seekEvery spaces the searches for nodes that are missing, and bounds each.
const seekEvery = 2 * time.Second

// StartSeeking keeps looking for the members to which there is no link, wherever else they are said to be. A node that is found
// is dialled, and so learns this one's address too. Without this, nodes that had all moved could tell nobody, since that takes
// a majority. The seeds stand in for the members while there is no view.
func (m *Mesh) StartSeeking(seeds []model.Node) {
	seek := func() {
		ctx, cancel := context.WithTimeout(m.proc.Context(), seekEvery)
		defer cancel()
		var looking sync.WaitGroup
		for _, addr := range m.placesToLook(seeds) {
			looking.Go(func() { m.lookAt(ctx, addr) })
		}
		looking.Wait()
	}
	m.proc.Go(func() {
		seek()
		m.proc.Every(seekEvery, seek)
	})
}

// placesToLook is empty unless a member is missing. It leaves out the addresses that the uplinks try by themselves.
func (m *Mesh) placesToLook(seeds []model.Node) []string {
	self, members := m.proc.Self, m.proc.View().Nodes
	if len(members) == 0 {
		members = seeds
	}
	missing := func(node model.Node) bool { return node.ID != self.ID && m.Node(node.ID) == nil }
	if !slices.ContainsFunc(members, missing) {
		return nil
	}
	token, _ := auth.ParseToken(m.config.Token)
	addrs := slices.Concat(m.config.JoinAt, token.Addrs)
	// Another node may have taken this one's former address.
	if at := slices.IndexFunc(members, func(node model.Node) bool { return node.ID == self.ID }); at >= 0 {
		addrs = append(addrs, members[at].Addr)
	}
	known := []string{self.Addr}
	for _, u := range m.all() {
		known = append(known, *u.addr.Load())
	}
	slices.Sort(addrs)
	return slices.DeleteFunc(slices.Compact(addrs), func(addr string) bool { return slices.Contains(known, addr) })
}

// lookAt finds out who is at an address. It needs only the handshake, in which a node shows its ID.
func (m *Mesh) lookAt(ctx context.Context, addr string) {
	conn, err := m.config.Dial(ctx, addr, m.clientTLS())
	if err != nil {
		return
	}
	peer, _ := conn.Peer()
	conn.Close()
	up, _ := m.Count()
	switch id := model.NodeID(peer.Node); {
	case id == 0:
	case model.Founding(peer.Founding) == m.proc.Founding():
		m.found(id, addr)
	case !m.proc.IsNode() && up == 0:
		// A proxy that has lost its whole cluster may follow another founding.
		m.Seen(model.Node{ID: id, Addr: addr})
	}
}
