package consensus

import (
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/internal/wire"
)

func TestACommitNoticeWaitsForTheNextAppendOrTick(t *testing.T) {
	var notices commitNotices
	offer := func(to, commit uint64, entries int, wantHeld bool) {
		t.Helper()
		if held := notices.hold(&pb.Message{Type: pb.MsgApp.Enum(), To: &to, Commit: &commit, Entries: make([]*pb.Entry, entries)}); held != wantHeld {
			t.Fatalf("an append to %d of %d entries at commit %d: held is %v", to, entries, commit, held)
		}
	}
	tick := func(want ...uint64) {
		t.Helper()
		var got []uint64
		notices.release(func(m *pb.Message) { got = append(got, m.GetTo(), m.GetCommit()) })
		if !slices.Equal(got, want) {
			t.Fatalf("the tick sent (follower, commit) %v, not %v", got, want)
		}
	}
	offer(1, 5, 1, false)
	offer(2, 5, 1, false)
	offer(1, 6, 0, true)
	offer(2, 6, 0, true)
	offer(1, 6, 1, false)
	offer(2, 7, 0, true)
	tick(2, 7)
	tick()
	offer(2, 7, 0, false)
}

func TestFollowersHearAtOnceThatAChangeOfMembersIsCommitted(t *testing.T) {
	m := loneLeader(t)
	var told []uint64
	m.Send = func(f wire.PeerFrame) bool {
		told = append(told, f.(*wire.Raft).Commit)
		return true
	}
	for commit := range uint64(2) {
		m.send(&pb.Message{Type: pb.MsgApp.Enum(), To: new(uint64(2)), Commit: &commit})
	}
	kind, change, err := pb.MarshalConfChange(&pb.ConfChangeV2{Changes: []*pb.ConfChangeSingle{{NodeId: new(uint64(2))}}})
	if err != nil || len(told) != 1 {
		t.Fatalf("before the change, the follower was told of commits %v: %v", told, err)
	}
	if _, err := m.applyEntry(&pb.Entry{Type: &kind, Data: change}); err != nil || !slices.Equal(told, []uint64{0, 1}) {
		t.Fatalf("the follower was told of commits %v: %v", told, err)
	}
}
