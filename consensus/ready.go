package consensus

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/ramify-mq/ramify/internal/work"
)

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
	m.quorumCheck.begin(m)
	m.drain()
	m.appender.start(m)
}

// EndTurn frees memory: until it is called, an entry that was loaded during the turn stays in the cache.
// It reports whether the budget has left work for the next turn.
func (m *Member) EndTurn() (unfinished bool) {
	m.cache.trim()
	if m.Absent() {
		return false
	}
	m.checkpointer.makeIfWanted(m)
	m.takeFrozen()
	m.applier.budget = work.NewBudget(m.TurnWork)
	return len(m.applier.entries) > 0 || len(m.freezing) > 0
}

// drain sends at once what Raft gives for the network. All that must wait for the disk comes inside a message for the appender.
func (m *Member) drain() {
	for more := true; more && m.err == nil; {
		if m.node.HasReady() {
			m.takeReady()
		} else {
			more = m.applier.applySome(m)
		}
	}
}

func (m *Member) takeReady() {
	ready := m.node.Ready()
	m.quorumCheck.answered(m, ready.ReadStates)
	for _, message := range ready.Messages {
		switch message.GetTo() {
		case raft.LocalAppendThread:
			m.appender.add(m, message)
		case raft.LocalApplyThread:
			m.applier.entries = append(m.applier.entries, message.GetEntries()...)
		default:
			m.send(message)
		}
	}
}

func (m *Member) send(message *pb.Message) {
	switch {
	case message.GetTo() == uint64(m.Self):
		m.step(message)
	case m.heartbeats.skips(message):
	case message.GetType() == pb.MsgSnap:
		m.offerCheckpoint(message)
	case m.PromptFollowers || !m.notices.hold(message):
		m.transmit(message)
	}
}

func (m *Member) transmit(message *pb.Message) {
	frame := frameOf(m.Partition, message)
	if message.GetType() == pb.MsgHeartbeat {
		// Raft does not read this. With it, a follower can check what it is told to commit.
		frame.LogTerm, _ = m.cache.termAt(frame.Commit)
	}
	if !m.Send(frame) {
		m.node.ReportUnreachable(message.GetTo())
	}
}

// applier gives the machine the committed entries, as many in each turn as its budget allows.
type applier struct {
	// entries are those that Raft has handed over. It hands over no more than maxApplyBytes.
	entries []*pb.Entry
	budget  work.Budget
}

// applySome applies entries until the budget is spent, and reports whether it has applied any.
func (a *applier) applySome(m *Member) bool {
	count := 0
	for ; count < len(a.entries) && !a.budget.Spent(); count++ {
		entry := a.entries[count]
		cost, err := m.applyEntry(entry)
		if err != nil {
			m.fail(err)
			return false
		}
		a.budget.Spend(cost + work.Item)
		m.applied, m.appliedTerm = entry.GetIndex(), entry.GetTerm()
		m.checkpointer.grown += int64(sizeOf(entry))
		if m.leadingTerm == 0 || entry.GetType() != pb.EntryNormal {
			m.checkLeadership()
		}
	}
	a.acknowledge(m, count)
	return count > 0
}

// acknowledge tells Raft that the first entries are applied. It must not wait: Raft reads again what it believes
// to be unapplied, and the cache may have let that go.
func (a *applier) acknowledge(m *Member, count int) {
	if count == 0 {
		return
	}
	m.step(&pb.Message{Type: pb.MsgStorageApplyResp.Enum(), From: new(raft.LocalApplyThread), To: new(uint64(m.Self)), Entries: a.entries[:count]})
	a.entries = slices.Delete(a.entries, 0, count)
}

func (m *Member) applyEntry(entry *pb.Entry) (work.Units, error) {
	switch {
	case entry.GetType() == pb.EntryConfChangeV2:
		change := new(pb.ConfChangeV2)
		if err := proto.Unmarshal(entry.GetData(), change); err != nil {
			return 0, fmt.Errorf("entry %d cannot be read: %w", entry.GetIndex(), err)
		}
		m.conf = m.node.ApplyConfChange(change)
		m.placement.nextChange = 0
		// A follower that has not heard of its promotion would ignore a hand-over.
		m.notices.release(m.transmit)
		m.appender.urgent = true
		// A newcomer is about to ask for a checkpoint that names it.
		m.checkpointer.wanted = m.checkpointer.wanted || m.leadingTerm != 0 && len(m.conf.Learners) > 0
	case len(entry.GetData()) > 0:
		return m.Machine.Apply(entry.GetIndex(), entry.GetData())
	}
	return 0, nil
}
