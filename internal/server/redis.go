package server

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"

	"github.com/ramify-mq/ramify/internal/gateway/redis"
	"github.com/ramify-mq/ramify/internal/web"
)

// RedisOff is the value of Config.Redis that takes a remembered listener away.
const RedisOff = "off"

// Redis is the address of its Redis listener, or "" if it has none.
func (s *Server) Redis() string {
	if s.redis == nil {
		return ""
	}
	return s.redis.Addr()
}

func (c *Config) checkRedis() error {
	if c.Redis == "" || c.Redis == RedisOff {
		return nil
	}
	_, port, err := net.SplitHostPort(c.Redis)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		return invalid("--redis needs HOST:PORT or off, not %.300q", c.Redis)
	}
	return nil
}

func (s *Server) listenRedis() (err error) {
	if cmp.Or(s.config.Redis, RedisOff) == RedisOff {
		return nil
	}
	if s.config.TLSCert != "" && s.userCertificate == nil {
		if s.userCertificate, err = web.LoadCertificate(s.config.TLSCert, s.config.TLSKey); err != nil {
			return invalid("--tls-cert and --tls-key: %v", err)
		}
	}
	listener, err := net.Listen("tcp", s.config.Redis)
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	limits := s.config.orDefaults()
	config := redis.Config{Dial: s.DialLocal, Limits: redis.DefaultLimits, Logger: s.logger.Named("redis")}
	config.Connections, config.Strangers, config.Subscriptions = limits.MaxConnections, limits.MaxHandshakes, limits.MaxConsumers
	config.IncomingBytes = cmp.Or(s.config.Memory, defaultMemory) / 4
	if s.userCertificate != nil || !web.OnLoopback(listener) {
		config.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		if config.TLS.GetCertificate, err = s.httpCertificate(); err != nil {
			listener.Close()
			return err
		}
	}
	s.redis = redis.Serve(listener, config)
	return nil
}
