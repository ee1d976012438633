package controller

import (
	"context"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
)

// A queue is made in the topology, and its partition hears of it when it is opened there. If its maker goes away
// in between it is a stray, which no partition would ever find idle.

// expectedQueues is queues that a partition should have, as of a view.
type expectedQueues struct {
	Partition model.PartitionID `json:"partition"`
	View      uint64            `json:"view"`
	Queues    []topology.Listed `json:"queues"`
}

// adoptStrays makes sure that the partitions know the queues that were made since it last did, if this node leads the topology.
func (c *Controller) adoptStrays(ctx context.Context) {
	latest, err := c.loops.LatestTopology(ctx)
	if err != nil || latest.LastQueue <= c.adopted {
		return
	}
	made := latest.MadeAfter(c.adopted)
	missed := runner.EachPartition(latest.View, func(p model.Partition) error {
		for batch := range slices.Chunk(made[p.ID], queuesInBatch) {
			if err := rpc.Tell(ctx, c.calls.PrimaryOf(p.ID), methodAdopt, expectedQueues{p.ID, latest.View.Version, batch}); err != nil {
				return err
			}
		}
		return nil
	})
	if missed == nil {
		c.adopted = latest.LastQueue
	}
}

func (c *Controller) adoptHere(ctx context.Context, expected expectedQueues) (struct{}, error) {
	view := c.proc.View()
	if view.Version < expected.View {
		return struct{}{}, model.Errorf(model.CodeUnavailable, "node %s has an older view", c.proc.Self.Name)
	}
	return struct{}{}, c.loops.InPrimary(ctx, expected.Partition, func(p *loop.Partition, done func(error)) {
		var ops []replica.Op
		for _, queue := range expected.Queues {
			if state := p.Primary().State(); state.Queue(queue.ID) != nil || state.Deleted(queue.ID) {
				continue
			}
			name, _, _ := strings.Cut(queue.Name, "/")
			if domain, exists := view.Domain(name); exists {
				ops = append(ops, replica.Op{Kind: replica.OpDeclare, Queue: queue.ID,
					Declared: &model.Queue{ID: queue.ID, Name: queue.Name, Partition: expected.Partition, Domain: domain}})
			}
		}
		submitAll(p, ops, done)
	})
}
