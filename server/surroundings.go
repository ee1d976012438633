package server

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// surroundings is the server as its loops and its desk see it.
type surroundings Server

func (s *surroundings) View() *model.View { return s.view.Load() }

func (s *surroundings) LevelOf(id model.NodeID) model.Level {
	if id == s.self.ID {
		return model.LatestLevel
	}
	// Every member knows the cluster's level.
	return max(s.sessions.levelOf(id), s.view.Load().Level)
}

func (s *surroundings) WallClock() time.Time { return s.config.WallClock() }

func (s *surroundings) DateAt(now time.Time) time.Time {
	if s.clockIsReal {
		return now
	}
	return s.config.WallClock()
}

func (s *surroundings) InTopology(look func(*loop.Topology)) error { return s.topology.call(look) }

func (s *surroundings) InPartition(id model.PartitionID, look func(*loop.Partition)) error {
	if r := (*Server)(s).partition(id); r != nil {
		return r.call(look)
	}
	return errStopping
}

// Placed is repeated by its loop for as long as the view has not heard it.
func (s *surroundings) Placed(p model.Partition) {
	s.running.Go(func() {
		ctx, cancel := context.WithTimeout(s.life, time.Second)
		defer cancel()
		_, _ = s.desk.Propose(ctx, topology.Command{Placed: &p})
	})
}

func (s *surroundings) Failed(partition model.PartitionID, id model.CopyID, err error) {
	(*Server)(s).copyFailed(partition, id, err)
}

func (s *surroundings) Node(id model.NodeID) loop.Link {
	s.uplinks.mu.RLock()
	u := s.uplinks.nodes[id]
	s.uplinks.mu.RUnlock()
	if u != nil {
		if l := u.link.Load(); l != nil {
			return l
		}
	}
	return nil
}

func (s *surroundings) Linked() []model.NodeID {
	s.uplinks.mu.RLock()
	defer s.uplinks.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.uplinks.nodes))
}

// Parents gives a proxy the replicas first, to spare the primary, and spreads proxies over them by their names.
// A node without a copy goes to the primary.
func (s *surroundings) Parents(id model.PartitionID) (parents []loop.Link) {
	if len(s.uplinks.fixed) > 0 {
		return s.routing.table.Load().preferred()
	}
	want, _ := s.view.Load().Partition(id)
	var replicas []model.NodeID
	for _, voter := range want.Voters {
		if voter.Node() != want.Primary {
			replicas = append(replicas, voter.Node())
		}
	}
	if len(replicas) > 1 {
		// A plain sum gives names that are numbered in a row the replicas in turn.
		first := int(id)
		for _, b := range []byte(s.self.Name) {
			first += int(b)
		}
		first %= len(replicas)
		replicas = slices.Concat(replicas[first:], replicas[:first])
	}
	nodes := append(replicas, want.Primary)
	if (*Server)(s).isNode() {
		slices.Reverse(nodes)
	}
	for _, other := range slices.Concat(want.Leaving, want.Learners) {
		nodes = append(nodes, other.Node())
	}
	for _, node := range nodes {
		if l := s.Node(node); l != nil {
			parents = append(parents, l)
		}
	}
	return parents
}

func (s *surroundings) Detour(parent loop.Link) (detour, sideways bool) {
	table := s.routing.table.Load()
	sideways = table.through(parent).Way == proxy.Sideways
	// A proxy that dials the nodes themselves has no order among them.
	secondChoice := len(s.uplinks.fixed) > 0 && slices.Index(table.preferred(), parent) != 0
	return table.Own.Detour || sideways || secondChoice, sideways
}
