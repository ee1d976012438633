package consensus

import (
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/ramify-mq/ramify/internal/model"
)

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
