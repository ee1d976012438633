package consensus

import (
	"errors"
	"fmt"
	"io"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/storage"
)

const (
	// idleCheckpointTicks is how soon a log that has grown only a little is checkpointed, which frees what is settled.
	idleCheckpointTicks = 10 * ticksInSecond
	// fullCheckpointTicks is the same on a full disk.
	fullCheckpointTicks = ticksInSecond / 4
	// largeLogGrowth is by how much the log may outgrow a large checkpoint before the next.
	largeLogGrowth = 32 << 20
	// offerTicks is how long a checkpoint that a member waits for is kept, so that Raft can come back for it.
	offerTicks = ticksInSecond / 2
)

// checkpointer makes checkpoints, and after each frees the part of the log that neither it nor another member needs.
type checkpointer struct {
	busy bool
	// saved is the checkpoint on the disk.
	saved mark
	// wanted says that a member needs a newer one, and keepUntil is the tick until which that one stays.
	wanted    bool
	keepUntil int
	// grown is what has been applied since the last checkpoint.
	grown     int64
	lastBytes int64
	lastTick  int
	// deferred says that the last compaction left something for other members.
	deferred bool
	// failed says that the last checkpoint found no room.
	failed bool
}

// isDue reports whether the log has grown enough for a checkpoint, or enough time has passed. Only a checkpoint frees the log,
// but each one writes the whole state. So the larger the last one was, the longer the next one waits.
func (c *checkpointer) isDue(now int, leastGrowth int64, diskFull bool) bool {
	pause := idleCheckpointTicks
	if diskFull {
		pause = fullCheckpointTicks
	}
	waitedAPauseForEach := func(bytes int64) bool { return now-c.lastTick >= pause*int(1+c.lastBytes/bytes) }
	switch {
	case c.grown >= max(leastGrowth, min(4*c.lastBytes, c.lastBytes+largeLogGrowth)):
		// Under load, checkpoints so take a fifth of what is written, and up to half if the state is large.
		return true
	case c.grown > c.lastBytes:
		// This one may free more than it writes.
		return waitedAPauseForEach(16 << 20)
	}
	return (c.grown > 0 || c.deferred) && waitedAPauseForEach(1<<20)
}

func (c *checkpointer) tick(m *Member) {
	// While a checkpoint is being sent, it must stay, and none of the log may go anyway.
	if c.isDue(m.ticks, m.CheckpointBytes, m.DiskFull()) && len(m.sending) == 0 && m.ticks >= c.keepUntil {
		c.begin(m)
	}
}

func (c *checkpointer) makeIfWanted(m *Member) {
	if c.wanted && c.saved.conf != m.conf && (!c.failed || m.ticks >= c.keepUntil) {
		c.begin(m)
	}
}

func (c *checkpointer) begin(m *Member) {
	if c.busy || m.cache.floor > m.applied {
		return
	}
	at := m.mark()
	seal := m.DiskFull()
	below := min(m.applied+1, m.placement.oldestNeeded(m))
	c.busy = true
	c.grown = 0
	c.lastTick = m.ticks
	c.deferred = below <= m.applied
	m.Freeze(func(state Frozen) {
		job := &checkpointJob{at: at, state: state, below: below, seal: seal}
		m.Workers.Maintenance.Do(func() { job.err = job.run(m.Dir, m.Log) }, func() { c.finish(m, job) })
	})
}

// checkpointJob saves a checkpoint and then compacts the log, outside the loop.
type checkpointJob struct {
	at    mark
	state Frozen
	below uint64
	seal  bool

	saved      bool
	stateBytes int
	live       []uint64
	err        error
}

func (job *checkpointJob) run(dir *storage.Dir, log *storage.Log) error {
	// An earlier release may have logged the entry that raised the level, and stopped at it.
	if err := dir.RaiseFormat(job.state.Level().Format()); err != nil {
		return err
	}
	err := log.SaveCheckpoint(job.at.index, job.at.term, func(w io.Writer) (err error) {
		job.stateBytes, err = streamCheckpoint(w, job.at.conf, job.state)
		return err
	})
	if err != nil {
		return err
	}
	job.saved = true
	job.live = job.state.Live()
	if job.seal {
		if err := log.Seal(); err != nil {
			return err
		}
	}
	return log.Compact(job.below, job.live)
}

func (c *checkpointer) finish(m *Member, job *checkpointJob) {
	c.busy = false
	c.failed = !job.saved
	c.lastBytes = int64(job.stateBytes)
	if job.saved && job.at.index >= c.saved.index {
		c.saved = job.at
	}
	if c.wanted && (job.err != nil || c.saved.conf == m.conf) {
		c.wanted = false
		c.keepUntil = m.ticks + offerTicks
	}
	switch {
	case errors.Is(job.err, storage.ErrDiskFull):
		c.deferred = true
		m.Logger.Warn("no room for a checkpoint", zap.Error(job.err))
	case job.err != nil:
		m.fail(fmt.Errorf("making a checkpoint: %w", job.err))
	default:
		m.cache.forget(job.live)
	}
}
