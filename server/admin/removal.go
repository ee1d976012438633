package admin

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// queuesInBatch bounds the queues of one call between nodes, and so of one entry of the topology's log.
const queuesInBatch = 2000

// removeQueue frees the name first. From then on the view lists the queue as deleted until its partition has dropped it,
// so whichever step is cut short, FinishRemovals takes it up.
func (d *Desk) removeQueue(ctx context.Context, target wire.Aim) (struct{}, error) {
	_, err := d.Propose(ctx, topology.Command{RemoveQueue: &topology.Listed{ID: target.ID, Name: target.Name}})
	if err == nil {
		err = d.finishRemoval(ctx, target.Location)
	}
	return struct{}{}, err
}

// FinishRemovals has the partitions drop the queues that the view lists as deleted, if this node leads the topology.
// A partition that cannot be reached holds up no other, and its queues are still listed the next time.
func (d *Desk) FinishRemovals(ctx context.Context) {
	view := d.Host.View()
	if len(view.Deleted) == 0 || d.viewIfLeading() == nil {
		return
	}
	eachPartition(view, func(id model.PartitionID) {
		for _, queue := range view.Deleted {
			if queue.Partition == id && d.finishRemoval(ctx, queue) != nil {
				return
			}
		}
	})
}

// viewIfLeading is nil unless this node believes that it leads the topology. That is enough to share out chores,
// and not enough for an answer: see latestTopology.
func (d *Desk) viewIfLeading() (view *model.View) {
	_ = d.Host.InTopology(func(t *loop.Topology) {
		if state, leading := t.State(); leading {
			view = state.CurrentView()
		}
	})
	return view
}

func (d *Desk) finishRemoval(ctx context.Context, queue model.Location) error {
	_, err := d.askToChange(ctx, queueChange{Aim: wire.Aim{Location: queue}, Kind: replica.OpDelete})
	if err == nil {
		_, err = d.Propose(ctx, topology.Command{Dropped: queue.ID})
	}
	return err
}

// ForgetRetired frees the names of the idle queues that this node's primaries have deleted. Here the partition goes first,
// since only it can know that a queue is idle, and it lists the queue until the topology has let it go.
func (d *Desk) ForgetRetired(ctx context.Context) {
	view := d.Host.View()
	eachPartition(view, func(id model.PartitionID) {
		if view.Partitions[id].CopyOn(d.Self.ID) == 0 {
			return
		}
		var retired []model.Queue
		_ = d.Host.InPartition(id, func(p *loop.Partition) {
			if p.Primary() != nil {
				retired = p.Primary().State().Retired()
			}
		})
		for batch := range slices.Chunk(retired, queuesInBatch) {
			if d.forget(ctx, id, batch) != nil {
				return
			}
		}
	})
}

func (d *Desk) forget(ctx context.Context, partition model.PartitionID, queues []model.Queue) error {
	var names []topology.Listed
	var ops []replica.Op
	for _, queue := range queues {
		names = append(names, topology.Listed{ID: queue.ID, Name: queue.Name})
		ops = append(ops, replica.Op{Kind: replica.OpForget, Queue: queue.ID})
	}
	if _, err := d.Propose(ctx, topology.Command{Retire: names}); err != nil {
		return err
	}
	return d.inPrimary(ctx, partition, func(p *loop.Partition, done func(error)) { submitAll(p, ops, done) })
}
