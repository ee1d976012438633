package server

import (
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server/loop"
)

const (
	// handOverPatience bounds a shutdown's wait for other nodes to take the primaries.
	handOverPatience = 3 * time.Second
	shutdownPoll     = 2 * time.Millisecond
)

// Shutdown hands a node's primaries to others, and then closes. Clients move to other servers by themselves.
func (s *Server) Shutdown() {
	s.readiness.stopping.Store(true)
	for deadline := time.Now().Add(handOverPatience); s.topology != nil && time.Now().Before(deadline); time.Sleep(shutdownPoll) {
		busy := false
		_ = s.topology.call(func(t *loop.Topology) { busy = t.Retire() })
		for _, r := range s.partitions.all() {
			_ = r.call(func(p *loop.Partition) { busy = p.Retire() || busy })
		}
		if !busy {
			break
		}
	}
	s.drainDoors()
	s.stopBroadcasts()
	s.Close()
}

// stopBroadcasts waits until the producers that broadcast through this server have their receipts. Each loop bounds that wait.
func (s *Server) stopBroadcasts() {
	for {
		done := true
		for _, r := range s.partitions.all() {
			_ = r.call(func(p *loop.Partition) { done = p.StopBroadcasts() && done })
		}
		if done {
			return
		}
		time.Sleep(shutdownPoll)
	}
}

// Close stops at once, and returns when every goroutine has ended and the data directory is free.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.partitions.close()
		s.uplinks.close()
		s.stop()
		for _, listener := range s.listeners {
			listener.Close()
		}
		if s.web != nil {
			s.web.Close()
		}
		if s.redis != nil {
			s.redis.Close()
		}
		s.running.Wait()
		if s.dir != nil {
			if err := s.dir.Close(); err != nil {
				s.logger.Warn("closing the data directory", zap.Error(err))
			}
			s.reserve.Release()
		}
	})
}
