package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

// copyFailed has a damaged or forgetful copy replaced from its peers. It stops the node if the copy has no peer,
// and after a failed write or sync, when nothing that the disk says can be trusted until it is opened again.
func (s *Server) copyFailed(partition model.PartitionID, id model.CopyID, cause error) {
	if s.life.Err() != nil {
		return
	}
	cause = fmt.Errorf("partition %d: %w", partition, cause)
	if errors.Is(cause, consensus.ErrContradicted) {
		s.setAside(contradictedCopy{partition, id}, cause)
		return
	}
	want, known := s.view.Load().Partition(partition)
	alone := slices.Equal(want.Voters, []model.CopyID{id})
	if !known {
		// Until there are three nodes, the oldest is the only voter.
		seeds := s.record.snapshot().Seeds
		alone = len(seeds) < 3 && !slices.ContainsFunc(seeds, func(n model.Node) bool { return n.ID < s.self.ID })
	}
	// A forgetful copy has heard from a leader, whatever its old view says of its peers.
	if _, damaged := errors.AsType[*storage.CorruptError](cause); (!damaged || alone) && !errors.Is(cause, consensus.ErrForgetful) {
		s.fail(cause)
		return
	}
	if _, begun := s.repairs.LoadOrStore(topology.Renew{Partition: partition, Damaged: id}, true); !begun {
		s.logger.Error("a copy is damaged, and will be replaced from its peers", zap.Error(cause))
		s.running.Go(func() {
			if err := s.replace(partition, id); err != nil && s.life.Err() == nil {
				s.fail(fmt.Errorf("%w; it cannot be replaced: %w", cause, err))
			}
		})
	}
}

// contradictedCopy has entries that its group has lost.
type contradictedCopy struct {
	Partition model.PartitionID `json:"partition"`
	Copy      model.CopyID      `json:"copy"`
}

// setAside keeps such a copy stopped and its files as they are, through restarts too, until an operator has decided.
func (s *Server) setAside(c contradictedCopy, cause error) {
	s.logger.Error("a copy has stopped, and keeps its files: see \"ramify status\"", zap.Error(cause))
	s.running.Go(func() {
		if err := s.record.update(func(r *nodeRecord) { r.Contradicted = append(slices.Clone(r.Contradicted), c) }); err != nil {
			s.fail(fmt.Errorf("%w; that cannot be recorded: %w", cause, err))
		}
	})
}

func (s *surroundings) Contradicted(partition model.PartitionID, id model.CopyID) bool {
	return slices.Contains(s.record.current.Load().Contradicted, contradictedCopy{partition, id})
}

// replace asks for a new copy until it has one. The next view brings that of a partition;
// the topology's cannot come that way, so the node's record keeps track of it.
func (s *Server) replace(partition model.PartitionID, damaged model.CopyID) error {
	isTopology := partition == model.TopologyPartition
	if isTopology {
		if err := s.record.update(func(r *nodeRecord) { r.TopologyDamaged = true }); err != nil {
			return err
		}
	}
	renewed, err := s.insist(topology.Command{Renew: &topology.Renew{Partition: partition, Damaged: damaged}})
	if err != nil {
		return err
	}
	if !isTopology {
		return s.keepReplaced(topology.Renew{Partition: partition, Damaged: damaged})
	}
	if renewed.Copy == 0 || renewed.Copy == damaged {
		return errFormerMember(s.self.Name)
	}
	if err := s.record.update(func(r *nodeRecord) { r.TopologySerial, r.TopologyDamaged = renewed.Copy.Serial(), false }); err != nil {
		return err
	}
	stopping := s.topology.call(func(t *loop.Topology) { err = t.Open(renewed.Copy) })
	return errors.Join(err, stopping)
}

// keepReplaced watches a damaged copy until the view has let it go. One that was already leaving was not replaced,
// and is wanted again if the node that it was moving to goes down.
func (s *Server) keepReplaced(renew topology.Renew) error {
	for {
		want, _ := s.view.Load().Partition(renew.Partition)
		if !slices.Contains(want.All(), renew.Damaged) {
			return nil
		}
		if !slices.Contains(want.Leaving, renew.Damaged) {
			if _, err := s.insist(topology.Command{Renew: &renew}); err != nil {
				return err
			}
		}
		select {
		case <-time.After(time.Second):
		case <-s.life.Done():
			return nil
		}
	}
}

// insist proposes a command until the topology has applied or refused it.
func (s *Server) insist(command topology.Command) (topology.Result, error) {
	propose := func(ctx context.Context) (topology.Result, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return s.desk.Propose(ctx, command)
	}
	return link.Retry(s.life, propose, func(err error) bool { return !model.Final(err) })
}

func errFormerMember(name string) error {
	return model.Errorf(model.CodeForbidden, "node %s is no longer a member of its cluster: to use it again, empty its data directory and join", name)
}
