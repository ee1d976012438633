package server

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/topology"
)

// A process has copies of about this many partitions, however large the cluster is, and divides its memory among them.
const usualCopies = 6

type partitionRunner = runner[*loop.Partition]

// partitions is a process's loops, each started when it is first needed.
type partitions struct {
	mu      sync.RWMutex
	runners map[wire.PartitionID]*partitionRunner
	closed  bool
}

func (ps *partitions) all() []*partitionRunner {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return slices.Collect(maps.Values(ps.runners))
}

func (ps *partitions) find(id wire.PartitionID) *partitionRunner {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return ps.runners[id]
}

func (ps *partitions) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.closed = true
}

// partition returns nil only when the server is stopping.
func (s *Server) partition(id wire.PartitionID) *partitionRunner {
	ps := &s.partitions
	if r := ps.find(id); r != nil {
		return r
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.runners[id] == nil && !ps.closed {
		r := newRunner[*loop.Partition](s)
		r.core = loop.NewPartition(loopConfig(r, id))
		if ps.runners == nil {
			ps.runners = map[wire.PartitionID]*partitionRunner{}
		}
		ps.runners[id] = r
		s.running.Go(r.run)
	}
	return ps.runners[id]
}

// loopConfig gives a quarter of the memory to caches and an eighth to puts. Links and the collector need the rest.
func loopConfig[Core loop.Core](r *runner[Core], id wire.PartitionID) loop.Config {
	s := r.server
	share := int(cmp.Or(s.config.Memory, defaultMemory) / usualCopies)
	config := loop.Config{Partition: id, Self: s.self.ID, Dir: s.dir, SegmentBytes: s.segmentBytes,
		CacheBytes: share / 4, PutBytes: share / 8, Surroundings: (*surroundings)(s), Post: r.post,
		Logger: s.logger.With(zap.Uint32("partition", uint32(id)))}
	if s.dir != nil {
		config.Workers = r.workers()
	}
	return config
}

// publish takes a view, unless a later one is known.
func (s *Server) publish(view *wire.View) {
	for known := s.view.Load(); view.After(known); known = s.view.Load() {
		if s.view.CompareAndSwap(known, view) {
			select {
			case s.viewChanged <- struct{}{}:
			default:
			}
		}
	}
}

func (s *Server) followViews() {
	for {
		select {
		case <-s.viewChanged:
		case <-s.life.Done():
			return
		}
		view := s.view.Load()
		s.directory.clear()
		s.linkTo(view)
		s.sessions.tell(view)
		if s.dir == nil {
			continue
		}
		if view.Former(s.self.ID) {
			s.fail(errFormerMember(s.self.Name))
		}
		s.placeCopies(view)
		if err := s.record.update(func(r *nodeRecord) { r.Seeds = view.Nodes }); err != nil {
			s.logger.Warn("the list of nodes was not saved", zap.Error(err))
		}
		s.refreshAdminToken(view)
	}
}

// placeCopies opens the node's copies, all at once.
func (s *Server) placeCopies(view *wire.View) {
	var placing sync.WaitGroup
	for _, want := range view.Partitions {
		if want.ID == wire.TopologyPartition {
			continue
		}
		placing.Go(func() {
			_ = (*surroundings)(s).InPartition(want.ID, func(p *loop.Partition) {
				if err := p.SetView(view); err != nil {
					s.copyFailed(want.ID, want.CopyOn(s.self.ID), err)
				}
			})
		})
	}
	placing.Wait()
}

// surroundings is the server as its loops and its desk see it.
type surroundings Server

func (s *surroundings) View() *wire.View { return s.view.Load() }

// PutRefusal does not wait for the next look at a disk that has filled since the last.
func (s *surroundings) PutRefusal() *wire.Error {
	if s.reserve.Spent() {
		return loop.DiskFull(s.self.Name)
	}
	return s.putRefusal.Load()
}

func (s *surroundings) InTopology(look func(*loop.Topology)) error { return s.topology.call(look) }

func (s *surroundings) InPartition(id wire.PartitionID, look func(*loop.Partition)) error {
	if r := (*Server)(s).partition(id); r != nil {
		return r.call(look)
	}
	return errStopping
}

// Placed is repeated by its loop for as long as the view has not heard it.
func (s *surroundings) Placed(p wire.Partition) {
	s.running.Go(func() {
		ctx, cancel := context.WithTimeout(s.life, time.Second)
		defer cancel()
		_, _ = s.desk.Propose(ctx, topology.Command{Placed: &p})
	})
}

func (s *surroundings) Failed(partition wire.PartitionID, id wire.CopyID, err error) {
	(*Server)(s).copyFailed(partition, id, err)
}
