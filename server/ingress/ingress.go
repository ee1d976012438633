// Package ingress serves the links that clients, proxies and other nodes dial to this process. It admits each by its token or
// certificate (admission.go), holds it to its grants (rights.go) and to the process's limits (limits.go), and hands its frames
// to the loops. A link ends with its token (credential.go), unless it is given a new one (renewal.go).
// Start with session.go, which is the life of one link.
package ingress

import (
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
)

// Uplinks is the links that this process dials, as far as those from below concern them.
type Uplinks interface {
	// Seen says where a node that has just dialled listens.
	Seen(model.Node)
	// Reach is what a proxy says of its way to a node.
	Reach() *wire.Reach
}

// Config is what an Ingress needs.
type Config struct {
	Loops   *runner.Loops
	Calls   *calls.Router
	Uplinks Uplinks
	Budget  *budget.Budget
	Limits  Limits
}

// Ingress is the links from below. It is safe to share.
type Ingress struct {
	config    Config
	proc      *process.Process
	quotas    *quotas
	directory directory
	links     link.Pool

	// ofNodes has the sessions of other nodes as its keys. It has no lock, since loops read it.
	ofNodes sync.Map
	// ofProxies has those of proxies, so that finding them takes no look at each client.
	ofProxies sync.Map

	mu       sync.Mutex
	sessions map[*session]struct{}
	// toldNodes is the nodes of the last view that clients were told.
	toldNodes []model.Node
}

// New makes an ingress that has no listener yet.
func New(proc *process.Process, config Config) *Ingress {
	return &Ingress{config: config, proc: proc, quotas: newQuotas(proc, config.Limits.OrDefaults()), sessions: map[*session]struct{}{}}
}

// Serve starts to serve a listener's connections. The caller closes the listener once the process has stopped.
//
// doorAt is nil, but for a listener that only this process's doors can dial. They check each user's token themselves,
// so their link shows none and may use every queue. It gives the client's name under which they appear at a queue.
func (in *Ingress) Serve(listener transport.Listener, doorAt func(queue string) string) {
	in.proc.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				if in.proc.Context().Err() == nil {
					in.proc.Fail(err)
				}
				return
			}
			ss := in.newSession()
			ss.doorAt = doorAt
			ss.start(conn)
		}
	})
}

func (in *Ingress) add(ss *session) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.sessions[ss] = struct{}{}
	if ss.fromNode() {
		in.ofNodes.Store(ss, nil)
	}
	if ss.fromProxy {
		in.ofProxies.Store(ss, nil)
	}
	ss.tellReach()
	ss.tell(in.proc.View(), true)
}

func (in *Ingress) remove(ss *session) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.sessions, ss)
	in.ofNodes.Delete(ss)
	in.ofProxies.Delete(ss)
}

func (in *Ingress) each(visit func(*session)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for ss := range in.sessions {
		visit(ss)
	}
}

// Links calls visit with the role and the transport of each link.
func (in *Ingress) Links(visit func(role auth.Role, transport string)) {
	in.each(func(ss *session) { visit(ss.who.Role, ss.link.Transport()) })
}

// LevelOf is the level that a node has shown on its present link. Without a link it is that of the view, which every member knows,
// since the node may come back with another release.
func (in *Ingress) LevelOf(node model.NodeID) (level model.Level) {
	if node == in.proc.Self.ID {
		return model.LatestLevel
	}
	for key := range in.ofNodes.Range {
		if ss := key.(*session); model.NodeID(ss.who.Node) == node && (level == 0 || ss.level < level) {
			level = ss.level
		}
	}
	return max(level, in.proc.View().Level)
}

// CloseFrom ends the links that a node dialled.
func (in *Ingress) CloseFrom(node model.NodeID, reason error) {
	in.each(func(ss *session) {
		if ss.fromNode() && model.NodeID(ss.who.Node) == node {
			ss.link.Fail(reason)
		}
	})
}

// ForgetQueues drops what is remembered of the names of queues. Any new view may have removed one.
func (in *Ingress) ForgetQueues() { in.directory.clear() }

// Tell passes a new view down, and ends the links whose tokens or nodes it has ended.
func (in *Ingress) Tell(view *model.View) {
	in.mu.Lock()
	defer in.mu.Unlock()
	nodesChanged := !slices.Equal(in.toldNodes, view.Nodes)
	in.toldNodes = view.Nodes
	for ss := range in.sessions {
		ss.tell(view, nodesChanged)
	}
}

// tell gives a proxy the whole view and a client the nodes. A node has its own copy of the topology.
func (ss *session) tell(view *model.View, nodesChanged bool) {
	if !ss.credential.review(view) {
		return
	}
	switch {
	case ss.who.Role == auth.RoleProxy:
		ss.link.Send((*wire.View)(view))
	case ss.who.Role != auth.RoleNode && nodesChanged:
		ss.link.Send(&wire.View{Version: view.Version, Nodes: view.Nodes})
	case ss.fromNode() && view.Former(model.NodeID(ss.who.Node)):
		ss.link.Close()
	}
}

// TellReach has a proxy tell the proxies below it of its way to a node.
func (in *Ingress) TellReach() { in.each((*session).tellReach) }

func (ss *session) tellReach() {
	if ss.who.Role == auth.RoleProxy && !ss.proc.IsNode() {
		ss.link.Send(ss.ingress.config.Uplinks.Reach())
	}
}
