package server

import (
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/wire"
)

// reservedSegments is the free space, in segments, that puts may not use. Acks, checkpoints and compaction live on it.
const reservedSegments = 4

// watchDisk refuses puts while the disk is nearly full, and takes them again when it is not.
func (s *Server) watchDisk() {
	look := func() {
		free, err := s.dir.FreeBytes()
		reserve := reservedSegments * s.segmentBytes
		switch full := err == nil && free < reserve; {
		case full && s.putRefusal.Load() == nil:
			s.logger.Warn("the disk is nearly full, so puts are refused", zap.Int64("free", free))
			s.putRefusal.Store(wire.Errorf(wire.CodeDiskFull, "the disk of node %s has less than %s free: consume messages, or make room",
				s.self.Name, humanize.IBytes(uint64(reserve))))
		case !full && s.putRefusal.Swap(nil) != nil:
			s.logger.Info("the disk has room again")
		}
	}
	look()
	s.every(100*time.Millisecond, look)
}
