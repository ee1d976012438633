package consensus

import (
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/ramify-mq/ramify/internal/model"
)

const (
	// presenceTicks is how recently a member must have been heard to count as there.
	presenceTicks = electionTicks
	// A member has caught up if it has what was committed one or two of these periods ago.
	catchUpTicks = ticksInSecond / 2
	// keepLogTicks is how long the log is kept for a member that makes no progress.
	keepLogTicks = 30 * ticksInSecond
	changeTicks  = 2 * ticksInSecond
	// handOverTicks spaces attempts to hand the leadership over, since nothing is stored during one.
	handOverTicks   = 5 * ticksInSecond
	askStaggerTicks = 8
	askEveryTicks   = 2
	handBackTicks   = 3 * ticksInSecond
)

// placement moves the group towards where the topology wants it, one safe step at a time.
type placement struct {
	want  model.Partition
	peers map[uint64]*peer
	// recentCommit is what a member must have to count as caught up, and nextCommit the next such mark.
	recentCommit, nextCommit uint64
	// No change is proposed, and no hand-over begun, before these ticks.
	nextChange, nextHandOver int
	// Between these ticks a member without a leader keeps asking for votes.
	askFrom, askUntil int
	// lagging says that some member is being served from disk.
	lagging bool
	// retiring hands the leadership to anyone, and never asks for it.
	retiring bool
}

// Place says where the group should be.
func (m *Member) Place(want model.Partition) { m.placement.want = want }

// InPlace reports whether this member leads a group that has exactly the wanted members, all of them started.
func (m *Member) InPlace() bool {
	want := m.placement.want
	if m.leadingTerm == 0 || len(m.conf.VotersOutgoing) > 0 || !sameIDs(m.conf.Voters, want.Voters) || !sameIDs(m.conf.Learners, want.Learners) {
		return false
	}
	return !slices.ContainsFunc(m.Copies(), func(c CopyStatus) bool { return slices.Contains(want.Founders, c.ID) && !c.CaughtUp })
}

func sameIDs(have []uint64, want []model.CopyID) bool {
	return len(have) == len(want) && !slices.ContainsFunc(have, func(id uint64) bool { return !slices.Contains(want, model.CopyID(id)) })
}

func (p *placement) tick(m *Member) {
	status := m.node.BasicStatus()
	if m.ticks%catchUpTicks == 0 {
		p.recentCommit, p.nextCommit = p.nextCommit, status.GetCommit()
	}
	// A new leader may have to serve a member from disk before it can commit anything.
	p.lagging = false
	if status.RaftState == raft.StateLeader {
		p.noteProgress(m, status.GetCommit())
	}
	if m.leadingTerm == 0 {
		// A preferred primary that has just given way is stopping, or sick.
		if model.CopyID(status.Lead).Node() == p.want.Primary && status.Lead != uint64(m.Self) {
			p.nextHandOver = m.ticks + handBackTicks
		}
		p.seekLeadership(m, status)
		return
	}
	if len(p.want.Voters) == 0 || status.LeadTransferee != 0 {
		return
	}
	if len(m.conf.VotersOutgoing) > 0 {
		// Raft proposes the end of a joint step as it applies an entry, and drops that during a hand-over.
		// If the hand-over fails, an idle group has no later entry to apply.
		if m.applied == m.cache.last {
			p.propose(m, nil)
		}
		return
	}
	copies := m.Copies()
	if changes := p.nextChanges(m, copies); len(changes) > 0 {
		p.propose(m, changes)
	} else {
		p.handOver(m, copies)
	}
}

// propose proposes a change of members, or with no changes the end of a joint step.
// Raft turns a change into an empty entry while another is under way.
func (p *placement) propose(m *Member, changes []*pb.ConfChangeSingle) {
	if m.ticks >= p.nextChange && m.node.ProposeConfChange(&pb.ConfChangeV2{Changes: changes}) == nil {
		p.nextChange = m.ticks + changeTicks
	}
}

