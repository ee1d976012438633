package consensus

import (
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// beatEvery is for a group in which a member lacks something, since the answer to a heartbeat makes Raft send again.
	beatEvery = 2 * TickEvery
	// restingBeatEvery has only to keep followers from calling an election.
	restingBeatEvery = 2 * beatEvery
)

// heartbeats chooses, among the heartbeats that Raft offers at every tick, those that go out. It goes by the clock and not
// by a count of ticks, so all of a node's groups beat at the same moment, and their heartbeats share packets.
type heartbeats struct {
	last time.Time
	due  bool
}

func (h *heartbeats) tick(m *Member, now time.Time) {
	crossed := func(period time.Duration) bool { return !now.Truncate(period).Equal(h.last.Truncate(period)) }
	h.due = crossed(restingBeatEvery) || crossed(beatEvery) && !m.atRest()
	h.last = now
}

func (h *heartbeats) skips(message *pb.Message) bool {
	return !h.due && message.GetType() == pb.MsgHeartbeat && len(message.GetContext()) == 0
}

func (m *Member) atRest() bool {
	rest := m.leadingTerm != 0
	if rest {
		m.node.WithProgress(func(_ uint64, _ raft.ProgressType, progress tracker.Progress) {
			rest = rest && progress.State == tracker.StateReplicate && progress.Match == m.cache.last
		})
	}
	return rest
}

// Routine reports whether a frame is a heartbeat, or the answer to one, for which nobody waits.
func Routine(frame wire.PeerFrame) bool {
	f, ok := frame.(*wire.Raft)
	return ok && len(f.Context) == 0 && (pb.MessageType(f.Type) == pb.MsgHeartbeat || pb.MessageType(f.Type) == pb.MsgHeartbeatResp)
}
