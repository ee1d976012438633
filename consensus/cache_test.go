package consensus

import (
	"errors"
	"testing"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

type statelessMachine struct{ Machine }

// If the entries are compacted before Raft comes back for them, it asks for a checkpoint and for nothing else.
func TestAMissPutsOffOnlyOneCheckpoint(t *testing.T) {
	m := &Member{Config: Config{Machine: statelessMachine{}}, conf: &pb.ConfState{}, applied: 5}
	m.checkpointer.saved = m.mark()
	c := cache{member: m, last: 5, catchingUp: true}
	if _, err := c.Entries(2, 6, maxAppendBytes); !errors.Is(err, raft.ErrCompacted) {
		t.Fatalf("entries that are not in memory gave %v", err)
	}
	if _, err := c.Snapshot(); !errors.Is(err, raft.ErrSnapshotTemporarilyUnavailable) {
		t.Fatalf("a checkpoint in the place of a read gave %v", err)
	}
	if _, err := c.Snapshot(); err != nil {
		t.Fatalf("the next checkpoint gave %v", err)
	}
}
