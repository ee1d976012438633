package consensus

import (
	"encoding/binary"
	"slices"

	"go.etcd.io/raft/v3"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
)

// Leader is the copy that this member believes to lead, or 0.
func (m *Member) Leader() model.CopyID {
	if m.Absent() {
		return 0
	}
	return model.CopyID(m.node.BasicStatus().Lead)
}

// Term rises with each election.
func (m *Member) Term() uint64 { return m.node.BasicStatus().GetTerm() }

// Leading reports whether the machine has been told to lead.
func (m *Member) Leading() bool { return m.leadingTerm != 0 }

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
		m.leadingTerm = 0
		m.proposals = nil
		m.Machine.Lead(false)
		m.quorumCheck.end(false)
	}
	m.leadingTerm = term
	if term != 0 {
		m.Logger.Info("leading", zap.Uint64("term", term))
		m.Machine.Lead(true)
	}
}

// Retire hands the leadership over, now and whenever it comes back. It reports whether that is still under way.
func (m *Member) Retire() (busy bool) {
	p := &m.placement
	if !p.retiring {
		p.retiring = true
		p.nextHandOver = 0
	}
	if m.Leader() != m.Self {
		return false
	}
	copies := m.Copies()
	p.handOver(m, copies)
	return p.successor(m, copies) != 0
}

// LeaderUnreachable starts an election early, because the link to the leader is down. If the other voters still hear
// the leader, they refuse the pre-vote, and its next heartbeat puts this member right.
func (m *Member) LeaderUnreachable() {
	p := &m.placement
	leader := m.Leader()
	others := slices.DeleteFunc(slices.Sorted(slices.Values(m.conf.Voters)), func(id uint64) bool { return id == uint64(leader) })
	// The voters campaign one after another, so as not to split the vote.
	rank := slices.Index(others, uint64(m.Self))
	if m.node.ForgetLeader() == nil && rank >= 0 {
		p.askFrom, p.askUntil = m.ticks+rank*askStaggerTicks, m.ticks+electionTicks
	}
}

// seekLeadership campaigns without waiting for the election timeout, when the group is starting or has lost its link to the leader.
// Thanks to PreVote this disturbs no live leader.
func (p *placement) seekLeadership(m *Member, status raft.BasicStatus) {
	alone := len(m.conf.Voters) == 1
	starting := p.want.Primary == m.Self.Node() && m.ticks < 5*ticksInSecond
	eager := !p.retiring && (starting || p.askFrom <= m.ticks && m.ticks < p.askUntil)
	asking := status.RaftState == raft.StateFollower || status.RaftState == raft.StatePreCandidate && m.ticks%askEveryTicks == 0
	if status.Lead == 0 && asking && (alone || eager) && slices.Contains(m.conf.Voters, uint64(m.Self)) {
		_ = m.node.Campaign()
	}
}

// successor is the member that should lead in the place of this one, or 0.
func (p *placement) successor(m *Member, copies []CopyStatus) (best model.CopyID) {
	leaving := p.retiring || !slices.Contains(p.want.Voters, m.Self)
	for _, c := range copies {
		if c.ID == m.Self || !c.Voting || !c.CaughtUp || !slices.Contains(p.want.Voters, c.ID) {
			continue
		}
		if c.ID.Node() == p.want.Primary {
			return c.ID
		}
		if leaving && best == 0 {
			best = c.ID
		}
	}
	return best
}

func (p *placement) handOver(m *Member, copies []CopyStatus) {
	to := p.successor(m, copies)
	if to == 0 || m.ticks < p.nextHandOver {
		return
	}
	if m.ReadyToHandOver == nil || m.ReadyToHandOver() {
		p.nextHandOver = m.ticks + handOverTicks
		m.node.TransferLeader(uint64(to))
	}
}

// quorumCheck asks a majority, with heartbeats, whether this member still leads. One check is under way at a time,
// and all who ask meanwhile share the next. It rests on no lease and no clock.
type quorumCheck struct {
	number      uint64
	asked, next []func(leading bool)
}

// WhenStillLeading calls done, in order: with true once a majority has shown that no other member led when it was
// called, or with false when the leadership ends. It writes nothing, and is for a machine that was told to lead.
func (m *Member) WhenStillLeading(done func(leading bool)) {
	m.quorumCheck.next = append(m.quorumCheck.next, done)
}

func (q *quorumCheck) begin(m *Member) {
	if len(q.asked) == 0 && len(q.next) > 0 {
		q.number++
		q.asked, q.next = q.next, nil
		m.node.ReadIndex(binary.BigEndian.AppendUint64(nil, q.number))
	}
}

func (q *quorumCheck) answered(m *Member, answers []raft.ReadState) {
	for _, answer := range answers {
		if binary.BigEndian.Uint64(answer.RequestCtx) == q.number {
			q.end(true)
			q.begin(m)
		}
	}
}

func (q *quorumCheck) end(leading bool) {
	asked := q.asked
	q.asked = nil
	if !leading {
		asked = append(asked, q.next...)
		q.next = nil
	}
	for _, done := range asked {
		done(leading)
	}
}
