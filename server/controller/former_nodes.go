package controller

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/topology"
)

// InheritedTokens lists the IDs of the admin tokens that a member of the view took over when it was restored.
func (c *Controller) InheritedTokens(view *model.View, node model.Node) (ids []string) {
	_ = c.loops.InTopology(func(state *topology.State, _ bool) { ids = state.InheritedAdminTokens(c.proc.Trust(), view, node) })
	return ids
}

// revokeDeparted revokes the admin.token of a node that a command has just removed, or replaced by a wiped one.
// If that fails, revokeFormerNodes takes it up.
func (c *Controller) revokeDeparted(ctx context.Context, before *model.View) {
	var after *model.View
	if err := c.loops.InTopology(func(state *topology.State, _ bool) { after = state.CurrentView() }); err != nil {
		return
	}
	for _, node := range before.Nodes {
		if !after.Former(node.ID) {
			continue
		}
		_ = c.revokeAdminToken(ctx, after, node.ID)
		for _, id := range c.InheritedTokens(before, node) {
			_, _ = c.calls.Propose(ctx, topology.Command{RevokeToken: &topology.TokenChange{Token: model.TokenRecord{ID: id}}})
		}
	}
}

// revokeFormerNodes revokes the admin.token of each former member that still has one: its removal was cut short,
// or was made by a leader of an earlier release. It searches only when the members have changed.
func (c *Controller) revokeFormerNodes(ctx context.Context) {
	if slices.Equal(c.proc.View().Nodes, c.swept) {
		return
	}
	var view *model.View
	var former []model.NodeID
	err := c.loops.InTopology(func(state *topology.State, _ bool) {
		view = state.CurrentView()
		former = state.FormerNodesWithTokens(c.proc.Trust())
	})
	if err != nil {
		return
	}
	for _, node := range former {
		if err := c.revokeAdminToken(ctx, view, node); err != nil {
			return
		}
	}
	c.swept = view.Nodes
}

func (c *Controller) revokeAdminToken(ctx context.Context, view *model.View, node model.NodeID) error {
	for _, command := range topology.AdminTokenRevocations(c.proc.Trust(), view, node) {
		// A full table refuses only an ID that is not listed.
		if _, err := c.calls.Propose(ctx, command); err != nil && model.AsError(err).Code != model.CodeLimit {
			return err
		}
	}
	return nil
}
