package consensus

import (
	"errors"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/storage"
)

// The cache is Raft's Storage. The checkpointer compacts the log meanwhile, which Raft allows for: any answer may be ErrCompacted.
var _ raft.Storage = (*cache)(nil)

func (c *cache) InitialState() (*pb.HardState, *pb.ConfState, error) {
	hs := c.member.Log.HardState()
	return &pb.HardState{Term: &hs.Term, Vote: &hs.Vote, Commit: &hs.Commit}, c.member.conf, nil
}

func (c *cache) FirstIndex() (uint64, error) {
	first, _ := c.member.Log.Bounds()
	return max(first, c.floor+1), nil
}

func (c *cache) LastIndex() (uint64, error) { return c.last, nil }

func (c *cache) Term(index uint64) (uint64, error) {
	c.missed = false
	return c.termAt(index)
}

func (c *cache) termAt(index uint64) (uint64, error) {
	switch {
	case index > c.last:
		return 0, raft.ErrUnavailable
	case index >= c.tailFirst():
		return c.entry(index).GetTerm(), nil
	case index == c.floor && index > 0:
		return c.floorTerm, nil
	case index >= c.floor:
		if term, ok := c.member.Log.Term(index); ok {
			return term, nil
		}
	}
	return 0, raft.ErrCompacted
}

// Entries never waits for the disk once the member is open. For a member that is behind the tail it starts a read
// and says that the entries are compacted; Snapshot then says that none is ready, and Raft asks again later.
func (c *cache) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	m := c.member
	if lo > m.applied && lo < c.tailFirst() {
		entries, err := m.Log.ReadRange(lo, min(hi, c.tailFirst()), int(min(maxSize, maxApplyBytes)))
		if err != nil {
			m.fail(err)
			return []*pb.Entry{{Index: &lo, Term: new(m.appliedTerm)}}, nil
		}
		return convert(entries, raftEntry), nil
	}
	var entries []*pb.Entry
	for index, size := lo, uint64(0); index < hi; index++ {
		entry := c.entry(index)
		if entry == nil {
			break
		}
		size += uint64(sizeOf(entry))
		if size > maxSize && len(entries) > 0 {
			break
		}
		entries = append(entries, entry)
	}
	if lo < c.tailFirst() {
		c.readAhead(lo)
	}
	c.missed = len(entries) == 0
	if c.missed {
		return nil, raft.ErrCompacted
	}
	return entries, nil
}

func (c *cache) readAhead(from uint64) {
	end := c.tailFirst()
	for ahead := 0; from < end && c.cold[from] != nil; from++ {
		ahead += sizeOf(c.cold[from])
		if ahead >= catchUpBytes {
			return
		}
	}
	if c.catchingUp || from == end {
		return
	}
	m := c.member
	c.catchingUp = true
	m.placement.lagging = true
	var entries []storage.Entry
	var err error
	end = min(end, from+catchUpBytes/entryOverhead)
	m.Workers.Reader.Do(func() { entries, err = m.Log.ReadRange(from, end, catchUpBytes) }, func() {
		c.catchingUp = false
		if err != nil && !errors.Is(err, storage.ErrNotFound) {
			m.fail(err)
		}
		c.addCold(entries)
	})
}

// Snapshot names the checkpoint on the disk, without its data, which is read when it is sent.
// If that will not do, a new one is made, and Raft asks again later.
func (c *cache) Snapshot() (*pb.Snapshot, error) {
	if c.missed {
		c.missed = false
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	checkpointer := &c.member.checkpointer
	saved := checkpointer.saved
	// A checkpoint that does not name the member would be ignored.
	checkpointer.wanted = checkpointer.busy || saved.conf != c.member.conf
	if checkpointer.wanted {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: &saved.index, Term: &saved.term, ConfState: saved.conf}}, nil
}
