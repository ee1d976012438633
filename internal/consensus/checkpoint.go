package consensus

import (
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
)

// idleCheckpointTicks is how soon a log that has grown only a little is checkpointed, which frees what is settled.
const idleCheckpointTicks = 10 * ticksInSecond

// checkpoint: | voters | learners | outgoing voters | next learners | auto-leave | the machine's state |
func encodeCheckpoint(conf *pb.ConfState, state []byte) []byte {
	var e wire.Encoder
	for _, ids := range [][]uint64{conf.Voters, conf.Learners, conf.VotersOutgoing, conf.LearnersNext} {
		wire.EncodeList(&e, ids, e.Uint)
	}
	e.Bool(conf.GetAutoLeave())
	e.Sized(state)
	return e.Bytes()
}

func decodeCheckpoint(data []byte) (conf *pb.ConfState, state []byte, err error) {
	if len(data) == 0 {
		return &pb.ConfState{AutoLeave: new(false)}, nil, nil
	}
	d := wire.NewDecoder(data)
	ids := func() []uint64 { return wire.DecodeList(d, d.Uint) }
	conf = &pb.ConfState{Voters: ids(), Learners: ids(), VotersOutgoing: ids(), LearnersNext: ids(), AutoLeave: new(d.Bool())}
	if state = d.Sized(); d.Err() != nil {
		return nil, nil, fmt.Errorf("the checkpoint cannot be read: %w", d.Err())
	}
	return conf, state, nil
}

func checkpointOf(snapshot *pb.Snapshot) *storage.Checkpoint {
	return &storage.Checkpoint{Index: snapshot.GetMetadata().GetIndex(), Term: snapshot.GetMetadata().GetTerm(), Data: snapshot.GetData()}
}

func (m *Member) restore(checkpoint storage.Checkpoint) error {
	conf, state, err := decodeCheckpoint(checkpoint.Data)
	if err != nil {
		return err
	}
	m.conf, m.applied, m.appliedTerm = conf, checkpoint.Index, checkpoint.Term
	m.janitor.grown = 0
	return m.Machine.Restore(state)
}

// janitor makes checkpoints, and after each frees the part of the log that neither it nor another member needs.
type janitor struct {
	busy bool
	// grown is what has been applied since the last checkpoint.
	grown     int64
	lastBytes int64
	lastTick  int
	// deferred says that the last compaction left something for other members.
	deferred bool
}

func (j *janitor) tick(m *Member) {
	// Checkpoints may take a fifth of what is written, and no more, however large the state is.
	full := j.grown >= max(m.CheckpointBytes, 4*j.lastBytes)
	idle := (j.grown > 0 || j.deferred) && m.ticks-j.lastTick >= idleCheckpointTicks*int(1+j.lastBytes>>20)
	if j.busy || !full && !idle || m.cache.floor > m.applied {
		return
	}
	state, live := m.Machine.Checkpoint(), m.Machine.Live()
	checkpoint := storage.Checkpoint{Index: m.applied, Term: m.appliedTerm, Data: encodeCheckpoint(m.conf, state)}
	below := min(m.applied+1, m.placement.oldestNeeded(m))
	*j = janitor{busy: true, lastBytes: int64(len(checkpoint.Data)), lastTick: m.ticks, deferred: below <= m.applied}
	var err error
	m.Workers.Janitor.Do(func() {
		if err = m.Log.SaveCheckpoint(checkpoint); err == nil {
			err = m.Log.Compact(below, live)
		}
	}, func() {
		switch j.busy = false; {
		case errors.Is(err, storage.ErrDiskFull):
			j.deferred = true
			m.Logger.Warn("no room for a checkpoint", zap.Error(err))
		case err != nil:
			m.fail(fmt.Errorf("making a checkpoint: %w", err))
		default:
			m.cache.forget(live)
		}
	})
}
