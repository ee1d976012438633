package consensus

import (
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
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
