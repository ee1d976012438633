// Package admin answers the Call frame: joining, finding queues, an operator's commands and views of the cluster.
// A node answers, asking other nodes where it must. A proxy passes calls up, with the caller's own token.
package admin

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

// Host is the process that a Desk is in.
type Host interface {
	View() *model.View
	// InTopology and InPartition run look in that loop and wait for it. They fail only when the process is stopping.
	InTopology(look func(*loop.Topology)) error
	InPartition(id model.PartitionID, look func(*loop.Partition)) error
	// Node is the link to another node, or nil.
	Node(model.NodeID) loop.Link
	// Linked lists the nodes that it keeps links to.
	Linked() []model.NodeID
	// LevelOf is the level that a node has shown on its present link. Without one it is that of the view, which is 0 for level 1.
	LevelOf(model.NodeID) model.Level
	// WallClock is this host's date and time, which may be wrong.
	WallClock() time.Time
	Clock() Clock
	Disk() Disk
	// CertificateTrouble says what is wrong with its --tls-cert, or is empty.
	CertificateTrouble() string
	// SyncTime measures a small write to the data directory.
	SyncTime(context.Context) (time.Duration, error)
	// Parents lists the links that lead towards a partition.
	Parents(model.PartitionID) []loop.Link
	// Detour says whether a parent is not on a proxy's usual way to a node, and whether it may lead back to that proxy.
	Detour(parent loop.Link) (detour, sideways bool)
	// ConsoleTicket lets the holder of a token into the web console of this process.
	ConsoleTicket(token string, expires time.Time) (client.ConsoleTicket, error)
}

// Desk answers calls. It is safe to share.
type Desk struct {
	Host  Host
	Trust *auth.Trust
	// Authority and Self are set on a node only.
	Authority *auth.Authority
	Self      model.Node

	scales  scales
	states  keptStates
	reports proxyReports
	// listing is held while a list of subjects is made.
	listing sync.Mutex
	// adopted is the queue up to which none is a stray.
	adopted model.QueueID
	// swept is the members at the time when no former one had a token left.
	swept []model.Node
}

// Answer answers a call from a child. An error with CodeUnavailable asks the caller to try again.
func (d *Desk) Answer(ctx context.Context, caller Caller, call *wire.Call) (json.RawMessage, error) {
	if caller.Role == auth.RoleProxy && call.Token != "" {
		token, err := d.CheckToken(call.Token)
		if err != nil {
			return nil, err
		}
		caller = HolderOf(token, call.Token)
	}
	if d.Authority == nil && call.Method != wire.MethodConsoleTicket && call.Method != methodClock {
		return d.passUp(ctx, caller, *call)
	}
	m, known := methods[call.Method]
	switch {
	case !known:
		return nil, model.Errorf(model.CodeVersion, "node %s does not know the call %.100q: it is older than its client", d.Self.Name, call.Method)
	case m.roles == nil && !caller.isNode():
		return nil, model.Errorf(model.CodeForbidden, "only a node may make the call %s", call.Method)
	case m.roles != nil && !slices.Contains(m.roles, caller.Role):
		return nil, model.Errorf(model.CodeForbidden, "a token for the role %s does not allow this: it needs one made by \"ramify invite %s\"", caller.Role, m.roles[0])
	}
	caller.change = call.Change
	return m.run(ctx, d, caller, call.Body)
}

// AnswerParent answers a call that came down a link.
func (d *Desk) AnswerParent(ctx context.Context, call *wire.Call) (json.RawMessage, error) {
	switch call.Method {
	case methodDescribe:
		return typed((*Desk).describe)(ctx, d, Caller{}, call.Body)
	case methodKickBelow:
		return typed((*Desk).kickBelow)(ctx, d, Caller{}, call.Body)
	}
	return nil, model.Errorf(model.CodeVersion, "the call %.100q is not known here", call.Method)
}

func (d *Desk) passUp(ctx context.Context, caller Caller, call wire.Call) (json.RawMessage, error) {
	if caller.Role == auth.RoleNode {
		return nil, model.Errorf(model.CodeForbidden, "a node cannot join through a proxy, which must not see the cluster's keys")
	}
	if call.Method == wire.MethodBackupState || call.Method == wire.MethodBackupEntries {
		return nil, model.Errorf(model.CodeForbidden, "a backup cannot go through a proxy, which must not see the cluster's keys: name a node with --server")
	}
	call.Token, call.Hops = caller.Token, max(call.Hops, 0)+1
	if call.Hops > wire.MaxHops && call.Detour {
		return nil, model.Errorf(model.CodeUnavailable, "the way to a node has more than %d proxies while one of them is without a parent", wire.MaxHops)
	}
	if call.Hops > wire.MaxHops {
		return nil, model.Errorf(model.CodeLimit, "the way to a node has more than %d proxies: shorten the chain that their --upstream makes", wire.MaxHops)
	}
	err := error(model.Errorf(model.CodeUnavailable, "the proxy has no link to the cluster"))
	for _, parent := range d.Host.Parents(model.TopologyPartition) {
		// A call goes sideways once at most, so it cannot go round and round.
		detour, sideways := d.Host.Detour(parent)
		if sideways && call.Detour {
			continue
		}
		passed := call
		passed.Detour = call.Detour || detour
		var answer json.RawMessage
		answer, err = parent.Call(ctx, passed)
		if err == nil || model.Final(err) {
			return answer, err
		}
	}
	return nil, err
}
