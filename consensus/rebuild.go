package consensus

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/storage"
)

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
