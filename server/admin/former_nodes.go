package admin

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// removeNode refuses the node's own admin.token, so whoever removes a node is left with an admin's token that works.
func (d *Desk) removeNode(ctx context.Context, caller Caller, named wire.Named) (struct{}, error) {
	latest, err := d.lookUp(ctx, lookUp{})
	if err != nil {
		return struct{}{}, err
	}
	node, _ := latest.View.NodeNamed(named.Name)
	ending := append(d.inheritedTokens(latest.View, node), topology.AdminTokenID(d.Trust, d.Host.View(), node.ID))
	if node.Draining && slices.Contains(ending, caller.ID) {
		return struct{}{}, model.Errorf(model.CodeConflict, "this request was made with the admin.token of node %s, which is revoked with the node: "+
			"use the admin.token of another node, or make a token with \"ramify invite admin\"", node.Name)
	}
	return proposeRemoval(d, ctx, caller, named)
}

// inheritedTokens lists those that a member of the view took over when it was restored.
func (d *Desk) inheritedTokens(view *model.View, node model.Node) (ids []string) {
	_ = d.Host.InTopology(func(t *loop.Topology) {
		state, _ := t.State()
		ids = state.InheritedAdminTokens(d.Trust, view, node)
	})
	return ids
}

// revokeDeparted revokes the admin.token of a node that a command has just removed, or replaced by a wiped one.
// If that fails, RevokeFormerNodes takes it up.
func (d *Desk) revokeDeparted(ctx context.Context, before *model.View, command topology.Command) {
	if command.RemoveNode == "" && command.Join == nil {
		return
	}
	var after *model.View
	if d.Host.InTopology(func(t *loop.Topology) {
		state, _ := t.State()
		after = state.CurrentView()
	}) != nil {
		return
	}
	for _, node := range before.Nodes {
		if !after.Former(node.ID) {
			continue
		}
		_ = d.revokeAdminToken(ctx, after, node.ID)
		for _, id := range d.inheritedTokens(before, node) {
			_, _ = d.Propose(ctx, topology.Command{RevokeToken: &topology.TokenChange{Token: model.TokenRecord{ID: id}}})
		}
	}
}

// RevokeFormerNodes revokes the admin.token of each former member that still has one: its removal was cut short,
// or was made by a leader of an earlier release. It searches only when the members have changed.
func (d *Desk) RevokeFormerNodes(ctx context.Context) {
	if slices.Equal(d.Host.View().Nodes, d.swept) {
		return
	}
	var view *model.View
	var former []model.NodeID
	if d.Host.InTopology(func(t *loop.Topology) {
		state, _ := t.State()
		view, former = state.CurrentView(), state.FormerNodesWithTokens(d.Trust)
	}) != nil {
		return
	}
	for _, node := range former {
		if d.revokeAdminToken(ctx, view, node) != nil {
			return
		}
	}
	d.swept = view.Nodes
}

func (d *Desk) revokeAdminToken(ctx context.Context, view *model.View, node model.NodeID) error {
	for _, command := range topology.AdminTokenRevocations(d.Trust, view, node) {
		// A full table refuses only an ID that is not listed.
		if _, err := d.Propose(ctx, command); err != nil && model.AsError(err).Code != model.CodeLimit {
			return err
		}
	}
	return nil
}
