package server

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
)

// A process has copies of about this many partitions, however large the cluster is, and divides its memory among them.
const usualCopies = 6

type partitionRunner = runner[*loop.Partition]

// partitions is a process's loops, each started when it is first needed.
type partitions struct {
	mu      sync.RWMutex
	runners map[model.PartitionID]*partitionRunner
	closed  bool
}

func (ps *partitions) all() []*partitionRunner {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	return slices.Collect(maps.Values(ps.runners))
}

func (ps *partitions) find(id model.PartitionID) *partitionRunner {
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
func (s *Server) partition(id model.PartitionID) *partitionRunner {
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
			ps.runners = map[model.PartitionID]*partitionRunner{}
		}
		ps.runners[id] = r
		s.running.Go(r.run)
	}
	return ps.runners[id]
}

// loopConfig gives a quarter of the memory to caches and at most an eighth to puts, which also draw on the budget.
func loopConfig[Core loop.Core](r *runner[Core], id model.PartitionID) loop.Config {
	s := r.server
	share := int(s.config.memory() / usualCopies)
	config := loop.Config{Partition: id, Self: s.self.ID, Dir: s.dir, SegmentBytes: s.segmentBytes,
		CacheBytes: share / 4, PutBytes: share / 8, Memory: s.budget, Process: (*surroundings)(s), Post: r.post,
		Logger: s.logger.With(zap.Uint32("partition", uint32(id)))}
	config.Sizes = cmp.Or(s.config.Sizes, loop.DefaultSizes)
	if s.isNode() {
		config.Sizes.Primary.TrimBytes = s.segmentBytes
		config.Workers = r.workers()
	}
	return config
}
