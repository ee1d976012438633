package admin

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/topology"
)

func (s nodeService) drain(ctx context.Context, origin rpc.Origin, named wire.Named) (struct{}, error) {
	return s.proposeNamed(ctx, "node", named.Name, topology.Command{DrainNode: named.Name, Change: origin.Change})
}

// remove refuses the node's own admin.token, so whoever removes a node is left with an admin's token that works.
func (s nodeService) remove(ctx context.Context, origin rpc.Origin, named wire.Named) (struct{}, error) {
	latest, err := s.Calls.LookUp(ctx, calls.Query{})
	if err != nil {
		return struct{}{}, err
	}
	node, _ := latest.View.NodeNamed(named.Name)
	ending := append(s.Controller.InheritedTokens(latest.View, node), topology.AdminTokenID(s.proc.Trust(), s.proc.View(), node.ID))
	if node.Draining && slices.Contains(ending, origin.ID) {
		return struct{}{}, model.Errorf(model.CodeConflict, "this request was made with the admin.token of node %s, which is revoked with the node: "+
			"use the admin.token of another node, or make a token with \"ramify invite admin\"", node.Name)
	}
	return s.proposeNamed(ctx, "node", named.Name, topology.Command{RemoveNode: named.Name, Change: origin.Change})
}
