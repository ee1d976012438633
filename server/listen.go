package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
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

// errStopped is final, so that a local client ends with its server and does not wait for it to return.
var errStopped = model.Errorf("stopped", "the server has stopped")

// DialLocal makes a client of this very process, over memory. Its token is checked like any other's, and config.Addrs
// is ignored. The caller closes it; it fails for good once the server has closed.
func (s *Server) DialLocal(ctx context.Context, config client.Config) (*client.Client, error) {
	config.Addrs = []string{driver.LocalAddr}
	return client.Dial(link.WithDialFunc(ctx, s.local.dial), config)
}

// localListener accepts connections that this very process dials, over memory.
type localListener struct {
	conns  chan transport.Conn
	closed chan struct{}
	once   sync.Once
}

func newLocalListener() *localListener {
	return &localListener{conns: make(chan transport.Conn), closed: make(chan struct{})}
}

func (l *localListener) dial(ctx context.Context, _ string, _ *tls.Config) (transport.Conn, error) {
	near, far := transport.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, errStopped
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *localListener) Accept() (transport.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *localListener) Addr() string { return "memory" }

func (l *localListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}
