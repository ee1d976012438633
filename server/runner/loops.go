package runner

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/topology"
)

// UsualCopies is about how many partitions a process has copies of, however large the cluster is. It divides its memory among that many.
const UsualCopies = 6

// Loops is the loops of one process. That of a partition starts when it is first needed.
type Loops struct {
	// Template is the configuration that all loops share. It is set before any is needed.
	Template loop.Config
	// Topology is nil on a proxy.
	Topology    *Runner[*loop.Topology]
	LongestTurn tally.Longest

	proc       *process.Process
	mu         sync.RWMutex
	partitions map[model.PartitionID]*Partition
	closed     bool
}

// New starts no loop.
func New(proc *process.Process) *Loops {
	return &Loops{proc: proc, partitions: map[model.PartitionID]*Partition{}}
}

func configure[Core loop.Core](ls *Loops, r *Runner[Core], id model.PartitionID) loop.Config {
	config := ls.Template
	config.Partition = id
	config.Post = r.Post
	config.Logger = ls.proc.Logger.With(zap.Uint32("partition", uint32(id)))
	if ls.proc.IsNode() {
		config.Workers = r.startWorkers(ls.proc)
	}
	return config
}

// StartTopology starts a node's loop of the topology. Open has the loop to itself before its first turn.
func (ls *Loops) StartTopology(founding *topology.Found, open func(*loop.Topology)) {
	r := newRunner[*loop.Topology](ls.proc)
	r.Core = loop.NewTopology(configure(ls, r, model.TopologyPartition), founding, ls.proc.Publish)
	ls.Topology = r
	open(r.Core)
	ls.proc.Go(func() { r.run(true, &ls.LongestTurn) })
}

// All lists the loops of partitions that have started.
func (ls *Loops) All() []*Partition {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return slices.Collect(maps.Values(ls.partitions))
}

// Find returns nil for a loop that has not started.
func (ls *Loops) Find(id model.PartitionID) *Partition {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return ls.partitions[id]
}

// Partition starts the loop if need be. It returns nil only after Close.
func (ls *Loops) Partition(id model.PartitionID) *Partition {
	if r := ls.Find(id); r != nil {
		return r
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.partitions[id] == nil && !ls.closed {
		r := newRunner[*loop.Partition](ls.proc)
		r.Core = loop.NewPartition(configure(ls, r, id))
		ls.partitions[id] = r
		ls.proc.Go(func() { r.run(ls.proc.IsNode(), &ls.LongestTurn) })
	}
	return ls.partitions[id]
}

// Close lets no further loop start. Those that run end with the process.
func (ls *Loops) Close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
}

// Any runs look in each loop of a partition, one after another, and reports whether it was true in any.
func (ls *Loops) Any(look func(*loop.Partition) bool) (found bool) {
	for _, r := range ls.All() {
		_ = r.Call(func(p *loop.Partition) { found = look(p) || found })
	}
	return found
}

// EachPartition calls visit for all the partitions that hold queues at once, and returns all their errors.
func EachPartition(view *model.View, visit func(model.Partition) error) error {
	ofQueues := view.Partitions[min(1, len(view.Partitions)):]
	return errors.Join(process.Each(ofQueues, visit)...)
}
