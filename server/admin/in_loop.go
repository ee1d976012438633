package admin

import (
	"context"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// latestTopology has every change that was confirmed before the call. It fails unless this node leads the topology
// and a majority shows that it still does, since a leader that was deposed may not know it yet.
func (d *Desk) latestTopology(ctx context.Context) (*topology.Snapshot, error) {
	taken := make(chan *topology.Snapshot, 1)
	if err := d.Host.InTopology(func(t *loop.Topology) { t.Latest(func(s *topology.Snapshot) { taken <- s }) }); err != nil {
		return nil, err
	}
	select {
	case snapshot := <-taken:
		if snapshot == nil {
			return nil, loop.ErrNotPrimary
		}
		return snapshot, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// inMember runs look in the loop of a group, if this node has a copy of it.
func (d *Desk) inMember(partition model.PartitionID, look func(*consensus.Member)) error {
	visit := func(member *consensus.Member) {
		if member != nil {
			look(member)
		}
	}
	if partition == model.TopologyPartition {
		return d.Host.InTopology(func(t *loop.Topology) { visit(t.Member()) })
	}
	return d.Host.InPartition(partition, func(p *loop.Partition) { visit(p.Member()) })
}

// inPrimary runs act in the loop of a partition that this node leads, and waits until that has called done, once.
// After an error, what act writes to may still be written.
func (d *Desk) inPrimary(ctx context.Context, id model.PartitionID, act func(p *loop.Partition, done func(error))) error {
	outcome := make(chan error, 1)
	err := d.Host.InPartition(id, func(p *loop.Partition) {
		if p.Primary() == nil {
			outcome <- loop.ErrNotPrimary
		} else {
			act(p, func(err error) { outcome <- err })
		}
	})
	if err != nil {
		return err
	}
	select {
	case err = <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// readInPrimary runs read in the loop of a partition that this node leads, until that no longer waits for the disk.
// It reads again in the very turn of the wake, before other reads can push the entries out of memory.
func (d *Desk) readInPrimary(ctx context.Context, id model.PartitionID, read func(p *loop.Partition, wake func()) (waiting bool, err error)) error {
	return d.tryInPrimary(ctx, id, func(p *loop.Partition, wake func(), done func(error)) {
		if waiting, err := read(p, wake); err != nil || !waiting {
			done(err)
		}
	})
}

// tryInPrimary is inPrimary for an act that may have to wait for the disk. It is run again, from its start, at each wake.
func (d *Desk) tryInPrimary(ctx context.Context, id model.PartitionID, act func(p *loop.Partition, wake func(), done func(error))) error {
	return d.inPrimary(ctx, id, func(p *loop.Partition, done func(error)) {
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

// asPrimary makes a callback for Submit or WhenStillLeading out of the done of inPrimary.
func asPrimary(done func(error)) func(bool) {
	return func(still bool) {
		if still {
			done(nil)
		} else {
			done(loop.ErrNotPrimary)
		}
	}
}

// confirmPrimary fails in a primary that has been deposed and does not know it, whose state may be old.
func (d *Desk) confirmPrimary(ctx context.Context, id model.PartitionID) error {
	return d.inPrimary(ctx, id, func(p *loop.Partition, done func(error)) { p.Member().WhenStillLeading(asPrimary(done)) })
}

// submitAll calls done when the last of the operations is applied.
func submitAll(p *loop.Partition, ops []replica.Op, done func(error)) {
	if len(ops) == 0 {
		done(nil)
		return
	}
	last := len(ops) - 1
	for _, op := range ops[:last] {
		p.Primary().Submit(op, func(bool) {})
	}
	p.Primary().Submit(ops[last], asPrimary(done))
}
