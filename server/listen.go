package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/process"
)

// identityPatience is less than the silence after which a dialler gives UDP up.
const identityPatience = 250 * time.Millisecond

// listen opens all the listeners, and settles the advertised address.
func (s *Server) listen(resetKey [32]byte) error {
	s.startDescriptors()
	wanted := cmp.Or(s.config.Listen, DefaultListen)
	listener, err := s.config.Network.Listen(wanted, &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: s.awaitIdentity}, resetKey)
	if err != nil {
		return err
	}
	s.accept(listener)
	host, _, _ := net.SplitHostPort(wanted)
	_, port, _ := net.SplitHostPort(listener.Addr())
	s.config.Listen = net.JoinHostPort(host, port)
	s.proc.Self.Addr = s.config.advertised()

	if s.config.Socket != "" {
		listener, err := transport.ListenUnix(s.config.Socket, s.listenerLimits())
		if err != nil {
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

// awaitIdentity holds a handshake up for a moment. The cluster dials a node that has joined just before that has its identity,
// and a refusal would send the dialler to TLS for good.
func (s *Server) awaitIdentity(*tls.ClientHelloInfo) (*tls.Config, error) {
	ctx, cancel := context.WithTimeout(s.proc.Context(), identityPatience)
	defer cancel()
	if !s.proc.Await(ctx, func() bool { return s.proc.Gate.TLS() != nil }) {
		return nil, process.ErrStarting
	}
	return s.proc.Gate.TLS(), nil
}

func (s *Server) listenerLimits() transport.Limits {
	return transport.Limits{Pending: s.config.OrDefaults().MaxHandshakes, Memory: s.budget, Descriptors: s.descriptors}
}

func (s *Server) accept(listener transport.Listener) {
	s.listeners = append(s.listeners, listener)
	s.ingress.Serve(listener, nil)
}
