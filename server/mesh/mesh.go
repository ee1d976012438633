// Package mesh keeps the links that a process dials: one to every other node or, on a proxy with --upstream, one to each of those.
// Raft messages, calls and the channels of relays go out on them. The package chooses a parent for each partition (parents.go),
// finds nodes that have moved, and compares clocks (clock.go). Start with uplink.go, which is the life of one link.
//
// A parent's frames, such as receipts and deliveries, come back on the same links. uplink.handle passes them to the loops.
package mesh

import (
	"context"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/renewal"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
)

// Children is the links from below, as far as events above concern them.
type Children interface {
	// CloseFrom ends the links that a node dialled.
	CloseFrom(model.NodeID, error)
	// TellReach tells the proxies below that Reach has changed.
	TellReach()
	// ForgetQueues drops what is remembered of the names of queues.
	ForgetQueues()
}

// Config is what a Mesh needs.
type Config struct {
	Loops  *runner.Loops
	Budget *budget.Budget
	Dial   link.DialFunc
	// Token is the one that the process joined with, and JoinAt has further addresses at which to look for nodes.
	Token  string
	JoinAt []string
	// Upstream, if given, is the only parents of a proxy.
	Upstream []string
	// WallClock is this host's date and time, which may be wrong.
	WallClock func() time.Time
}

// Mesh is the links that one process dials. It is safe to share.
type Mesh struct {
	// Children, and Answer for the calls that come down a link, are set before the first link is made.
	Children Children
	Answer   func(context.Context, *wire.Call) (json.RawMessage, error)
	// ProxyTokens is set by then too, and stays nil on a node.
	ProxyTokens *renewal.Keeper

	config Config
	proc   *process.Process
	// id names a proxy in what it says of its reach.
	id wire.ProxyID
	// routes is never nil. It is made anew when routesChanged has been raised, on a proxy only.
	routes        atomic.Pointer[routeTable]
	routesChanged process.Signal
	// takingView is held while a proxy takes a view from a parent.
	takingView sync.Mutex

	mu     sync.RWMutex
	nodes  map[model.NodeID]*uplink
	fixed  []*uplink
	closed bool
}

// New makes a mesh without links.
func New(proc *process.Process, config Config) *Mesh {
	m := &Mesh{config: config, proc: proc, id: wire.ProxyID(rand.Uint64()), routesChanged: process.NewSignal(), nodes: map[model.NodeID]*uplink{}}
	m.routes.Store(&routeTable{Routes: proxy.FindRoutes(m.id, nil)})
	return m
}

// StartProxy links a proxy to its parents, and keeps its routes up to date.
func (m *Mesh) StartProxy() {
	// Each handshake reads the list, for the time by which it judges certificates.
	m.mu.Lock()
	for _, addr := range m.config.Upstream {
		m.fixed = append(m.fixed, m.startUplink(model.Node{Addr: addr}))
	}
	m.mu.Unlock()
	m.Follow(m.proc.View())
	if !m.hasUpstream() {
		m.StartSeeking(nil)
	}
	m.proc.On(m.routesChanged, m.updateRoutes)
}

func (m *Mesh) hasUpstream() bool { return len(m.config.Upstream) > 0 }

// Close lets no further link start. Those that exist end with the process.
func (m *Mesh) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
}

// Follow keeps a link to each node of a view, and none to a former member.
func (m *Mesh) Follow(view *model.View) {
	m.LinkTo(view.Nodes)
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, u := range m.nodes {
		if view.Former(id) {
			u.stop()
			delete(m.nodes, id)
		}
	}
}

// LinkTo keeps a link to each node of a list. It believes a listed address only if that differs from the one listed before.
func (m *Mesh) LinkTo(nodes []model.Node) {
	for _, node := range nodes {
		m.linkTo(node, false)
	}
}

// Seen dials a node at once, at the address where it has just been seen.
func (m *Mesh) Seen(node model.Node) { m.linkTo(node, true) }

// found is Seen for a node that answered where another was looked for. It leaves a working link alone.
func (m *Mesh) found(id model.NodeID, addr string) {
	if id != 0 && !m.proc.View().Former(id) && m.Node(id) == nil {
		m.Seen(model.Node{ID: id, Addr: addr})
	}
}

func (m *Mesh) linkTo(node model.Node, firstHand bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isSelf := node.ID == m.proc.Self.ID || m.proc.IsNode() && node.Addr == m.proc.Self.Addr
	if isSelf || m.closed || m.hasUpstream() {
		return
	}
	u := m.nodes[node.ID]
	if u == nil {
		m.nodes[node.ID] = m.startUplink(node)
		return
	}
	if firstHand || node.Addr != u.listed {
		u.addr.Store(&node.Addr)
	}
	if !firstHand {
		u.listed = node.Addr
	}
	if firstHand || u.link.Load() == nil {
		u.retry.Raise()
	}
}

// all lists the uplinks, whether they are up or not.
func (m *Mesh) all() []*uplink {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.AppendSeq(slices.Clone(m.fixed), maps.Values(m.nodes))
}

// Node is the link to a node, or nil while that is down.
func (m *Mesh) Node(id model.NodeID) loop.Link {
	m.mu.RLock()
	u := m.nodes[id]
	m.mu.RUnlock()
	if u != nil {
		if l := u.link.Load(); l != nil {
			return l
		}
	}
	return nil
}

// Linked lists the nodes that links are kept to, whether they are up or not.
func (m *Mesh) Linked() []model.NodeID {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Sorted(maps.Keys(m.nodes))
}

// Count counts the links that are up, and all of them.
func (m *Mesh) Count() (up, all int) {
	for _, u := range m.all() {
		all++
		if u.link.Load() != nil {
			up++
		}
	}
	return up, all
}

// AwaitLinks waits for as many links as are needed, and a moment for the others.
func (m *Mesh) AwaitLinks(ctx context.Context, needed int) {
	impatient := time.Now().Add(300 * time.Millisecond)
	m.proc.Await(ctx, func() bool {
		up, all := m.Count()
		return up >= needed && (up == all || time.Now().After(impatient))
	})
}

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
	addrs := slices.Concat(m.config.JoinAt, m.tokenAddrs())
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
