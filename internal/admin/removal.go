package admin

import (
	"context"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/topology"
)

// removal asks a primary to drop a queue's messages, or the queue.
type removal struct {
	Queue  wire.Queue `json:"queue"`
	App    string     `json:"app,omitempty"`
	Delete bool       `json:"delete,omitempty"`
}

func (d *Desk) purge(ctx context.Context, purge client.Purge) (struct{}, error) {
	queue, err := d.findQueue(ctx, purge.Queue)
	if err != nil {
		return struct{}{}, err
	}
	if queue.Domain.Mode == wire.Broadcast {
		return struct{}{}, wire.Errorf(wire.CodeInvalid, "%s is a broadcast queue, and stores nothing to purge", queue.Name)
	}
	return Ask[struct{}](ctx, d.primaryOf(queue.Partition), methodRemove, removal{Queue: queue, App: purge.App})
}

// removeQueue frees the name first. From then on the view lists the queue as deleted until its partition has dropped it,
// so whichever step is cut short, FinishRemovals takes it up.
func (d *Desk) removeQueue(ctx context.Context, named wire.Named) (struct{}, error) {
	queue, err := d.findQueue(ctx, named.Name)
	if err == nil {
		_, err = d.Propose(ctx, topology.Command{RemoveQueue: &queue})
	}
	if err == nil {
		err = d.finishRemoval(ctx, queue)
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
		_ = d.finishRemoval(ctx, wire.Queue{ID: deleted[i].ID, Partition: deleted[i].Partition})
	}
}

func (d *Desk) finishRemoval(ctx context.Context, queue wire.Queue) error {
	_, err := Ask[struct{}](ctx, d.primaryOf(queue.Partition), methodRemove, removal{Queue: queue, Delete: true})
	if err == nil {
		_, err = d.Propose(ctx, topology.Command{Dropped: queue.ID})
	}
	return err
}

func (d *Desk) removeHere(ctx context.Context, r removal) (struct{}, error) {
	outcome := make(chan error, 1)
	err := d.Host.InPartition(r.Queue.Partition, func(p *loop.Partition) {
		if p.Primary() == nil {
			outcome <- loop.ErrNotPrimary
			return
		}
		op := replica.Op{Kind: replica.OpPurge, Queue: r.Queue.ID}
		if r.Delete {
			op.Kind = replica.OpDelete
		} else if op.App = p.Primary().AppNamed(r.Queue.ID, r.App); op.App == 0 && r.App != "" {
			outcome <- wire.Errorf(wire.CodeNotFound, "queue %s has no app %.140q: see \"ramify queue info\"", r.Queue.Name, r.App)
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
