package consensus

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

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
