package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

var errStarting = model.Errorf(model.CodeUnavailable, "the server is starting")

// identityPatience is less than the silence after which a dialler gives UDP up.
const identityPatience = 250 * time.Millisecond

func (s *Server) listen(resetKey [32]byte) error {
	conf := &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		// The cluster dials a node that has joined a moment before that has its identity. A refusal would send it to TLS for good.
		ctx, cancel := context.WithTimeout(s.life, identityPatience)
		defer cancel()
		if !s.await(ctx, func() bool { return s.serverTLS.Load() != nil }) {
			return nil, errStarting
		}
		return s.serverTLS.Load(), nil
	}}
	s.startBudget()
	s.startDescriptors()
	s.quotas.greeting = transport.NewHandshakeLimiter(s.config.orDefaults().MaxHandshakes)
	wanted := cmp.Or(s.config.Listen, DefaultListen)
	listener, err := s.config.Network.Listen(wanted, conf, resetKey)
	if err != nil {
		return err
	}
	s.accept(listener)
	host, _, _ := net.SplitHostPort(wanted)
	_, port, _ := net.SplitHostPort(listener.Addr())
	s.config.Listen = net.JoinHostPort(host, port)
	s.self.Addr = s.config.advertised()

	if s.config.Socket != "" {
		if listener, err = transport.ListenUnix(s.config.Socket, s.listenerLimits()); err != nil {
			return err
		}
		s.accept(listener)
	}
	s.accept(s.local)
	if err := s.listenHTTP(); err != nil {
		return err
	}
	return s.listenRedis()
}

func (s *Server) listenerLimits() transport.Limits {
	return transport.Limits{Pending: s.config.orDefaults().MaxHandshakes, Memory: s.budget, Descriptors: s.descriptors}
}

func (s *Server) accept(listener transport.Listener) {
	s.listeners = append(s.listeners, listener)
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				if s.life.Err() == nil {
					s.fail(err)
				}
				return
			}
			s.running.Go(func() { s.runSession(conn) })
		}
	})
}
