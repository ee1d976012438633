package server

import (
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/loop"
)

// reservedSegments is held back on the disk, and puts stop when less than as much again is free.
// Acks, checkpoints and compaction live on that.
const reservedSegments = 2

// watchDisk refuses puts while the disk is nearly full, and takes them again when it is not.
func (s *Server) watchDisk(data string) {
	look := func() {
		switch room, err := s.reserve.Refill(data); {
		case !room && s.putRefusal.Swap(loop.DiskFull(s.self.Name)) == nil:
			s.logger.Warn("the disk is nearly full, so puts are refused", zap.Error(err))
		case room && s.putRefusal.Swap(nil) != nil:
			s.logger.Info("the disk has room again")
		}
	}
	look()
	s.every(200*time.Millisecond, look)
}
