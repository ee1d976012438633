package admin

import (
	"context"
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

type groupStatus struct {
	Leader   model.NodeID           `json:"leader"`
	Copies   []consensus.CopyStatus `json:"copies"`
	Warnings []client.Warning       `json:"warnings,omitempty"`
}

// Status describes the cluster from the latest view, or from this node's if the topology has no leader.
func (d *Desk) Status(ctx context.Context) (client.Status, error) {
	view := d.Host.View()
	if latest, err := d.lookUp(ctx, lookUp{}); err == nil {
		view = latest.View
	}
	if len(view.Partitions) == 0 {
		return client.Status{}, d.errNoView()
	}
	groups := make([]client.PartitionStatus, len(view.Partitions))
	warnings := make([][]client.Warning, len(groups))
	var disks map[string]Disk
	var clocks []clockOffset
	var certificates []client.Warning
	var asking sync.WaitGroup
	asking.Go(func() { certificates = d.certificateWarnings(ctx, view) })
	asking.Go(func() { clocks = d.clockOffsets(ctx, view) })
	asking.Go(func() { disks = d.disks(ctx, view) })
	for i, want := range view.Partitions {
		asking.Go(func() {
			// Without an answer the group has no primary, and that is its status.
			group, _ := Ask[groupStatus](ctx, d.primaryOf(want.ID), methodGroupStatus, want.ID)
			groups[i], warnings[i] = partitionStatus(view, want, group), group.Warnings
		})
	}
	asking.Wait()

	status := client.Status{Level: view.Level.Number(), Topology: groups[0], Partitions: groups[1:]}
	// The plan is the one for nodes that are all up, so what waits for a node counts as yet to be done.
	status.Healthy = len(groups) > 1 && topology.Plan(view, nil) == nil && !slices.ContainsFunc(groups, func(p client.PartitionStatus) bool { return !p.Healthy })
	for _, node := range view.Nodes {
		n := client.NodeStatus{Name: node.Name, Addr: node.Addr, Draining: node.Draining, Up: node.ID == d.Self.ID || d.Host.Node(node.ID) != nil}
		// A node that has just started knows its own before the topology does.
		n.HTTP = node.HTTP
		if node.ID == d.Self.ID {
			n.HTTP = d.Self.HTTP
		}
		for i, p := range status.Partitions {
			if p.Primary == node.Name {
				n.Primaries++
			}
			if view.Partitions[i+1].CopyOn(node.ID) != 0 {
				n.Copies++
			}
		}
		status.Nodes = append(status.Nodes, n)
	}
	status.Warnings = append([]client.Warning{}, clusterWarnings(&status, disks)...)
	for _, warning := range slices.Concat(warnings...) {
		if !slices.ContainsFunc(status.Warnings, func(w client.Warning) bool { return w.Detail == warning.Detail }) {
			status.Warnings = append(status.Warnings, warning)
		}
	}
	status.Warnings = append(status.Warnings, slices.Concat(d.oldNodes(view), wrongClocks(clocks), certificates)...)
	return status, nil
}

func (d *Desk) errNoView() error {
	return model.Errorf(model.CodeUnavailable, "node %s has not yet heard from the cluster", d.Self.Name)
}

func nodeName(view *model.View, id model.NodeID) string {
	node, _ := view.Node(id)
	return node.Name
}

func partitionStatus(view *model.View, want model.Partition, group groupStatus) client.PartitionStatus {
	wanted := slices.Concat(want.Voters, want.Learners)
	status := client.PartitionStatus{ID: int(want.ID), Primary: nodeName(view, group.Leader), Copies: []client.CopyStatus{},
		Healthy: group.Leader == want.Primary && !want.Moving() && len(group.Copies) == len(wanted)}
	for _, id := range wanted {
		// Without a primary to ask, a copy is taken to be what it should be.
		has := consensus.CopyStatus{Voting: group.Leader == 0 && slices.Contains(want.Voters, id)}
		if at := slices.IndexFunc(group.Copies, func(c consensus.CopyStatus) bool { return c.ID == id }); at >= 0 {
			has = group.Copies[at]
		}
		status.Healthy = status.Healthy && has.CaughtUp && has.Voting == slices.Contains(want.Voters, id)
		status.Copies = append(status.Copies,
			client.CopyStatus{Node: nodeName(view, id.Node()), Voting: has.Voting, CaughtUp: has.CaughtUp, Behind: has.Behind})
	}
	return status
}

func (d *Desk) groupStatusHere(ctx context.Context, id model.PartitionID) (status groupStatus, err error) {
	err = d.inMember(id, func(member *consensus.Member) {
		if member.Leading() {
			status = groupStatus{Leader: d.Self.ID, Copies: member.Copies()}
		}
	})
	if err == nil && status.Leader == 0 {
		err = loop.ErrNotPrimary
	}
	if err == nil && id != model.TopologyPartition {
		status.Warnings = d.partitionWarnings(ctx, id)
	}
	return status, err
}
