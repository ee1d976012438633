package consensus

import (
	"slices"
	"testing"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

func loneLeader(t *testing.T) *Member {
	store := raft.NewMemoryStorage()
	if err := store.ApplySnapshot(&pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(uint64(1)), ConfState: &pb.ConfState{Voters: []uint64{1}}}}); err != nil {
		t.Fatal(err)
	}
	node, err := raft.NewRawNode(&raft.Config{ID: 1, Storage: store, ElectionTick: electionTicks, HeartbeatTick: 1, MaxInflightMsgs: 1, Applied: 1})
	if err != nil {
		t.Fatal(err)
	}
	for _ = node.Campaign(); node.HasReady(); {
		ready := node.Ready()
		_ = store.Append(ready.Entries)
		node.Advance(ready)
	}
	m := &Member{node: node, leadingTerm: 1}
	m.cache.last, _ = store.LastIndex()
	return m
}

func TestHeartbeatsFollowTheClockAndSlowDownAtRest(t *testing.T) {
	m := loneLeader(t)
	beats := func(ticksAt ...int) (at []int) {
		for _, ms := range ticksAt {
			m.heartbeats.tick(m, time.UnixMilli(int64(ms)))
			if !m.heartbeats.skips(&pb.Message{Type: pb.MsgHeartbeat.Enum()}) {
				at = append(at, ms)
			}
			if m.heartbeats.skips(&pb.Message{Type: pb.MsgHeartbeat.Enum(), Context: []byte{1}}) {
				t.Fatal("a heartbeat of a quorum check was skipped")
			}
		}
		return at
	}
	if got := beats(0, 50, 100, 150, 200, 250, 470, 500, 550, 600); !slices.Equal(got, []int{0, 200, 470, 600}) {
		t.Errorf("at rest, the beats were at %v", got)
	}
	m.cache.last++
	if got := beats(650, 700, 750, 800, 850, 900); !slices.Equal(got, []int{700, 800, 900}) {
		t.Errorf("with an entry under way, the beats were at %v", got)
	}
}
