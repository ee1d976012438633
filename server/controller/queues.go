package controller

import (
	"context"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
)

// RemoveQueue frees the name first. From then on the view lists the queue as deleted until its partition has dropped it,
// so whichever step is cut short, finishRemovals takes it up.
func (c *Controller) RemoveQueue(ctx context.Context, target wire.Aim) error {
	if _, err := c.calls.Propose(ctx, topology.Command{RemoveQueue: &topology.Listed{ID: target.ID, Name: target.Name}}); err != nil {
		return err
	}
	return c.finishRemoval(ctx, target.Location)
}

// finishRemovals has the partitions drop the queues that the view lists as deleted, if this node leads the topology.
// A partition that cannot be reached holds up no other, and its queues are still listed the next time.
func (c *Controller) finishRemovals(ctx context.Context) {
	view := c.proc.View()
	if len(view.Deleted) == 0 || c.loops.ViewIfLeading() == nil {
		return
	}
	_ = runner.EachPartition(view, func(p model.Partition) error {
		for _, queue := range view.Deleted {
			if queue.Partition != p.ID {
				continue
			}
			if err := c.finishRemoval(ctx, queue); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *Controller) finishRemoval(ctx context.Context, queue model.Location) error {
	if err := c.calls.ChangeQueue(ctx, calls.QueueChange{Aim: wire.Aim{Location: queue}, Kind: replica.OpDelete}); err != nil {
		return err
	}
	_, err := c.calls.Propose(ctx, topology.Command{Dropped: queue.ID})
	return err
}

// forgetRetired frees the names of the idle queues that this node's primaries have deleted. Here the partition goes first,
// since only it can know that a queue is idle, and it lists the queue until the topology has let it go.
func (c *Controller) forgetRetired(ctx context.Context) {
	_ = runner.EachPartition(c.proc.View(), func(partition model.Partition) error {
		if partition.CopyOn(c.proc.Self.ID) == 0 {
			return nil
		}
		var retired []model.Queue
		_ = c.loops.LookInPrimary(ctx, partition.ID, func(p *loop.Partition) { retired = p.Primary().State().Retired() })
		for batch := range slices.Chunk(retired, queuesInBatch) {
			if err := c.forget(ctx, partition.ID, batch); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *Controller) forget(ctx context.Context, partition model.PartitionID, queues []model.Queue) error {
	var names []topology.Listed
	var ops []replica.Op
	for _, queue := range queues {
		names = append(names, topology.Listed{ID: queue.ID, Name: queue.Name})
		ops = append(ops, replica.Op{Kind: replica.OpForget, Queue: queue.ID})
	}
	if _, err := c.calls.Propose(ctx, topology.Command{Retire: names}); err != nil {
		return err
	}
	return c.loops.InPrimary(ctx, partition, func(p *loop.Partition, done func(error)) { submitAll(p, ops, done) })
}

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
