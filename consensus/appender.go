package consensus

import (
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/storage"
)

// hungTicks is how long one write and sync may take.
const hungTicks = 4 * ticksInSecond

// appender writes to the log. It writes at once when it is idle, and all that arrives during a write shares the next sync.
type appender struct {
	waiting []*pb.Message
	busy    bool
	// since is the tick at which the present write began.
	since int
	// hard is Raft's latest hard state, and written the last that went to the disk.
	hard, written storage.HardState
	// urgent writes a commit index that would otherwise wait for the next entry or second.
	// A restart must know of every change of members that this one has acted on.
	urgent bool
	// remembering waits for the next write of the commit index.
	remembering []func()
}

// WhenRemembered calls done, in order, once a restart would apply all that has been applied. It needs a Flush.
func (m *Member) WhenRemembered(done func()) {
	m.appender.urgent = true
	m.appender.remembering = append(m.appender.remembering, done)
}

func (a *appender) add(m *Member, message *pb.Message) {
	if snapshot := message.GetSnapshot(); snapshot != nil {
		// The checkpoint has the effects of the entries that wait to be applied, and a later list of members.
		m.applier.acknowledge(m, len(m.applier.entries))
		m.cache.reset(snapshot.GetMetadata().GetIndex(), snapshot.GetMetadata().GetTerm())
	}
	m.cache.append(message.GetEntries())
	a.waiting = append(a.waiting, message)
}

// hung reports whether a write has taken too long. It is never true of a lone voter, for whom nobody could stand in.
func (a *appender) hung(m *Member) bool {
	return a.busy && m.ticks-a.since > hungTicks && len(m.conf.Voters) > 1
}

func (a *appender) tick(m *Member) { a.urgent = a.urgent || m.ticks%ticksInSecond == 0 }

func (a *appender) start(m *Member) {
	if a.busy || m.err != nil {
		return
	}
	writes := a.gather()
	messages, remembering := a.waiting, a.remembering
	a.waiting, a.remembering = nil, nil
	if len(writes) == 0 {
		m.remembered(remembering)
		// Answers that promise nothing new need no sync.
		if len(messages) > 0 {
			m.answer(messages)
			m.drain()
			a.start(m)
		}
		return
	}
	a.busy = true
	a.since = m.ticks
	a.urgent = false
	a.written = a.hard
	var err error
	m.Workers.Writer.Do(func() { err = m.write(writes) }, func() {
		a.busy = false
		if err != nil {
			m.fail(fmt.Errorf("writing the log: %w", err))
		}
		m.answer(messages)
		m.remembered(remembering)
	})
}

func (m *Member) remembered(waiting []func()) {
	for _, done := range waiting {
		if m.err == nil {
			done()
		}
	}
}

// write is an optional checkpoint, then consecutive entries and the hard state that goes with them.
type write struct {
	checkpoint *storage.Checkpoint
	entries    []storage.Entry
	hard       storage.HardState
}

// gather turns the waiting messages into as few writes as it can.
func (a *appender) gather() (writes []write) {
	for _, message := range a.waiting {
		if message.Term != nil {
			a.hard = storage.HardState{Term: message.GetTerm(), Vote: message.GetVote(), Commit: message.GetCommit()}
		}
		entries := convert(message.GetEntries(), storageEntry)
		last := len(writes) - 1
		switch snapshot := message.GetSnapshot(); {
		case snapshot != nil:
			writes = append(writes, write{checkpointOf(snapshot), entries, a.hard})
		case len(entries) == 0:
		case last >= 0 && len(writes[last].entries) > 0 && entries[0].Index == writes[last].entries[len(writes[last].entries)-1].Index+1:
			writes[last].entries = append(writes[last].entries, entries...)
			writes[last].hard = a.hard
		default:
			writes = append(writes, write{nil, entries, a.hard})
		}
	}
	promised := a.hard.Term != a.written.Term || a.hard.Vote != a.written.Vote
	switch {
	case len(writes) > 0:
		writes[len(writes)-1].hard = a.hard
	case promised || a.urgent && a.hard != a.written:
		writes = append(writes, write{hard: a.hard})
	}
	return writes
}

// write runs outside the loop. It first raises the directory's format to what the entries need. It reads the entries
// themselves, since a follower may be sent them before its view has the new level.
func (m *Member) write(writes []write) error {
	var level model.Level
	mayRise := m.Dir.Format() < storage.FormatVersion
	for _, w := range writes {
		for _, entry := range w.entries {
			if mayRise && pb.EntryType(entry.Kind) == pb.EntryNormal {
				level = max(level, m.Machine.EntryLevel(entry.Data))
			}
		}
	}
	if err := m.Dir.RaiseFormat(level.Format()); err != nil {
		return err
	}
	return writeAll(m.Log, writes)
}

func writeAll(log *storage.Log, writes []write) error {
	for _, w := range writes {
		if w.checkpoint != nil {
			if err := log.Install(*w.checkpoint, &w.hard); err != nil {
				return err
			}
		}
		if err := appendEntries(log, w.entries, &w.hard); err != nil {
			return err
		}
	}
	return log.Sync()
}

// appendEntries writes the commit index before each change of members too. A torn write could otherwise leave a member
// two changes behind its own log, and a majority of those old members need not overlap one of the new.
func appendEntries(log *storage.Log, entries []storage.Entry, hard *storage.HardState) error {
	from := 0
	for i, entry := range entries {
		if i > 0 && pb.EntryType(entry.Kind) == pb.EntryConfChangeV2 {
			if err := log.Append(entries[from:i], hard); err != nil {
				return err
			}
			from = i
		}
	}
	return log.Append(entries[from:], hard)
}

// answer sends what Raft held back until these messages were on disk.
func (m *Member) answer(messages []*pb.Message) {
	for _, message := range messages {
		if snapshot := message.GetSnapshot(); snapshot != nil && m.err == nil {
			m.fail(m.restore(*checkpointOf(snapshot)))
		}
		if m.err != nil {
			return
		}
		for _, response := range message.GetResponses() {
			m.send(response)
		}
	}
}
