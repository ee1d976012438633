package calls

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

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
