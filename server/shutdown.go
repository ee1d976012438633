package server

import (
	"time"

	"github.com/ramify-mq/ramify/server/loop"
)

const (
	// handOverPatience bounds a shutdown's wait for other nodes to take the primaries.
	handOverPatience = 3 * time.Second
	shutdownPoll     = 2 * time.Millisecond
)

// Shutdown hands a node's primaries to others, and then closes. Clients move to other servers by themselves.
func (s *Server) Shutdown() {
	s.stopping.Store(true)
	if s.proc.IsNode() {
		s.handOver()
	}
	s.drainDoors()
	// The producers that broadcast through this server get their receipts first. Each loop bounds that wait.
	for s.loops.Any(func(p *loop.Partition) bool { return !p.StopBroadcasts() }) {
		time.Sleep(shutdownPoll)
	}
	s.Close()
}

func (s *Server) handOver() {
	for deadline := time.Now().Add(handOverPatience); time.Now().Before(deadline); time.Sleep(shutdownPoll) {
		topologyBusy := false
		_ = s.loops.Topology.Call(func(t *loop.Topology) { topologyBusy = t.Retire() })
		partitionsBusy := s.loops.Any((*loop.Partition).Retire)
		if !topologyBusy && !partitionsBusy {
			return
		}
	}
}

// Close stops at once, and returns when every goroutine has ended and the data directory is free.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.loops.Close()
		s.mesh.Close()
		s.proc.Stop()
		for _, listener := range s.listeners {
			listener.Close()
		}
		if s.http != nil {
			s.http.web.Close()
		}
		if s.redis != nil {
			s.redis.Close()
		}
		s.proc.Wait()
		s.role.release(s.proc.Logger)
	})
}
