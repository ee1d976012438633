package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

// Copies opens the copies that a node should have, and has those that fail replaced. It is safe to share.
type Copies struct {
	proc    *process.Process
	loops   *runner.Loops
	cluster Cluster
	store   *Store
	// repairs has, as a topology.Renew, each damaged copy that is being replaced.
	repairs sync.Map
}

// NewCopies opens nothing yet.
func NewCopies(proc *process.Process, loops *runner.Loops, cluster Cluster, store *Store) *Copies {
	return &Copies{proc: proc, loops: loops, cluster: cluster, store: store}
}

// Open opens the node's copy of the topology and all that this lists, and returns the view that it has.
func (c *Copies) Open() (view *model.View) {
	record := c.store.Get()
	c.loops.StartTopology(record.firstCommand(c.proc), func(t *loop.Topology) {
		var damage error = &storage.CorruptError{Path: "the topology", Reason: "that was found in an earlier run"}
		if !record.TopologyDamaged {
			damage = t.Open(record.TopologyCopy())
		}
		if damage != nil {
			c.Failed(model.TopologyPartition, record.TopologyCopy(), damage)
		} else {
			c.proc.Publish(t.CurrentView())
		}
		view = c.proc.View()
		c.Place(view)
	})
	return view
}

// Place has all partitions open or close their copies as a view says, and waits for that.
func (c *Copies) Place(view *model.View) {
	_ = runner.EachPartition(view, func(want model.Partition) error {
		return c.loops.InPartition(want.ID, func(p *loop.Partition) {
			if err := p.SetView(view); err != nil {
				c.Failed(want.ID, want.CopyOn(c.proc.Self.ID), err)
			}
		})
	})
}

// Placed tells the topology that a group is where it should be. It tries once, since the loop repeats it until the view shows it.
func (c *Copies) Placed(p model.Partition) {
	c.proc.Go(func() {
		ctx, cancel := context.WithTimeout(c.proc.Context(), time.Second)
		defer cancel()
		_, _ = c.cluster.Propose(ctx, topology.Command{Placed: &p})
	})
}

// Failed has a damaged or forgetful copy replaced from its peers. It stops the node if the copy has no peer,
// and after a failed write or sync, when nothing that the disk says can be trusted until it is opened again.
func (c *Copies) Failed(partition model.PartitionID, id model.CopyID, cause error) {
	if c.proc.Context().Err() != nil {
		return
	}
	cause = fmt.Errorf("partition %d: %w", partition, cause)
	_, damaged := errors.AsType[*storage.CorruptError](cause)
	switch {
	case errors.Is(cause, consensus.ErrContradicted):
		c.setAside(ContradictedCopy{partition, id}, cause)
	// A forgetful copy has heard from a leader, whatever its old view says of its peers.
	case errors.Is(cause, consensus.ErrForgetful), damaged && !c.isOnlyVoter(partition, id):
		c.startRepair(topology.Renew{Partition: partition, Damaged: id}, cause)
	default:
		c.proc.Fail(cause)
	}
}

func (c *Copies) isOnlyVoter(partition model.PartitionID, id model.CopyID) bool {
	if want, known := c.proc.View().Partition(partition); known {
		return slices.Equal(want.Voters, []model.CopyID{id})
	}
	// Until there are three nodes, the oldest is the only voter.
	seeds := c.store.Get().Seeds
	return len(seeds) < 3 && !slices.ContainsFunc(seeds, func(n model.Node) bool { return n.ID < c.proc.Self.ID })
}

// setAside keeps a contradicted copy stopped and its files as they are, through restarts too, until an operator has decided.
func (c *Copies) setAside(aside ContradictedCopy, cause error) {
	c.proc.Logger.Error("a copy has stopped, and keeps its files: see \"ramify status\"", zap.Error(cause))
	c.proc.Go(func() {
		if err := c.store.Update(func(r *Record) { r.Contradicted = append(slices.Clone(r.Contradicted), aside) }); err != nil {
			c.proc.Fail(fmt.Errorf("%w; that cannot be recorded: %w", cause, err))
		}
	})
}

// Contradicted reports whether a copy has been set aside.
func (c *Copies) Contradicted(partition model.PartitionID, id model.CopyID) bool {
	return slices.Contains(c.store.current.Load().Contradicted, ContradictedCopy{partition, id})
}

func (c *Copies) startRepair(renew topology.Renew, cause error) {
	if _, begun := c.repairs.LoadOrStore(renew, true); begun {
		return
	}
	c.proc.Logger.Error("a copy is damaged, and will be replaced from its peers", zap.Error(cause))
	replace := c.replacePartition
	if renew.Partition == model.TopologyPartition {
		replace = c.replaceTopology
	}
	c.proc.Go(func() {
		if err := replace(renew); err != nil && c.proc.Context().Err() == nil {
			c.proc.Fail(fmt.Errorf("%w; it cannot be replaced: %w", cause, err))
		}
	})
}

// replaceTopology keeps track of the new copy in the node's record, since no view can bring it.
func (c *Copies) replaceTopology(renew topology.Renew) error {
	if err := c.store.Update(func(r *Record) { r.TopologyDamaged = true }); err != nil {
		return err
	}
	renewed, err := c.cluster.Insist(topology.Command{Renew: &renew})
	if err != nil {
		return err
	}
	if renewed.Copy == 0 || renewed.Copy == renew.Damaged {
		return process.ErrFormerMember(c.proc.Self.Name)
	}
	err = c.store.Update(func(r *Record) {
		r.TopologySerial = renewed.Copy.Serial()
		r.TopologyDamaged = false
	})
	if err != nil {
		return err
	}
	stopping := c.loops.Topology.Call(func(t *loop.Topology) { err = t.Open(renewed.Copy) })
	return errors.Join(err, stopping)
}

// replacePartition asks for a new copy, which the next view brings, and watches the damaged one until the view has let it go.
// One that was already leaving was not replaced, and is wanted again if the node that it was moving to goes down.
func (c *Copies) replacePartition(renew topology.Renew) error {
	if _, err := c.cluster.Insist(topology.Command{Renew: &renew}); err != nil {
		return err
	}
	for {
		want, _ := c.proc.View().Partition(renew.Partition)
		if !slices.Contains(want.All(), renew.Damaged) {
			return nil
		}
		if !slices.Contains(want.Leaving, renew.Damaged) {
			if _, err := c.cluster.Insist(topology.Command{Renew: &renew}); err != nil {
				return err
			}
		}
		select {
		case <-time.After(time.Second):
		case <-c.proc.Context().Done():
			return nil
		}
	}
}
