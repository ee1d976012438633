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

func (j *checkpointer) tick(m *Member) {
	// Checkpoints may take a fifth of what is written, and no more, however large the state is.
	full := j.grown >= max(m.CheckpointBytes, 4*j.lastBytes)
	pause := idleCheckpointTicks
	if m.DiskFull() {
		pause = fullCheckpointTicks
	}
	idle := (j.grown > 0 || j.deferred) && m.ticks-j.lastTick >= pause*int(1+j.lastBytes>>20)
	// While a checkpoint is being sent, it must stay, and none of the log may go anyway.
	if (full || idle) && len(m.sending) == 0 && m.ticks >= j.keepUntil {
		j.make(m)
	}
}

func (j *checkpointer) makeIfWanted(m *Member) {
	if j.wanted && j.saved.conf != m.conf && (!j.failed || m.ticks >= j.keepUntil) {
		j.make(m)
	}
}

// offer returns the checkpoint that a member can be sent. One that does not name the member would be ignored.
func (j *checkpointer) offer(m *Member) (saved mark, ok bool) {
	ok = !j.busy && j.saved.conf == m.conf
	j.wanted = !ok
	return j.saved, ok
}

func (j *checkpointer) make(m *Member) {
	if j.busy || m.cache.floor > m.applied {
		return
	}
	at, seal := m.mark(), m.DiskFull()
	below := min(m.applied+1, m.placement.oldestNeeded(m))
	j.busy, j.grown, j.lastTick, j.deferred = true, 0, m.ticks, below <= m.applied
	m.Freeze(func(state Frozen) {
		c := &checkpointJob{at: at, state: state, below: below, seal: seal}
		m.Workers.Maintenance.Do(func() { c.err = c.run(m.Dir, m.Log) }, func() { j.finish(m, c) })
	})
}

// checkpointJob is one job of the checkpointer's, outside the loop.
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

func (c *checkpointJob) run(dir *storage.Dir, log *storage.Log) error {
	// An earlier release may have logged the entry that raised the level, and stopped at it.
	if err := dir.RaiseFormat(c.state.Level().Format()); err != nil {
		return err
	}
	err := log.SaveCheckpoint(c.at.index, c.at.term, func(w io.Writer) (err error) {
		c.stateBytes, err = streamCheckpoint(w, c.at.conf, c.state)
		return err
	})
	if err != nil {
		return err
	}
	c.saved, c.live = true, c.state.Live()
	if c.seal {
		if err := log.Seal(); err != nil {
			return err
		}
	}
	return log.Compact(c.below, c.live)
}

func (j *checkpointer) finish(m *Member, c *checkpointJob) {
	j.busy, j.failed, j.lastBytes = false, !c.saved, int64(c.stateBytes)
	if c.saved && c.at.index >= j.saved.index {
		j.saved = c.at
	}
	if j.wanted && (c.err != nil || j.saved.conf == m.conf) {
		j.wanted, j.keepUntil = false, m.ticks+offerTicks
	}
	switch {
	case errors.Is(c.err, storage.ErrDiskFull):
		j.deferred = true
		m.Logger.Warn("no room for a checkpoint", zap.Error(c.err))
	case c.err != nil:
		m.fail(fmt.Errorf("making a checkpoint: %w", c.err))
	default:
		m.cache.forget(c.live)
	}
}
