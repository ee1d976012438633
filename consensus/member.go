// Package consensus is one member of a Raft group: etcd's Raft, on a storage.Log. It knows no queues.
// One loop owns a Member. Nothing here blocks after Open or reads a clock; the disk is reached through Workers.
//
// Start with Member.Flush in ready.go, which hands Raft's output to the appender, the applier and the network.
package consensus

import (
	"errors"
	"fmt"
	"io"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/storage"
)

// TickEvery is how often Tick must be called.
const TickEvery = 50 * time.Millisecond

const (
	// electionTicks gives a silent leader 0.7 to 1.4 s.
	electionTicks = 14
	ticksInSecond = int(time.Second / TickEvery)

	maxAppendBytes   = 1 << 20
	maxInflightBytes = 8 << 20
	maxInflightCount = 1024
	maxApplyBytes    = 4 << 20
	// replayWork is the budget of each step of a replay. Any amount will do, since a member that is being opened holds nothing up.
	replayWork = 100 * work.Millisecond
	// maxUncommittedBytes is above what put credit lets in. Proposals beyond it wait here.
	maxUncommittedBytes = 256 << 20
)

// Machine is the state that a group replicates.
type Machine interface {
	// Apply takes the next committed entry, and returns about what that has cost. An error stops the member.
	Apply(index uint64, entry []byte) (work.Units, error)
	// Lead(true) comes when this member leads and has applied every entry of earlier terms. Until Lead(false),
	// the entries that are applied are exactly its own proposals, in order.
	Lead(leading bool)
	// Freeze begins a copy of the state as it is now.
	Freeze() Frozen
	// Decode reads a checkpoint, and changes nothing. It may be called outside the loop.
	Decode(checkpoint []byte) (Decoded, error)
	// EntryLevel is the level that is needed to read an entry. It may be called outside the loop.
	EntryLevel(entry []byte) model.Level
}

// Frozen is a machine's state at one index.
type Frozen interface {
	// Take goes on with the copying, in the loop, and reports whether it is done. The other methods may then be called outside it.
	Take(*work.Budget) (whole bool)
	// WriteCheckpoint writes the same bytes each time.
	WriteCheckpoint(io.Writer) error
	// Live returns, in order, the entries that the state still needs.
	Live() []uint64
	// Level is the one that is needed to read the checkpoint.
	Level() model.Level
}

// Decoded is a checkpoint that has been read.
type Decoded struct {
	// Live has, in order, the entries that its state needs.
	Live []uint64
	// Level is the one that was needed to read it, and is enough for those entries.
	Level model.Level
	// Install makes it the machine's state, in the loop.
	Install func()
}

// Worker runs jobs away from the loop, one at a time and in order, and then each one's done in the loop.
type Worker interface{ Do(job, done func()) }

// Workers do the disk work: Writer appends, Reader reads entries back, and Maintenance makes checkpoints and scrubs.
// They are separate so that a sync never waits for a read, nor either for a checkpoint.
type Workers struct{ Writer, Reader, Maintenance Worker }

// Config is what a member needs.
type Config struct {
	Partition model.PartitionID
	Self      model.CopyID
	// Founders start the group if the log is empty. Without them the member waits for its leader's checkpoint.
	Founders []model.CopyID
	// Dir has the Log. Its format is raised before the log takes an entry or a checkpoint that needs a later one.
	Dir     *storage.Dir
	Log     *storage.Log
	Machine Machine
	Workers Workers
	// Send reports false if there is no link to take the frame.
	Send func(wire.PeerFrame) bool
	// Failed is called once, when the member can no longer trust its disk. It then does nothing more. Beside the errors
	// of package storage, the reason may be ErrForgetful or ErrContradicted.
	Failed func(error)
	// CacheBytes bounds the applied entries in memory.
	CacheBytes int
	// CheckpointBytes is the growth of the log after which a checkpoint is made.
	CheckpointBytes int64
	// PieceBytes is the most of a checkpoint that one frame carries to a member.
	PieceBytes func(to model.CopyID) int
	// DiskFull, while it reports true, makes checkpoints and compaction come soon after each change.
	DiskFull func() bool
	// ReadyToHandOver, if set, is asked before the leadership is handed over, and again at each tick until it reports true.
	ReadyToHandOver func() bool
	// TurnWork bounds what one turn applies, and as much again what it copies for a checkpoint.
	TurnWork work.Units
	// PromptFollowers tells followers of each commit at once. Otherwise they may apply it a tick later.
	PromptFollowers bool
	Logger          *zap.Logger
}

// Member is one copy of a group.
type Member struct {
	Config
	node  *raft.RawNode
	cache cache
	conf  *pb.ConfState
	ticks int
	err   error

	applied, appliedTerm uint64
	// leadingTerm is the term in which the machine was told to lead, or 0.
	leadingTerm uint64
	proposals   []*pb.Entry
	// A leader whose disk hung in hungTerm has forgotten its proposals up to the index leadAfter.
	// The machine leads again in that term only when those are applied.
	leadAfter, hungTerm uint64

	appender     appender
	checkpointer checkpointer
	scrubber     scrubber
	placement    placement
	quorumCheck  quorumCheck
	heartbeats   heartbeats
	notices      commitNotices
	applier      applier
	freezing     []freezing
	transfer     *transfer
	// received has, by index, the checkpoints that have come whole and are yet to be installed.
	received map[uint64]Decoded
	// sending has the members that are being sent a checkpoint, or are fetching its entries.
	sending map[uint64]*offer
}