// nextChanges adds each newcomer as a learner. It changes the voters only when all the new ones have caught up,
// and then in one joint step, so that a group never depends on a member that has no data.
func (p *placement) nextChanges(m *Member, copies []CopyStatus) (changes []*pb.ConfChangeSingle) {
	change := func(kind pb.ConfChangeType, id model.CopyID) {
		changes = append(changes, &pb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(uint64(id))})
	}
	for _, id := range slices.Concat(p.want.Voters, p.want.Learners) {
		if !slices.ContainsFunc(copies, func(c CopyStatus) bool { return c.ID == id }) {
			change(pb.ConfChangeAddLearnerNode, id)
			return changes
		}
	}
	ready := 0
	for _, c := range copies {
		voter, learner := slices.Contains(p.want.Voters, c.ID), slices.Contains(p.want.Learners, c.ID)
		if voter && c.CaughtUp {
			ready++
		}
		switch {
		case voter && !c.Voting && !c.CaughtUp:
			return nil
		case voter && !c.Voting:
			change(pb.ConfChangeAddNode, c.ID)
		case c.ID == m.Self:
			// A leader hands over, and its successor lets it go.
		case learner && c.Voting:
			change(pb.ConfChangeAddLearnerNode, c.ID)
		case !voter && !learner:
			change(pb.ConfChangeRemoveNode, c.ID)
		}
	}
	if ready <= len(p.want.Voters)/2 {
		return nil
	}
	return changes
}

type peer struct {
	heardAt, movedAt int
	match            uint64
}

// CopyStatus is one member as its leader sees it.
type CopyStatus struct {
	ID       model.CopyID `json:"id"`
	Voting   bool         `json:"voting"`
	Present  bool         `json:"present"`
	CaughtUp bool         `json:"caught_up"`
	// Behind counts the committed entries that it lacks. It is 0 for one that this leader has never heard.
	Behind uint64 `json:"behind"`
}

// Copies lists the group's members. Only a leader knows how far they are.
func (m *Member) Copies() (copies []CopyStatus) {
	p := &m.placement
	commit := m.node.BasicStatus().GetCommit()
	m.node.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		self := id == uint64(m.Self)
		present := p.present(m, id)
		behind := commit - min(commit, progress.Match)
		if progress.Match == 0 && !present {
			behind = 0
		}
		copies = append(copies, CopyStatus{
			ID: model.CopyID(id), Voting: kind == raft.ProgressTypePeer, Present: present, Behind: behind,
			CaughtUp: self || present && progress.State == tracker.StateReplicate && progress.Match >= max(p.recentCommit, 1),
		})
	})
	return copies
}

// HasBeenSent reports whether a node's copy is keeping up, and has been sent an entry.
func (m *Member) HasBeenSent(node model.NodeID, index uint64) (sent bool) {
	m.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if model.CopyID(id).Node() == node && progress.State == tracker.StateReplicate && progress.Next > index && m.placement.present(m, id) {
			sent = sent || slices.Contains(m.placement.want.Voters, model.CopyID(id)) || slices.Contains(m.placement.want.Learners, model.CopyID(id))
		}
	})
	return sent
}

// SyncedByAll is the last entry that every voter has on its disk. Only a leader knows it.
func (m *Member) SyncedByAll() uint64 {
	synced := m.applied
	m.node.WithProgress(func(_ uint64, kind raft.ProgressType, progress tracker.Progress) {
		if kind == raft.ProgressTypePeer {
			synced = min(synced, progress.Match)
		}
	})
	return synced
}

func (p *placement) heard(m *Member, id uint64) {
	if p.peers[id] == nil {
		p.peers[id] = &peer{movedAt: m.ticks}
	}
	p.peers[id].heardAt = m.ticks
}

func (p *placement) present(m *Member, id uint64) bool {
	known := p.peers[id]
	return id == uint64(m.Self) || known != nil && m.ticks-known.heardAt <= presenceTicks
}

func (p *placement) noteProgress(m *Member, commit uint64) {
	m.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		known := p.peers[id]
		if known == nil {
			return
		}
		if progress.Match > known.match || progress.Match >= commit {
			known.movedAt = m.ticks
		}
		known.match = progress.Match
		if progress.State != tracker.StateSnapshot {
			delete(m.sending, id)
		}
		p.lagging = p.lagging || progress.Match+1 < m.cache.tailFirst() && p.present(m, id)
	})
}

// oldestNeeded is the first entry that a member which is catching up has yet to get.
func (p *placement) oldestNeeded(m *Member) uint64 {
	oldest := uint64(math.MaxUint64)
	if len(m.sending) > 0 {
		return 0
	}
	if m.leadingTerm != 0 {
		for _, known := range p.peers {
			if m.ticks-known.movedAt <= keepLogTicks {
				oldest = min(oldest, known.match+1)
			}
		}
	}
	return oldest
}
