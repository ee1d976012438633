package loop

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
)

const logNameFormat = "p%d-%d"

func logName(partition model.PartitionID, id model.CopyID) string {
	return fmt.Sprintf(logNameFormat, partition, id.Serial())
}

// group is the part that both kinds of loop share: one copy of a Raft group, if this process has one.
type group struct {
	Config
	now    time.Time
	want   model.Partition
	member *consensus.Member
	// placedAt spaces the reports that the group is in place.
	placedAt time.Time
	// readyToHandOver is nil if nothing need be finished first.
	readyToHandOver func() bool
}

func (g *group) Begin(now time.Time) { g.now = now }

// open reads the disk, and holds up this loop alone while it does.
func (g *group) open(id model.CopyID, founders []model.CopyID, machine consensus.Machine) error {
	log, err := g.Dir.OpenLog(logName(g.Partition, id), storage.Options{SegmentBytes: g.SegmentBytes})
	if err != nil {
		return err
	}
	member, err := consensus.Open(consensus.Config{
		Partition: g.Partition, Self: id, Founders: founders, Dir: g.Dir, Log: log, Machine: machine, Workers: g.Workers,
		CacheBytes: g.CacheBytes, CheckpointBytes: g.SegmentBytes, Logger: g.Logger,
		PromptFollowers: g.Partition == model.TopologyPartition,
		Failed:          func(err error) { g.Surroundings.Failed(g.Partition, id, err) },
		TurnWork:        g.Sizes.Turn, PieceBytes: g.pieceBytes, Send: g.send, ReadyToHandOver: g.readyToHandOver,
		DiskFull: func() bool { return g.Surroundings.MakingRoom() || g.Surroundings.PutRefusal() != nil },
	})
	if err != nil {
		log.Close()
		return err
	}
	g.member = member
	if g.Surroundings.Contradicted(g.Partition, id) {
		member.Close()
	}
	return nil
}

func (g *group) send(f wire.PeerFrame) bool {
	if message, ok := f.(*wire.Raft); ok {
		message.DiskFull, message.MakingRoom = g.Surroundings.PutRefusal() != nil, g.Surroundings.MakingRoom()
		message.Date = g.Surroundings.DateAt(g.now).UnixNano()
	}
	link := g.Surroundings.Node(f.Via().To.Node())
	switch {
	case link == nil:
		return false
	case consensus.Routine(f):
		link.SendSoon(f)
	default:
		link.Send(f)
	}
	return true
}

// pieceBytes is all that fits a frame for a node of level 1, which asks for no second piece.
func (g *group) pieceBytes(to model.CopyID) int {
	if g.Surroundings.LevelOf(to.Node()) < model.Level2 {
		return wire.MaxBatchBytes
	}
	return g.Sizes.PieceBytes
}

// Member is this process's copy of the group, or nil.
func (g *group) Member() *consensus.Member { return g.member }

func (g *group) Receive(f wire.PeerFrame) {
	switch to := f.Via().To; {
	case g.member == nil:
	case to == g.member.Self:
		g.member.Receive(f)
	case g.Partition == model.TopologyPartition && to.Node() == g.Self && to.Serial() > g.member.Self.Serial() && !g.member.Absent():
		// Only this node asks for a new copy of the topology, so it has forgotten that it did.
		g.member.Close()
		g.Surroundings.Failed(g.Partition, to, consensus.ErrForgetful)
	}
}

func (g *group) Tick() {
	if g.member == nil {
		return
	}
	if leader := g.member.Leader(); leader != 0 && leader != g.member.Self && g.Surroundings.Node(leader.Node()) == nil {
		g.member.LeaderUnreachable()
	}
	g.member.Tick(g.now)
	if g.want.Moving() && g.now.Sub(g.placedAt) >= time.Second && g.member.InPlace() {
		g.placedAt = g.now
		g.Surroundings.Placed(g.want)
	}
}

func (g *group) closeMember() {
	member := g.member
	member.Close()
	g.member = nil
	g.Workers.Janitor.Do(func() { member.Log.Close() }, func() {})
}

// removeFormerLogs deletes a copy only when its group has let it go, so a damaged one stays until it is replaced.
// It spares one that is newer than the view, which after a restart may be old.
func (g *group) removeFormerLogs(version uint64) {
	wanted := g.want.All()
	var err error
	g.Workers.Janitor.Do(func() {
		var names []string
		names, err = g.Dir.Logs()
		for _, name := range names {
			var partition model.PartitionID
			var serial uint32
			_, unnamed := fmt.Sscanf(name, logNameFormat, &partition, &serial)
			id := model.NewCopyID(g.Self, serial)
			former := unnamed == nil && partition == g.Partition && uint64(serial) <= version && !slices.Contains(wanted, id)
			if former && err == nil && !g.Surroundings.Contradicted(partition, id) {
				err = g.Dir.RemoveLog(name)
			}
		}
	}, func() {
		if err != nil {
			g.Logger.Warn("a former copy could not be deleted", zap.Error(err))
		}
	})
}

func (g *group) Retire() bool { return g.member != nil && g.member.Retire() }

func (g *group) place(want model.Partition) {
	g.want = want
	if g.member != nil {
		g.member.Place(want)
	}
}
