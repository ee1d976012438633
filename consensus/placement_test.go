package consensus

import (
	"io"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func (statelessMachine) Level() model.Level              { return 0 }
func (statelessMachine) EntryLevel([]byte) model.Level   { return 0 }
func (statelessMachine) Lead(bool)                       {}
func (statelessMachine) Freeze() Frozen                  { return statelessMachine{} }
func (statelessMachine) Take(*work.Budget) bool          { return true }
func (statelessMachine) WriteCheckpoint(io.Writer) error { return nil }
func (statelessMachine) Live() []uint64                  { return nil }
func (statelessMachine) Decode([]byte) (Decoded, error)  { return Decoded{Install: func() {}}, nil }

// group is members whose frames and disk jobs wait in one line.
type group struct {
	members map[model.CopyID]*Member
	disks   map[model.CopyID]*memfs.FS
	// away is a member that gets no frames.
	away   model.CopyID
	events []func()
	now    time.Time
}

func (g *group) Do(job, done func()) { g.events = append(g.events, job, done) }

// newGroup has a network that loses every order to take the leadership over.
func newGroup(t *testing.T, want model.Partition) *group {
	g := &group{members: map[model.CopyID]*Member{}, disks: map[model.CopyID]*memfs.FS{}}
	send := func(frame wire.PeerFrame) bool {
		if frame.Via().To == g.away {
			return false
		}
		if f, ok := frame.(*wire.Raft); !ok || pb.MessageType(f.Type) != pb.MsgTimeoutNow {
			g.events = append(g.events, func() { g.members[frame.Via().To].Receive(frame) })
		}
		return true
	}
	for _, id := range want.Voters {
		g.disks[id] = memfs.New()
		dir, err := storage.OpenDir(g.disks[id].Process(), "/data")
		if err != nil {
			t.Fatal(err)
		}
		log, err := dir.OpenLog("log", storage.Options{SegmentBytes: 1 << 10})
		if err == nil {
			g.members[id], err = Open(Config{Self: id, Founders: want.Voters, Dir: dir, Log: log, Machine: statelessMachine{}, Workers: Workers{g, g, g},
				TurnWork: work.Millisecond, DiskFull: func() bool { return false }, PieceBytes: func(model.CopyID) int { return 1 << 10 },
				Send: send, Failed: func(err error) { t.Fatal(err) }, CacheBytes: 1 << 20, CheckpointBytes: 1 << 20, Logger: zap.NewNop()})
		}
		if err != nil {
			t.Fatal(err)
		}
		g.members[id].Place(want)
	}
	return g
}

func (g *group) pass(d time.Duration) {
	for range d / TickEvery {
		g.now = g.now.Add(TickEvery)
		for _, m := range g.members {
			g.events = append(g.events, func() { m.Tick(g.now) })
		}
		for ; len(g.events) > 0; g.events = g.events[1:] {
			g.events[0]()
			for _, m := range g.members {
				m.Flush()
				m.EndTurn()
			}
		}
	}
}

func TestAnIdleGroupEndsAJointStepAlthoughAHandOverFailedDuringIt(t *testing.T) {
	var ids []model.CopyID
	for node := range model.NodeID(5) {
		ids = append(ids, model.NewCopyID(node+1, 0))
	}
	g := newGroup(t, model.Partition{Primary: 1, Voters: ids})
	g.pass(2 * time.Second)
	leader := g.members[ids[0]]
	leader.Place(model.Partition{Primary: 1, Voters: ids[:3], Learners: ids[3:]})
	leader.Tick(g.now)
	leader.Retire()
	g.pass(TickEvery)
	if len(leader.conf.VotersOutgoing) == 0 {
		t.Fatal("the group is in no joint step")
	}
	g.pass(3 * time.Second)
	if !leader.InPlace() {
		t.Errorf("the members are still %v", leader.conf)
	}
}
