package runner

import (
	"cmp"
	"context"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// InTopology runs look on this node's copy of the topology, which may be behind. It fails only when the process is stopping.
func (ls *Loops) InTopology(look func(state *topology.State, leading bool)) error {
	return ls.Topology.Call(func(t *loop.Topology) { look(t.State()) })
}

// InPartition runs look in a partition's loop and waits for it. It fails only when the process is stopping.
func (ls *Loops) InPartition(id model.PartitionID, look func(*loop.Partition)) error {
	return ls.Partition(id).Call(look)
}

// ViewIfLeading is nil unless this node believes that it leads the topology. That is enough to decide who does background work,
// and not enough for an answer: see LatestTopology.
func (ls *Loops) ViewIfLeading() (view *model.View) {
	_ = ls.InTopology(func(state *topology.State, leading bool) {
		if leading {
			view = state.CurrentView()
		}
	})
	return view
}

// LatestTopology has every change that was confirmed before the call. It fails unless this node leads the topology
// and a majority shows that it still does, since a leader that was deposed may not know it yet.
func (ls *Loops) LatestTopology(ctx context.Context) (*topology.Snapshot, error) {
	latest, err := Await(ctx, ls.Topology, (*loop.Topology).Latest)
	if latest == nil {
		return nil, cmp.Or[error](err, loop.ErrNotPrimary)
	}
	return latest, nil
}

// InMember runs look in the loop of a Raft group, if this node has a copy of it.
func (ls *Loops) InMember(partition model.PartitionID, look func(*consensus.Member)) error {
	visit := func(member *consensus.Member) {
		if member != nil {
			look(member)
		}
	}
	if partition == model.TopologyPartition {
		return ls.Topology.Call(func(t *loop.Topology) { visit(t.Member()) })
	}
	return ls.InPartition(partition, func(p *loop.Partition) { visit(p.Member()) })
}

// InPrimary runs act in the loop of a partition that this node leads, and waits until act has called done, once.
// After an error, what act writes to may still be written.
func (ls *Loops) InPrimary(ctx context.Context, id model.PartitionID, act func(p *loop.Partition, done func(error))) error {
	outcome, err := Await(ctx, ls.Partition(id), func(p *loop.Partition, done func(error)) {
		if p.Primary() == nil {
			done(loop.ErrNotPrimary)
		} else {
			act(p, done)
		}
	})
	return cmp.Or(err, outcome)
}

// LookInPrimary is InPrimary for an act that is done when it returns.
func (ls *Loops) LookInPrimary(ctx context.Context, id model.PartitionID, look func(*loop.Partition)) error {
	return ls.InPrimary(ctx, id, func(p *loop.Partition, done func(error)) {
		look(p)
		done(nil)
	})
}

// TryInPrimary is InPrimary for an act that may have to wait for the disk. It is run again, from its start, at each wake.
func (ls *Loops) TryInPrimary(ctx context.Context, id model.PartitionID, act func(p *loop.Partition, wake func(), done func(error))) error {
	return ls.InPrimary(ctx, id, func(p *loop.Partition, done func(error)) {
		var try func()
		try = func() {
			if p.Primary() == nil || ctx.Err() != nil {
				done(loop.ErrNotPrimary)
			} else {
				act(p, try, done)
			}
		}
		try()
	})
}

// ReadInPrimary runs read until it no longer waits for the disk.
// It reads again in the very turn of the wake, before other reads can push the entries out of memory.
func (ls *Loops) ReadInPrimary(ctx context.Context, id model.PartitionID, read func(p *loop.Partition, wake func()) (waiting bool, err error)) error {
	return ls.TryInPrimary(ctx, id, func(p *loop.Partition, wake func(), done func(error)) {
		if waiting, err := read(p, wake); err != nil || !waiting {
			done(err)
		}
	})
}

// ConfirmPrimary fails in a primary that has been deposed and does not know it, whose state may be old.
func (ls *Loops) ConfirmPrimary(ctx context.Context, id model.PartitionID) error {
	return ls.InPrimary(ctx, id, func(p *loop.Partition, done func(error)) { p.Member().WhenStillLeading(AsPrimary(done)) })
}

// AsPrimary makes a callback for Submit or WhenStillLeading out of the done of InPrimary.
func AsPrimary(done func(error)) func(bool) {
	return func(still bool) {
		if still {
			done(nil)
		} else {
			done(loop.ErrNotPrimary)
		}
	}
}
