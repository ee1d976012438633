package admin

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// A queue is made in the topology, and its partition hears of it when it is opened there. If its maker goes away
// in between it is a stray, which no partition would ever find idle.

// rollCall is queues that a partition should have, as of a view.
type rollCall struct {
	Partition model.PartitionID `json:"partition"`
	View      uint64            `json:"view"`
	Queues    []topology.Listed `json:"queues"`
}

// AdoptStrays makes sure that the partitions know the queues that were made since it last did, if this node leads
// the topology. Only one goroutine may call it.
func (d *Desk) AdoptStrays(ctx context.Context) {
	latest, err := d.latestTopology(ctx)
	if err != nil || latest.LastQueue <= d.adopted {
		return
	}
	view, made := latest.View, latest.MadeAfter(d.adopted)
	var missed atomic.Bool
	eachPartition(view, func(id model.PartitionID) {
		for batch := range slices.Chunk(made[id], queuesInBatch) {
			if _, err := Ask[struct{}](ctx, d.primaryOf(id), methodAdopt, rollCall{id, view.Version, batch}); err != nil {
				missed.Store(true)
				return
			}
		}
	})
	if !missed.Load() {
		d.adopted = latest.LastQueue
	}
}

func (d *Desk) adoptHere(ctx context.Context, roll rollCall) (struct{}, error) {
	view := d.Host.View()
	if view.Version < roll.View {
		return struct{}{}, model.Errorf(model.CodeUnavailable, "node %s has an older view", d.Self.Name)
	}
	return struct{}{}, d.inPrimary(ctx, roll.Partition, func(p *loop.Partition, done func(error)) {
		var ops []replica.Op
		for _, queue := range roll.Queues {
			if state := p.Primary().State(); state.Queue(queue.ID) != nil || state.Deleted(queue.ID) {
				continue
			}
			name, _, _ := strings.Cut(queue.Name, "/")
			if domain, exists := view.Domain(name); exists {
				ops = append(ops, replica.Op{Kind: replica.OpDeclare, Queue: queue.ID,
					Declared: &model.Queue{ID: queue.ID, Name: queue.Name, Partition: roll.Partition, Domain: domain}})
			}
		}
		submitAll(p, ops, done)
	})
}
