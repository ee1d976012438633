package server

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/server/metrics"
	"github.com/ramify-mq/ramify/server/web"
)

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
	s.openDoors = append(s.openDoors, redisDoor{s.redis})
	return nil
}

// redisDoor is an openDoor.
type redisDoor struct{ *redis.Door }

func (d redisDoor) nameAt(queue string) string {
	if queue == d.Queue || queue == model.RosterOf(d.Queue) {
		return "redis"
	}
	return ""
}

func (d redisDoor) measure(m *metrics.Snapshot) { m.Redis = d.Counts() }
