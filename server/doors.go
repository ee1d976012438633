package server

import (
	"sync"

	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/redis"
)

// startDoors makes what the doors share. It connects to the ingress when a door first needs it.
// It starts no door: listenRedis and mountGateway do that.
func (s *Server) startDoors() {
	listener := newLocalListener()
	s.doors = door.NewBroker(door.Config{Authenticate: s.ingress.Authenticate, Now: s.proc.Now, Dial: listener.dial, Memory: s.budget})
	s.ingress.Serve(listener, doorAt)
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		listener.Close()
		s.doors.Close()
	})
}

// doorAt returns the client name that an operator sees for the doors' consumers of a queue. All doors share one attachment
// to each queue, so the server cannot tell which door a consumer came by. It takes every queue but Redis's to be the HTTP door's.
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
