package server

import (
	"context"
	"crypto/tls"
	"net"
	"sync"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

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
