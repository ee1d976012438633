// Package consensus is one member of a Raft group: etcd's Raft, on a storage.Log. It knows no queues.
// One loop owns a Member. Nothing here blocks after Open or reads a clock; the disk is reached through Workers.
package consensus

import (
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/ramify-mq/ramify/internal/wire"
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
	maxApplyBytes    = 16 << 20
	// maxUncommittedBytes is above what put credit lets in. Proposals beyond it wait here.
	maxUncommittedBytes = 256 << 20
)

// Machine is the state that a group replicates.
type Machine interface {
	// Apply takes the next committed entry. An error stops the member.
	Apply(index uint64, entry []byte) error
	// Lead(true) comes when this member leads and has applied every entry of earlier terms. Until Lead(false),
	// the entries that are applied are exactly its own proposals, in order.
	Lead(leading bool)
	Checkpoint() []byte
	// Live returns, in order, the entries that the state still needs.
	Live() []uint64
	// LiveIn returns the entries that another member's checkpoint needs.
	LiveIn(state []byte) ([]uint64, error)
	Restore(state []byte) error
}

// Worker runs jobs away from the loop, one at a time and in order, and then each one's done in the loop.
type Worker interface{ Do(job, done func()) }

// Workers keep a sync from waiting for a read, and either from waiting for a checkpoint.
type Workers struct{ Writer, Reader, Janitor Worker }

// Config is what a member needs.
type Config struct {
	Partition wire.PartitionID
	Self      wire.CopyID
	// Founders start the group if the log is empty. Without them the member waits for its leader's checkpoint.
	Founders []wire.CopyID
	Log      *storage.Log
	Machine  Machine
	Workers  Workers
	// Send reports false if there is no link to take the frame.
	Send func(wire.PeerFrame) bool
	// Failed is called once, when the member can no longer trust its disk. It then does nothing more.
	Failed func(error)
	// CacheBytes bounds the applied entries in memory.
	CacheBytes int
	// CheckpointBytes is the growth of the log after which a checkpoint is made.
	CheckpointBytes int64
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
	// leadAfter must be applied before the machine leads again in hungTerm: it has forgotten its proposals up to there.
	leadAfter, hungTerm uint64

	appender  appender
	janitor   janitor
	scrubber  scrubber
	placement placement
	poll      poll
	pulse     pulse
	notices   commitNotices
	transfer  *transfer
	// sending has, for each member that is fetching a checkpoint's entries, the tick at which it last asked.
	sending map[uint64]int
}

// Open restores the machine from the log, and applies what is known to be committed. It reads the disk.
func Open(config Config) (*Member, error) {
	m := &Member{Config: config, sending: map[uint64]int{}}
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
	conf := &pb.ConfState{}
	for _, founder := range m.Founders {
		conf.Voters = append(conf.Voters, uint64(founder))
	}
	first := storage.Checkpoint{Index: 1, Term: 1, Data: encodeCheckpoint(conf, nil)}
	return first, m.Log.Install(first, &storage.HardState{Term: 1, Commit: 1})
}

// replay reads the entries between the checkpoint and the commit index into the cache just before Raft asks for them.
func (m *Member) replay() error {
	failed := m.Failed
	m.Failed = func(error) {}
	for commit := m.Log.HardState().Commit; m.applied < commit && m.err == nil; {
		before := m.applied
		if m.drain(); m.applied == before && m.err == nil {
			return fmt.Errorf("entry %d is committed and cannot be applied", before+1)
		}
	}
	m.Failed = failed
	return m.err
}

func (m *Member) fail(err error) {
	if m.err == nil {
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

// Absent reports whether the member takes no part in its group, because its disk has failed or hangs.
// To the others it is then as if it were down, and they elect a leader if they must.
func (m *Member) Absent() bool { return m.err != nil || m.appender.hung(m) }

// Leader is the copy that this member believes to lead, or 0.
func (m *Member) Leader() wire.CopyID {
	if m.Absent() {
		return 0
	}
	return wire.CopyID(m.node.BasicStatus().Lead)
}

// Term rises with each election.
func (m *Member) Term() uint64 { return m.node.BasicStatus().GetTerm() }

// Leading reports whether the machine has been told to lead.
func (m *Member) Leading() bool { return m.leadingTerm != 0 }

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
		if pb.MessageType(f.Type) == pb.MsgSnap {
			m.beginTransfer(f)
		} else {
			m.step(messageOf(f))
		}
	case *wire.Fetch:
		m.serveFetch(f)
	case *wire.Fetched:
		m.continueTransfer(f)
	}
}

