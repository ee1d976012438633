package consensus

import (
	"errors"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/storage"
)

const (
	// entryOverhead is about what an entry costs beside its data.
	entryOverhead = 128
	// catchUpBytes is read ahead of a member that is behind the tail.
	catchUpBytes = 4 << 20
)

// cache is the entries that are in memory, and the log as Raft sees it. It takes an entry when that is handed
// to the disk: until the write is done, Raft's own unstable copy hides it.
type cache struct {
	member *Member
	// tail is the last entries, without a hole. It has all that are not applied, once the member is open.
	tail      []*pb.Entry
	last      uint64
	tailBytes int
	// floor and floorTerm are those of a checkpoint that has replaced the log, or will have.
	floor, floorTerm uint64

	// cold is applied entries that were read back, and coldOrder their indexes, oldest first.
	cold      map[uint64]*pb.Entry
	coldOrder []uint64
	coldBytes int
	// catchingUp is set during a read for another member.
	catchingUp bool
	// missed says that Raft's last question failed only for want of such a read, so that it needs no checkpoint.
	missed bool

	// awaiting is woken when entries arrive, and at each tick.
	awaiting []func()
}

func sizeOf(entry *pb.Entry) int { return len(entry.GetData()) + entryOverhead }

func (c *cache) open(m *Member) error {
	c.member = m
	c.cold = map[uint64]*pb.Entry{}
	_, last := m.Log.Bounds()
	for c.last = m.Log.HardState().Commit; c.last < last; {
		entries, err := m.Log.ReadRange(c.last+1, last+1, maxApplyBytes)
		if err != nil {
			return err
		}
		c.append(convert(entries, raftEntry))
	}
	return nil
}

func (c *cache) tailFirst() uint64 { return c.last + 1 - uint64(len(c.tail)) }

func (c *cache) append(entries []*pb.Entry) {
	if len(entries) == 0 {
		return
	}
	if keep := int(entries[0].GetIndex() - c.tailFirst()); keep < len(c.tail) {
		for _, replaced := range c.tail[keep:] {
			c.tailBytes -= sizeOf(replaced)
		}
		c.tail = c.tail[:keep]
	}
	for _, entry := range entries {
		c.tailBytes += sizeOf(entry)
	}
	c.tail = append(c.tail, entries...)
	c.last = entries[len(entries)-1].GetIndex()
	c.wakeAwaiting()
}

func (c *cache) reset(index, term uint64) {
	c.tail, c.tailBytes = nil, 0
	c.last = index
	c.floor, c.floorTerm = index, term
}

func (c *cache) wakeAwaiting() {
	awaiting := c.awaiting
	c.awaiting = nil
	for _, wake := range awaiting {
		wake()
	}
}

func (c *cache) dropFirst() {
	c.tailBytes -= sizeOf(c.tail[0])
	c.tail[0] = nil
	c.tail = c.tail[1:]
}

// forget frees the entries that a compaction has dropped, up to the first that is live.
func (c *cache) forget(live []uint64) {
	end, _ := c.member.Log.Bounds()
	if at, _ := slices.BinarySearch(live, c.tailFirst()); at < len(live) {
		end = min(end, live[at])
	}
	for c.tailFirst() < end && c.tailFirst() <= c.member.applied && len(c.tail) > 0 {
		c.dropFirst()
	}
}

func (c *cache) trim() {
	limit := c.member.CacheBytes / 2
	for c.tailBytes > limit && c.tailFirst() <= c.member.applied {
		c.dropFirst()
	}
	// A member that catches up comes back for its entries in a later turn.
	if c.member.placement.lagging {
		limit = max(limit, 4*catchUpBytes)
	}
	for c.coldBytes > limit && len(c.coldOrder) > 1 {
		c.coldBytes -= sizeOf(c.cold[c.coldOrder[0]])
		delete(c.cold, c.coldOrder[0])
		c.coldOrder = c.coldOrder[1:]
	}
}

func (c *cache) entry(index uint64) *pb.Entry {
	if first := c.tailFirst(); first <= index && index <= c.last {
		return c.tail[index-first]
	}
	return c.cold[index]
}

func (c *cache) addCold(entries []storage.Entry) {
	for _, entry := range convert(entries, raftEntry) {
		if index := entry.GetIndex(); c.entry(index) == nil {
			c.cold[index] = entry
			c.coldOrder = append(c.coldOrder, index)
			c.coldBytes += sizeOf(entry)
		}
	}
}

// Entry returns an entry that is in memory, whether it is committed or not.
func (m *Member) Entry(index uint64) (term uint64, data []byte, ok bool) {
	entry := m.cache.entry(index)
	return entry.GetTerm(), entry.GetData(), entry != nil
}

// Await calls wake when the first of some committed entries may be in memory. If this member has them on disk,
// it reads them. If not, they are on their way from the leader, or are gone because nothing needs them.
func (m *Member) Await(indexes []uint64, wake func()) {
	c := &m.cache
	if indexes[0] > m.applied {
		c.awaiting = append(c.awaiting, wake)
		return
	}
	indexes = slices.DeleteFunc(indexes, func(index uint64) bool { return index > m.applied || c.entry(index) != nil })
	var entries []storage.Entry
	var err error
	m.Workers.Reader.Do(func() { entries, err = readEntries(m.Log, indexes, 4*catchUpBytes) }, func() {
		m.fail(err)
		c.addCold(entries)
		if len(entries) == 0 {
			c.awaiting = append(c.awaiting, wake)
		} else {
			wake()
		}
	})
}

// readEntries reads up to the first entry that is gone, or until it has maxBytes.
func readEntries(log *storage.Log, indexes []uint64, maxBytes int) (entries []storage.Entry, err error) {
	err = log.ReadEach(indexes, func(entry storage.Entry, found bool) bool {
		if found {
			entries = append(entries, entry)
			maxBytes -= len(entry.Data)
		}
		return found && maxBytes > 0
	})
	return entries, err
}

// Process reads applied entries and gives them, by index, to process, outside the loop. Those that are gone are left out.
// Then it calls done, in the loop. An error of process stops the member.
func (m *Member) Process(indexes []uint64, process func(entries map[uint64][]byte) error, done func()) {
	var err error
	m.Workers.Reader.Do(func() {
		entries := make(map[uint64][]byte, len(indexes))
		slices.Sort(indexes)
		err = m.Log.ReadEach(indexes, func(entry storage.Entry, found bool) bool {
			if found {
				entries[entry.Index] = entry.Data
			}
			return true
		})
		if err == nil {
			err = process(entries)
		}
	}, func() {
		m.fail(err)
		done()
	})
}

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
