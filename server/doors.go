package server

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"sync"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/server/web"
)

// startDoors makes what the doors share. It connects to the ingress when a door first needs it.
// It starts no door: listenRedis and mountGateway do that.
func (s *Server) startDoors() {
	listener := newLocalListener()
	s.doors = door.NewBroker(door.Config{Authenticate: s.ingress.AuthenticateAtDoor, Now: s.proc.Now, Dial: listener.dial, Memory: s.budget})
	s.ingress.Serve(listener, s.doorAt)
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		listener.Close()
		s.doors.Close()
	})
}

// doorAt returns the client name that an operator sees for the doors' consumers of a queue. All doors share one attachment
// to each queue, so the server cannot tell which door a consumer came by. It takes every queue but Redis's to be the HTTP door's.
func (s *Server) doorAt(queue string) string {
	if ofRedis := cmp.Or(s.config.RedisQueue, redis.Queue); queue == ofRedis || queue == model.RosterOf(ofRedis) {
		return "redis"
	}
	return admin.HTTPClient
}

// Doors is the cluster as this server's doors see it.
func (s *Server) Doors() *door.Broker { return s.doors }

// drainDoors answers the requests and commands that have come in, while the links upward are still open.
func (s *Server) drainDoors() {
	var draining sync.WaitGroup
	draining.Go(func() { s.webSockets.Drain(drainPatience) })
	if s.redis != nil {
		draining.Go(func() { s.redis.Drain(drainPatience) })
	}
	if s.mainPort != nil {
		draining.Go(func() { s.mainPort.Drain(drainPatience) })
	}
	if s.http != nil {
		draining.Go(s.http.drain)
	}
	draining.Wait()
}

// redisOff is the value of Config.Redis for no listener.
const redisOff = "off"

// Redis is the address of its Redis listener, or "" if it has none.
func (s *Server) Redis() string {
	if s.redis == nil {
		return ""
	}
	return s.redis.Addr()
}

func (s *Server) listenRedis() error {
	if cmp.Or(s.config.Redis, redisOff) == redisOff {
		return nil
	}
	if err := s.loadUserCertificate(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.config.Redis)
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	limits := s.config.OrDefaults()
	config := redis.Config{Broker: s.doors, Queue: s.config.RedisQueue, Memory: s.budget, Limits: redis.DefaultLimits, Logger: s.proc.Logger.Named("redis")}
	config.Connections = limits.MaxConnections
	config.Strangers = limits.MaxHandshakes
	config.Subscriptions = limits.MaxConsumers
	config.CommandBytes = min(config.CommandBytes, s.config.largestRequest())
	if s.userCertificate != nil || !web.OnLoopback(listener) {
		config.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		config.TLS.GetCertificate, err = s.httpCertificate()
		if err != nil {
			listener.Close()
			return err
		}
	}
	s.redis = redis.Serve(s.descriptors.Listen(listener), config)
	return nil
}
