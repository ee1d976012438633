package loop

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/storage"
)

// LogNameFormat has the partition and the serial number of a copy.
const LogNameFormat = "p%d-%d"

// LogName is the name of a copy's log in the data directory.
func LogName(partition model.PartitionID, id model.CopyID) string {
	return fmt.Sprintf(LogNameFormat, partition, id.Serial())
}

// localCopy is this process's copy of a Raft group, if it has one. Both kinds of loop are built on it.
type localCopy struct {
	Config
	now    time.Time
	want   model.Partition
	member *consensus.Member
	// placedAt spaces the reports that the group is in place.
	placedAt time.Time
	// readyToHandOver reports whether the leadership may be handed over now. It is nil if that is always so.
	readyToHandOver func() bool
}

func (c *localCopy) Begin(now time.Time) { c.now = now }

// open opens a copy. It reads the disk, which holds up this loop and no other.
func (c *localCopy) open(id model.CopyID, founders []model.CopyID, machine consensus.Machine) error {
	log, err := c.Dir.OpenLog(LogName(c.Partition, id), storage.Options{SegmentBytes: c.SegmentBytes})
	if err != nil {
		return err
	}
	member, err := consensus.Open(consensus.Config{
		Partition: c.Partition, Self: id, Founders: founders, Dir: c.Dir, Log: log, Machine: machine, Workers: c.Workers,
		CacheBytes: c.CacheBytes, CheckpointBytes: c.SegmentBytes, Logger: c.Logger,
		PromptFollowers: c.Partition == model.TopologyPartition,
		Failed:          func(err error) { c.Process.Failed(c.Partition, id, err) },
		TurnWork:        c.Sizes.Turn, PieceBytes: c.pieceBytes, Send: c.send, ReadyToHandOver: c.readyToHandOver,
		DiskFull: func() bool {
			_, full := c.Process.FullDisk()
			return full || c.Process.MakingRoom()
		},
	})
	if err != nil {
		log.Close()
		return err
	}
	c.member = member
	if c.Process.Contradicted(c.Partition, id) {
		member.Close()
	}
	return nil
}

func (c *localCopy) send(f wire.PeerFrame) bool {
	if message, ok := f.(*wire.Raft); ok {
		_, message.DiskFull = c.Process.FullDisk()
		message.MakingRoom = c.Process.MakingRoom()
		message.Date = c.Process.DateAt(c.now).UnixNano()
		message.BatchBytes = replica.BatchBytes
	}
	link := c.Process.Node(f.Via().To.Node())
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

// pieceBytes is how much of a checkpoint one frame carries. A node of level 1 never asks for a second piece, so it gets all that fits.
func (c *localCopy) pieceBytes(to model.CopyID) int {
	if c.Process.LevelOf(to.Node()) < model.Level2 {
		return wire.MaxBatchBytes
	}
	return c.Sizes.PieceBytes
}

// Member is this process's copy of the group, or nil.
func (c *localCopy) Member() *consensus.Member { return c.member }

func (c *localCopy) Receive(f wire.PeerFrame) {
	switch to := f.Via().To; {
	case c.member == nil:
	case to == c.member.Self:
		c.member.Receive(f)
	case c.Partition == model.TopologyPartition && to.Node() == c.Self && to.Serial() > c.member.Self.Serial() && !c.member.Absent():
		// Only this node asks for a new copy of the topology, so it has forgotten that it did.
		c.member.Close()
		c.Process.Failed(c.Partition, to, consensus.ErrForgetful)
	}
}

func (c *localCopy) Tick() {
	if c.member == nil {
		return
	}
	if leader := c.member.Leader(); leader != 0 && leader != c.member.Self && c.Process.Node(leader.Node()) == nil {
		c.member.LeaderUnreachable()
	}
	c.member.Tick(c.now)
	if c.want.Moving() && c.now.Sub(c.placedAt) >= time.Second && c.member.InPlace() {
		c.placedAt = c.now
		c.Process.Placed(c.want)
	}
}

// Close stops the member.
func (c *localCopy) Close() {
	if c.member != nil {
		c.member.Close()
	}
}

func (c *localCopy) closeMember() {
	member := c.member
	member.Close()
	c.member = nil
	c.Workers.Maintenance.Do(func() { member.Log.Close() }, func() {})
}

// removeFormerLogs deletes a copy only when its group has let it go, so a damaged one stays until it is replaced.
// It spares one that is newer than the view, which after a restart may be old.
func (c *localCopy) removeFormerLogs(version uint64) {
	wanted := c.want.All()
	var err error
	c.Workers.Maintenance.Do(func() {
		var names []string
		names, err = c.Dir.Logs()
		for _, name := range names {
			var partition model.PartitionID
			var serial uint32
			_, unnamed := fmt.Sscanf(name, LogNameFormat, &partition, &serial)
			id := model.NewCopyID(c.Self, serial)
			former := unnamed == nil && partition == c.Partition && uint64(serial) <= version && !slices.Contains(wanted, id)
			if former && err == nil && !c.Process.Contradicted(partition, id) {
				err = c.Dir.RemoveLog(name)
			}
		}
	}, func() {
		if err != nil {
			c.Logger.Warn("a former copy could not be deleted", zap.Error(err))
		}
	})
}

func (c *localCopy) Retire() bool { return c.member != nil && c.member.Retire() }

func (c *localCopy) place(want model.Partition) {
	c.want = want
	if c.member != nil {
		c.member.Place(want)
	}
}
