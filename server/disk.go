package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
)

// reservedSegments is held back on the disk, and puts stop when less than as much again is free.
// Acks, checkpoints and compaction live on that.
const reservedSegments = 2

// disk is what a node knows of the one that has its data directory.
type disk struct {
	path string
	// probing has a value while the sync time is measured.
	probing chan struct{}
	free    atomic.Int64
	// refusal answers puts while the disk is nearly full, and no history can give way.
	refusal atomic.Pointer[model.Error]
	// makingRoom is set while it is nearly full, and history is giving way.
	makingRoom atomic.Bool
	// spentSeen says that the last look knew of writes that live on the reserve.
	spentSeen atomic.Bool

	// These belong to whoever looks at the disk: when it was last found with room, and with history.
	roomAt, historyAt time.Time
}

const (
	lookEvery = 200 * time.Millisecond
	// freeingTakes is ample for the space of history that has been dropped to come back.
	freeingTakes = 3 * time.Second
	// roomPatience bounds the wait of puts. History goes on giving way while they are refused.
	roomPatience = 10 * time.Second
)

// watchDisk holds puts back while the disk is nearly full, and takes them again when it is not.
func (s *Server) watchDisk(data string) {
	s.disk.path, s.disk.probing, s.disk.roomAt = data, make(chan struct{}, 1), time.Now()
	s.lookAtDisk()
	s.every(lookEvery, s.lookAtDisk)
}

func (s *Server) lookAtDisk() {
	d := &s.disk
	if free, err := s.reserve.FreeBytes(d.path); err == nil {
		d.free.Store(free)
	}
	room, err := s.reserve.Refill(d.path)
	if room {
		d.roomAt = time.Now()
	} else if s.hasHistory() {
		d.historyAt = time.Now()
	}
	switch making := !room && time.Since(d.historyAt) < freeingTakes && time.Since(d.roomAt) < roomPatience; {
	case making:
		d.refusal.Store(nil)
		if !d.makingRoom.Swap(true) {
			s.logger.Warn("the disk is nearly full, so history that is kept for replay gives way")
		}
	case !room:
		if d.refusal.Swap(loop.DiskFull(s.self.Name)) == nil {
			s.logger.Warn("the disk is nearly full, so puts are refused", zap.Error(err))
		}
		d.makingRoom.Store(false)
	default:
		d.makingRoom.Store(false)
		if d.refusal.Swap(nil) != nil {
			s.logger.Info("the disk has room again")
		}
	}
	d.spentSeen.Store(!room && s.reserve.Spent())
}

func (s *Server) hasHistory() (found bool) {
	for _, r := range s.partitions.all() {
		_ = r.call(func(p *loop.Partition) { found = found || p.HistoryBytes() > 0 })
	}
	return found
}

func (s *surroundings) PutRefusal() *model.Error { return s.disk.refusal.Load() }

// MakingRoom also holds puts back until the next look, if a write has found the disk full since the last.
func (s *surroundings) MakingRoom() bool {
	return s.disk.makingRoom.Load() || s.reserve.Spent() && !s.disk.spentSeen.Load()
}

// Disk is as it was when it was last looked at, since a disk that hangs must not hold up an answer.
func (s *surroundings) Disk() admin.Disk {
	disk := admin.Disk{Free: s.disk.free.Load(), Full: s.disk.refusal.Load() != nil}
	for _, c := range s.record.snapshot().Contradicted {
		disk.Contradicted = append(disk.Contradicted, c.Partition)
	}
	return disk
}

var errDiskHangs = errors.New("a small write and its sync have not ended in time")

// SyncTime runs one probe at a time, so that a disk which hangs holds one goroutine only.
func (s *surroundings) SyncTime(ctx context.Context) (time.Duration, error) {
	select {
	case s.disk.probing <- struct{}{}:
	case <-ctx.Done():
		return 0, errDiskHangs
	}
	var median time.Duration
	ended := make(chan error, 1)
	go func() {
		var err error
		median, err = storage.SyncTime(s.reserve.FS, s.disk.path, time.Now)
		<-s.disk.probing
		ended <- err
	}()
	select {
	case err := <-ended:
		return median, err
	case <-ctx.Done():
		return 0, errDiskHangs
	}
}
