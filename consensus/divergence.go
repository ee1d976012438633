package consensus

import (
	"errors"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Raft takes for granted that no disk goes back in time. One does when a machine is started from a snapshot, or a directory
// from a copy, and Raft would then panic, or mix two histories. So each frame from a leader is first held against the log.
var (
	// ErrForgetful is a copy that lacks entries which it has told its leader that it has. It must be made anew.
	ErrForgetful = errors.New("this copy is older than it has been: was its directory put back from a snapshot?")
	// ErrContradicted is a copy whose leader has other entries in the place of some that it knows to be committed.
	// The others have then lost those, so this may be the only copy of them.
	ErrContradicted = errors.New("the other copies have lost entries that this one has as committed")
)

func (m *Member) checkAgainstLog(f *wire.Raft) error {
	if m.compare(f) == nil {
		return nil
	}
	// The cache may lack what the earlier frames of this turn have replaced.
	for m.node.HasReady() {
		m.takeReady()
	}
	return m.compare(f)
}

func (m *Member) compare(f *wire.Raft) error {
	kind := pb.MessageType(f.Type)
	if kind != pb.MsgApp && kind != pb.MsgHeartbeat {
		return nil
	}
	status := m.node.BasicStatus()
	if f.Term < status.GetTerm() {
		return nil
	}
	committed := status.GetCommit()
	if kind == pb.MsgHeartbeat {
		// A heartbeat commits only what this member has confirmed to that very leader.
		switch differs := m.differs(f.Commit, f.LogTerm); {
		case differs && f.Commit <= committed:
			return fmt.Errorf("entry %d: %w", f.Commit, ErrContradicted)
		case differs || f.Commit > max(m.cache.last, committed):
			return fmt.Errorf("entry %d: %w", f.Commit, ErrForgetful)
		}
		return nil
	}
	if f.Index <= committed && m.differs(f.Index, f.LogTerm) {
		return fmt.Errorf("entry %d: %w", f.Index, ErrContradicted)
	}
	for i := 0; i < len(f.Entries) && f.Entries[i].Index <= committed; i++ {
		if m.differs(f.Entries[i].Index, f.Entries[i].Term) {
			return fmt.Errorf("entry %d: %w", f.Entries[i].Index, ErrContradicted)
		}
	}
	return nil
}

// differs reports whether the log is known to have another term at an index. A term of 0 is not known.
func (m *Member) differs(index, term uint64) bool {
	own, err := m.cache.termAt(index)
	return err == nil && own != 0 && term != 0 && own != term
}