// Open restores the machine from the log, and applies what is known to be committed. It reads the disk.
func Open(config Config) (*Member, error) {
	m := &Member{Config: config, sending: map[uint64]*offer{}, received: map[uint64]Decoded{}}
	m.placement.peers = map[uint64]*peer{}
	checkpoint, err := m.firstCheckpoint()
	if err != nil {
		return nil, err
	}
	if err := m.restore(checkpoint); err != nil {
		return nil, err
	}
	// Raft gives a hard state only when it changes, and every write needs one.
	m.appender.hard, m.appender.written = m.Log.HardState(), m.Log.HardState()
	if err := m.cache.open(m); err != nil {
		return nil, err
	}
	m.node, err = raft.NewRawNode(&raft.Config{
		ID: uint64(m.Self), Storage: &m.cache, Applied: m.applied, Logger: raftLogger{m.Logger.Sugar()},
		ElectionTick: electionTicks, HeartbeatTick: 1,
		PreVote: true, CheckQuorum: true, StepDownOnRemoval: true, AsyncStorageWrites: true, DisableProposalForwarding: true,
		MaxSizePerMsg: maxAppendBytes, MaxInflightBytes: maxInflightBytes, MaxInflightMsgs: maxInflightCount,
		MaxCommittedSizePerReady: maxApplyBytes, MaxUncommittedEntriesSize: maxUncommittedBytes,
	})
	if err != nil {
		return nil, err
	}
	return m, m.replay()
}

func (m *Member) firstCheckpoint() (storage.Checkpoint, error) {
	if _, last := m.Log.Bounds(); last > 0 || len(m.Founders) == 0 {
		return m.Log.Checkpoint()
	}
	conf := &pb.ConfState{Voters: convert(m.Founders, func(id model.CopyID) uint64 { return uint64(id) })}
	first := storage.Checkpoint{Index: 1, Term: 1, Data: encodeCheckpoint(conf, nil)}
	return first, m.Log.Install(first, &storage.HardState{Term: 1, Commit: 1})
}

// replay reads the entries between the checkpoint and the commit index into the cache just before Raft asks for them.
func (m *Member) replay() error {
	failed := m.Failed
	m.Failed = func(error) {}
	for commit := m.Log.HardState().Commit; m.applied < commit && m.err == nil; {
		before := m.applied
		m.applier.budget = work.NewBudget(replayWork)
		m.drain()
		if m.applied == before && m.err == nil {
			return fmt.Errorf("entry %d is committed and cannot be applied", before+1)
		}
	}
	m.Failed = failed
	return m.err
}

// fail stops the member for an error, unless that is nil.
func (m *Member) fail(err error) {
	if err != nil && m.err == nil {
		m.err = err
		m.lead(0)
		m.Failed(err)
	}
}

// Close makes the member ignore the jobs that are still with its workers.
func (m *Member) Close() {
	if m.err == nil {
		m.err = errors.New("closed")
		m.lead(0)
	}
}

// Voters lists the members whose votes count, or will.
func (m *Member) Voters() []uint64 { return m.conf.Voters }

// Absent reports whether the member takes no part in its group, because its disk has failed or hangs.
// To the others it is then as if it were down, and they elect a leader if they must.
func (m *Member) Absent() bool { return m.err != nil || m.appender.hung(m) }

// Propose appends an entry at the next Flush. It is for a machine that was told to lead.
func (m *Member) Propose(entry []byte) { m.proposals = append(m.proposals, &pb.Entry{Data: entry}) }

// Receive takes a frame from another member.
func (m *Member) Receive(frame wire.PeerFrame) {
	if m.Absent() {
		return
	}
	m.placement.heard(m, uint64(frame.Via().From))
	switch f := frame.(type) {
	case *wire.Raft:
		if err := m.checkAgainstLog(f); err != nil {
			m.fail(err)
		} else if pb.MessageType(f.Type) == pb.MsgSnap {
			m.beginTransfer(f)
		} else {
			m.step(messageOf(f))
		}
	case *wire.Fetch:
		m.serveFetch(f)
	case *wire.Fetched:
		m.takeEntries(f)
	case *wire.FetchPiece:
		m.servePiece(f)
	case *wire.FetchedPiece:
		m.takePiece(f)
	}
}

// step drops what Raft refuses, such as a late answer from a member that has left.
func (m *Member) step(message *pb.Message) { _ = m.node.Step(message) }

// Tick moves time on.
func (m *Member) Tick(now time.Time) {
	if m.err != nil {
		return
	}
	m.ticks++
	if m.appender.hung(m) {
		if m.leadingTerm != 0 {
			m.Logger.Warn("the disk does not answer, so this node gives up leading")
			m.lead(0)
		}
		m.leadAfter, m.hungTerm = m.cache.last, m.node.BasicStatus().GetTerm()
		return
	}
	m.notices.release(m.transmit)
	m.heartbeats.tick(m, now)
	m.node.Tick()
	m.placement.tick(m)
	m.tickTransfer()
	m.tickOffers()
	m.appender.tick(m)
	m.checkpointer.tick(m)
	m.scrubber.tick(m)
	m.cache.wakeAwaiting()
}
