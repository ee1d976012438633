package consensus

import (
	"fmt"
	"io"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/storage"
)

// checkpointHead encodes all that comes before the machine's state in a checkpoint:
//
//	| voters | learners | outgoing voters | next learners | auto-leave | size | the machine's state |
func checkpointHead(conf *pb.ConfState, stateBytes int) []byte {
	var e wire.Encoder
	for _, ids := range [][]uint64{conf.Voters, conf.Learners, conf.VotersOutgoing, conf.LearnersNext} {
		wire.EncodeList(&e, ids, e.Uint)
	}
	e.Bool(conf.GetAutoLeave())
	e.Count(stateBytes)
	return e.Bytes()
}

func encodeCheckpoint(conf *pb.ConfState, state []byte) []byte {
	return append(checkpointHead(conf, len(state)), state...)
}

// byteCounter is a writer that keeps only the number of bytes.
type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// streamCheckpoint writes a checkpoint, and returns the size of its state. The size is written before the state, so the state
// is encoded twice, which is cheaper than keeping it in memory.
func streamCheckpoint(w io.Writer, conf *pb.ConfState, state Frozen) (size int, err error) {
	var counted byteCounter
	if err := state.WriteCheckpoint(&counted); err != nil {
		return 0, err
	}
	if _, err := w.Write(checkpointHead(conf, int(counted))); err != nil {
		return 0, err
	}
	return int(counted), state.WriteCheckpoint(w)
}

func decodeCheckpoint(data []byte) (conf *pb.ConfState, state []byte, err error) {
	if len(data) == 0 {
		return &pb.ConfState{AutoLeave: new(false)}, nil, nil
	}
	d := wire.NewDecoder(data)
	ids := func() []uint64 { return wire.DecodeList(d, d.Uint) }
	conf = &pb.ConfState{Voters: ids(), Learners: ids(), VotersOutgoing: ids(), LearnersNext: ids(), AutoLeave: new(d.Bool())}
	state = d.Sized()
	if d.Err() != nil {
		return nil, nil, fmt.Errorf("the checkpoint cannot be read: %w", d.Err())
	}
	return conf, state, nil
}

func checkpointOf(snapshot *pb.Snapshot) *storage.Checkpoint {
	return &storage.Checkpoint{Index: snapshot.GetMetadata().GetIndex(), Term: snapshot.GetMetadata().GetTerm(), Data: snapshot.GetData()}
}

// restore makes a checkpoint the machine's state. One from a peer has already been decoded outside the loop,
// so this decodes only while the member is being opened.
func (m *Member) restore(checkpoint storage.Checkpoint) error {
	conf, state, err := decodeCheckpoint(checkpoint.Data)
	if err != nil {
		return err
	}
	decoded, received := m.received[checkpoint.Index]
	if !received {
		if decoded, err = m.Machine.Decode(state); err != nil {
			return err
		}
	}
	delete(m.received, checkpoint.Index)
	decoded.Install()
	m.conf = conf
	m.applied, m.appliedTerm = checkpoint.Index, checkpoint.Term
	m.checkpointer.grown = 0
	m.checkpointer.saved = m.mark()
	return nil
}

// mark says which state a checkpoint has.
type mark struct {
	index, term uint64
	conf        *pb.ConfState
}

func (m *Member) mark() mark { return mark{m.applied, m.appliedTerm, m.conf} }

// freezing is a copy of the state that is being taken, and what is to be done with it.
type freezing struct {
	frozen Frozen
	then   func(Frozen)
}

// Freeze copies the state as it is now, over some turns, and then calls then, in the loop, unless the member has stopped.
func (m *Member) Freeze(then func(Frozen)) {
	m.freezing = append(m.freezing, freezing{m.Machine.Freeze(), then})
}

func (m *Member) takeFrozen() {
	budget := work.NewBudget(m.TurnWork)
	for len(m.freezing) > 0 && m.freezing[0].frozen.Take(&budget) {
		whole := m.freezing[0]
		m.freezing = slices.Delete(m.freezing, 0, 1)
		whole.then(whole.frozen)
	}
}

// ReadAll gives a stopped copy's checkpoint to restore, and every later entry to apply. That includes those which
// it did not know to be committed, since the others may have confirmed them. For a copy that never started it calls neither.
func ReadAll(log *storage.Log, restore func(state []byte) error, apply func(index uint64, entry []byte) error) error {
	checkpoint, err := log.Checkpoint()
	if err != nil || checkpoint.Index == 0 {
		return err
	}
	_, state, err := decodeCheckpoint(checkpoint.Data)
	if err == nil {
		err = restore(state)
	}
	_, last := log.Bounds()
	for next := checkpoint.Index + 1; next <= last && err == nil; {
		var entries []storage.Entry
		entries, err = log.ReadRange(next, last+1, maxApplyBytes)
		for _, entry := range entries {
			next++
			if err == nil && pb.EntryType(entry.Kind) == pb.EntryNormal && len(entry.Data) > 0 {
				err = apply(entry.Index, entry.Data)
			}
		}
	}
	return err
}

// StandAlone makes a stopped copy the only member of its group, with a state that has its whole log.
func StandAlone(log *storage.Log, self model.CopyID, state []byte) error {
	_, last := log.Bounds()
	return StandAloneAfter(log, self, state, last, log.HardState().Term)
}

// StandAloneAfter is StandAlone for a log whose entries have been adopted. None of them has a later index or term than these.
func StandAloneAfter(log *storage.Log, self model.CopyID, state []byte, last, term uint64) error {
	term++
	conf := &pb.ConfState{Voters: []uint64{uint64(self)}}
	return log.Install(storage.Checkpoint{Index: last + 1, Term: term, Data: encodeCheckpoint(conf, state)}, &storage.HardState{Term: term})
}
