// Package calls gets each Call frame to the process and the method that answer it. A node answers, and asks other nodes
// where it must. A proxy passes calls up, with the caller's own token. The methods belong to the packages above this one,
// which register them with Handle. Start with Router.Answer.
package calls

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
)

// Links is the links that this process has dialled.
type Links interface {
	// Node is the link to another node, or nil.
	Node(model.NodeID) loop.Link
	// Linked lists the nodes that it keeps links to.
	Linked() []model.NodeID
	// Parents lists the links that lead towards a partition, best first.
	Parents(model.PartitionID) []loop.Link
	// Detour says whether a parent is not on a proxy's usual way to a node, and whether it may lead back to that proxy.
	Detour(parent loop.Link) (detour, sideways bool)
}

// Router answers and sends calls. It is safe to share once all methods are registered.
type Router struct {
	proc  *process.Process
	loops *runner.Loops
	links Links
	// fromBelow is the methods for children and other nodes, and fromAbove those for parents.
	fromBelow, fromAbove rpc.Methods
}

// New makes a router that has only the methods of this package.
func New(proc *process.Process, loops *runner.Loops, links Links) *Router {
	r := &Router{proc: proc, loops: loops, links: links}
	r.fromBelow = rpc.Methods{
		wire.MethodOpenQueue: rpc.Typed(r.openQueueHere).For(auth.RoleProxy),
		methodLookUp:         rpc.Typed(r.lookUpHere),
	}
	return r
}

// Handle registers methods for Answer.
func (r *Router) Handle(methods rpc.Methods) { maps.Copy(r.fromBelow, methods) }

// HandleParents sets the methods for AnswerParent.
func (r *Router) HandleParents(methods rpc.Methods) { r.fromAbove = methods }

// Methods lists the names that Answer knows.
func (r *Router) Methods() []string { return slices.Sorted(maps.Keys(r.fromBelow)) }

// Answer answers a call that came up a link. An error with CodeUnavailable asks the caller to try again.
func (r *Router) Answer(ctx context.Context, caller auth.Caller, call *wire.Call) (json.RawMessage, error) {
	if caller.Role == auth.RoleProxy && call.Token != "" {
		holder, err := r.proc.AuthenticateAtDoor(call.Token)
		if err != nil {
			return nil, err
		}
		caller = holder
	}
	method, known := r.fromBelow[call.Method]
	switch {
	case !r.proc.IsNode() && !method.Local:
		return r.passUp(ctx, caller, *call)
	case !known:
		return nil, model.Errorf(model.CodeVersion, "node %s does not know the call %.100q: it is older than its client", r.proc.Self.Name, call.Method)
	case method.Roles == nil && !caller.IsNode():
		return nil, model.Errorf(model.CodeForbidden, "only a node may make the call %s", call.Method)
	case method.Roles != nil && !slices.Contains(method.Roles, caller.Role):
		return nil, model.Errorf(model.CodeForbidden, "a token for the role %s does not allow this: it needs one made by \"ramify invite %s\"", caller.Role, method.Roles[0])
	}
	return method.Run(ctx, rpc.Origin{Caller: caller, Change: call.Change}, call.Body)
}

// AnswerParent answers a call that came down a link.
func (r *Router) AnswerParent(ctx context.Context, call *wire.Call) (json.RawMessage, error) {
	if method, known := r.fromAbove[call.Method]; known {
		return method.Run(ctx, rpc.Origin{}, call.Body)
	}
	return nil, model.Errorf(model.CodeVersion, "the call %.100q is not known here", call.Method)
}

// Upward sends a proxy's own call to any node.
func (r *Router) Upward(ctx context.Context, call wire.Call) (json.RawMessage, error) {
	return r.passUp(ctx, auth.Caller{Role: auth.RoleProxy}, call)
}

