package server

import (
	"sync"

	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/redis"
)

// startDoors makes what the doors share. It connects to the ingress when a door first needs it.
func (s *Server) startDoors() {
	listener := newLocalListener()
	s.doors = door.NewBroker(door.Config{Authenticate: s.ingress.Authenticate, Now: s.proc.Now, Dial: listener.dial, Memory: s.budget})
	s.ingress.ServeDoors(listener, doorAt)
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		listener.Close()
		s.doors.Close()
	})
}

// doorAt names the doors' consumers of a queue for an operator. They share one attachment, so the name goes by the queue.
func doorAt(queue string) string {
	if queue == redis.Queue {
		return "redis"
	}
	return admin.HTTPClient
}

// Doors is the cluster as this server's doors see it.
func (s *Server) Doors() *door.Broker { return s.doors }

// drainDoors answers the requests and commands that have come in, while the links upward are still open.
func (s *Server) drainDoors() {
	var draining sync.WaitGroup
	if s.redis != nil {
		draining.Go(func() { s.redis.Drain(drainPatience) })
	}
	if s.http != nil {
		draining.Go(s.http.drain)
	}
	draining.Wait()
}