// step drops what Raft refuses, such as a late answer from a member that has left.
func (m *Member) step(message *pb.Message) { _ = m.node.Step(message) }

// Tick moves time on.
func (m *Member) Tick(now time.Time) {
	if m.err != nil {
		return
	}
	if m.ticks++; m.appender.hung(m) {
		if m.leadingTerm != 0 {
			m.Logger.Warn("the disk does not answer, so this node gives up leading")
			m.lead(0)
		}
		m.leadAfter, m.hungTerm = m.cache.last, m.node.BasicStatus().GetTerm()
		return
	}
	m.notices.release(m.transmit)
	m.pulse.tick(m, now)
	m.node.Tick()
	m.placement.tick(m)
	m.tickTransfers()
	m.appender.tick(m)
	m.janitor.tick(m)
	m.scrubber.tick(m)
	m.cache.wakeAwaiting()
}

// Flush does all that Raft has ready: it starts writes, sends messages and applies what is committed.
func (m *Member) Flush() {
	if m.Absent() {
		return
	}
	m.checkLeadership()
	// Raft drops proposals while it hands the leadership over. If that fails they are offered again.
	if len(m.proposals) > 0 && m.node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: new(uint64(m.Self)), Entries: m.proposals}) == nil {
		m.proposals = nil
	}
	m.poll.begin(m)
	m.drain()
	m.appender.start(m)
}

// EndTurn frees memory. Until it is called, an entry that was loaded during the turn stays in the cache.
func (m *Member) EndTurn() { m.cache.trim() }

func (m *Member) drain() {
	for m.err == nil && m.node.HasReady() {
		ready := m.node.Ready()
		m.poll.answered(m, ready.ReadStates)
		for _, message := range ready.Messages {
			switch message.GetTo() {
			case raft.LocalAppendThread:
				m.appender.add(m, message)
			case raft.LocalApplyThread:
				m.apply(message)
			default:
				m.send(message)
			}
		}
	}
}

func (m *Member) send(message *pb.Message) {
	switch {
	case message.GetTo() == uint64(m.Self):
		m.step(message)
	case m.pulse.skips(message):
	case m.PromptFollowers || !m.notices.hold(message):
		m.transmit(message)
	}
}

func (m *Member) transmit(message *pb.Message) {
	to := message.GetTo()
	sent := m.Send(frameOf(m.Partition, message))
	if message.GetType() == pb.MsgSnap {
		m.sending[to] = m.ticks
	}
	if !sent {
		m.node.ReportUnreachable(to)
	}
}

func (m *Member) apply(message *pb.Message) {
	for _, entry := range message.GetEntries() {
		if err := m.applyEntry(entry); err != nil {
			m.fail(err)
			return
		}
		m.applied, m.appliedTerm = entry.GetIndex(), entry.GetTerm()
		m.janitor.grown += int64(len(entry.GetData())) + entryOverhead
		if m.leadingTerm == 0 || entry.GetType() != pb.EntryNormal {
			m.checkLeadership()
		}
	}
	for _, response := range message.GetResponses() {
		m.step(response)
	}
}

func (m *Member) applyEntry(entry *pb.Entry) error {
	switch {
	case entry.GetType() == pb.EntryConfChangeV2:
		change := new(pb.ConfChangeV2)
		if err := proto.Unmarshal(entry.GetData(), change); err != nil {
			return fmt.Errorf("entry %d cannot be read: %w", entry.GetIndex(), err)
		}
		m.conf = m.node.ApplyConfChange(change)
		m.placement.changeApplied()
		// A follower that has not heard of its promotion would ignore a hand-over.
		m.notices.release(m.transmit)
		m.appender.urgent = true
	case len(entry.GetData()) > 0:
		return m.Machine.Apply(entry.GetIndex(), entry.GetData())
	}
	return nil
}

func (m *Member) checkLeadership() {
	status := m.node.BasicStatus()
	if status.RaftState == raft.StateLeader && status.GetTerm() == m.appliedTerm && (m.applied >= m.leadAfter || status.GetTerm() != m.hungTerm) {
		m.lead(m.appliedTerm)
	} else {
		m.lead(0)
	}
}

func (m *Member) lead(term uint64) {
	if term == m.leadingTerm {
		return
	}
	if m.leadingTerm != 0 {
		m.leadingTerm, m.proposals = 0, nil
		m.Machine.Lead(false)
		m.poll.end(false)
	}
	if m.leadingTerm = term; term != 0 {
		m.Logger.Info("leading", zap.Uint64("term", term))
		m.Machine.Lead(true)
	}
}