func (r *Router) passUp(ctx context.Context, caller auth.Caller, call wire.Call) (json.RawMessage, error) {
	call.Token = caller.Token
	call.Hops = max(call.Hops, 0) + 1
	switch {
	case caller.Role == auth.RoleNode:
		return nil, model.Errorf(model.CodeForbidden, "a node cannot join through a proxy, which must not see the cluster's keys")
	case call.Method == wire.MethodBackupState || call.Method == wire.MethodBackupEntries:
		return nil, model.Errorf(model.CodeForbidden, "a backup cannot go through a proxy, which must not see the cluster's keys: name a node with --server")
	case call.Hops > wire.MaxHops && call.Detour:
		return nil, model.Errorf(model.CodeUnavailable, "the way to a node has more than %d proxies while one of them is without a parent", wire.MaxHops)
	case call.Hops > wire.MaxHops:
		return nil, model.Errorf(model.CodeLimit, "the way to a node has more than %d proxies: shorten the chain that their --upstream makes", wire.MaxHops)
	}
	err := error(model.Errorf(model.CodeUnavailable, "the proxy has no link to the cluster"))
	for _, parent := range r.links.Parents(model.TopologyPartition) {
		// A call goes sideways once at most, so it cannot travel in a circle.
		detour, sideways := r.links.Detour(parent)
		if sideways && call.Detour {
			continue
		}
		passed := call
		passed.Detour = call.Detour || detour
		var answer json.RawMessage
		answer, err = parent.Call(ctx, passed)
		// During an upgrade, another parent may know a call that this one does not.
		if err == nil || model.Final(err) && model.AsError(err).Code != model.CodeVersion {
			return answer, err
		}
	}
	return nil, err
}

// NodePatience is how long one node has to answer before the next is asked.
const NodePatience = 2 * time.Second

// Reaches reports whether a node is this one, or has a link from this one.
func (r *Router) Reaches(id model.NodeID) bool {
	return id == r.proc.Self.ID || r.links.Node(id) != nil
}

// Node sends calls to one node, which may be this one.
func (r *Router) Node(id model.NodeID) rpc.Send {
	return func(ctx context.Context, call wire.Call) (json.RawMessage, error) {
		ctx, cancel := context.WithTimeout(ctx, NodePatience)
		defer cancel()
		if id == r.proc.Self.ID {
			return r.fromBelow[call.Method].Run(ctx, rpc.Origin{}, call.Body)
		}
		if l := r.links.Node(id); l != nil {
			return l.Call(ctx, call)
		}
		return nil, loop.ErrNotPrimary
	}
}

// PrimaryOf sends calls to the leader of a Raft group. It tries each node that may be the leader, once.
func (r *Router) PrimaryOf(partition model.PartitionID) rpc.Send {
	return func(ctx context.Context, call wire.Call) (json.RawMessage, error) {
		for _, node := range r.candidates(partition) {
			if answer, err := r.Node(node)(ctx, call); err == nil || model.Final(err) {
				return answer, err
			}
		}
		return nil, loop.ErrNotPrimary
	}
}

// PrimaryOfNamed is PrimaryOf for a partition that a caller has named, and that this node may not have heard of.
func (r *Router) PrimaryOfNamed(id model.PartitionID) rpc.Send {
	if _, known := r.proc.View().Partition(id); !known || id == model.TopologyPartition {
		return func(context.Context, wire.Call) (json.RawMessage, error) { return nil, loop.ErrNotPrimary }
	}
	return r.PrimaryOf(id)
}

// candidates lists the nodes that may lead a group, the likeliest first.
func (r *Router) candidates(partition model.PartitionID) (nodes []model.NodeID) {
	add := func(node model.NodeID) {
		if node != 0 && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	_ = r.loops.InMember(partition, func(member *consensus.Member) { add(member.Leader().Node()) })
	if p, ok := r.proc.View().Partition(partition); ok {
		add(p.Primary)
		for _, id := range p.All() {
			add(id.Node())
		}
	}
	// This node's view may be far behind, or it may have none.
	if partition == model.TopologyPartition {
		for _, node := range r.links.Linked() {
			add(node)
		}
	}
	return nodes
}
