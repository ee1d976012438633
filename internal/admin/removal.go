package admin

import (
	"context"

	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/topology"
)

// removal is a wire.Removal on its way to a primary.
type removal struct {
	wire.Removal
	Delete bool `json:"delete,omitempty"`
}

func (d *Desk) askToRemove(ctx context.Context, r removal) (struct{}, error) {
	if _, known := d.Host.View().Partition(r.Partition); !known || r.Partition == wire.TopologyPartition {
		return struct{}{}, loop.ErrNotPrimary
	}
	return Ask[struct{}](ctx, d.primaryOf(r.Partition), methodRemove, r)
}

func (d *Desk) purge(ctx context.Context, r wire.Removal) (struct{}, error) {
	return d.askToRemove(ctx, removal{Removal: r})
}

// removeQueue frees the name first. From then on the view lists the queue as deleted until its partition has dropped it,
// so whichever step is cut short, FinishRemovals takes it up.
func (d *Desk) removeQueue(ctx context.Context, r wire.Removal) (struct{}, error) {
	_, err := d.Propose(ctx, topology.Command{RemoveQueue: &wire.Queue{ID: r.ID, Name: r.Name}})
	if err == nil {
		err = d.finishRemoval(ctx, r.Location)
	}
	return struct{}{}, err
}

// FinishRemovals has the partitions drop the queues that the view lists as deleted, if this node leads the topology.
func (d *Desk) FinishRemovals(ctx context.Context) {
	deleted, leading := d.Host.View().Deleted, false
	if len(deleted) > 0 {
		_ = d.Host.InTopology(func(t *loop.Topology) { _, leading = t.State() })
	}
	for i := 0; leading && i < len(deleted); i++ {
		// One that fails is still listed the next time.
		_ = d.finishRemoval(ctx, deleted[i])
	}
}

func (d *Desk) finishRemoval(ctx context.Context, queue wire.Location) error {
	_, err := d.askToRemove(ctx, removal{wire.Removal{Location: queue}, true})
	if err == nil {
		_, err = d.Propose(ctx, topology.Command{Dropped: queue.ID})
	}
	return err
}

func (d *Desk) removeHere(ctx context.Context, r removal) (struct{}, error) {
	outcome := make(chan error, 1)
	err := d.Host.InPartition(r.Partition, func(p *loop.Partition) {
		if p.Primary() == nil {
			outcome <- loop.ErrNotPrimary
			return
		}
		op := replica.Op{Kind: replica.OpPurge, Queue: r.ID, Through: r.Through}
		if r.Delete {
			op.Kind = replica.OpDelete
		} else if op.App = p.Primary().AppNamed(r.ID, r.App); op.App == 0 && r.App != "" {
			outcome <- wire.Errorf(wire.CodeNotFound, "queue %s has no app %.140q: see \"ramify queue info\"", r.Name, r.App)
			return
		}
		p.Primary().Submit(op, func(applied bool) {
			if applied {
				outcome <- nil
			} else {
				outcome <- loop.ErrNotPrimary
			}
		})
	})
	if err != nil {
		return struct{}{}, err
	}
	select {
	case err = <-outcome:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return struct{}{}, err
}
