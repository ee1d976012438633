package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

const (
	// freePortTries bounds the search for a port that is free for both TCP and UDP.
	freePortTries = 32

	// acceptPause is the wait after a failed accept, which usually means that file descriptors have run out.
	acceptPause = 50 * time.Millisecond
)

// Limits bounds a listener.
type Limits struct {
	// Pending bounds, for each protocol, the connections that are in their handshake or waiting for Accept.
	// Beyond it QUIC refuses new ones, and TLS follows the rule of a HandshakeLimiter.
	Pending int
	// Memory, if set, is charged for QUIC's windows.
	Memory *budget.Budget
	// Descriptors, if set, counts the sockets. Their owner admits them there, with SocketOf.
	Descriptors *descriptors.Table
	// Web, if set, takes the TLS connections that do not ask for Ramify's protocol.
	Web *WebListener
}

// Listen accepts QUIC and TLS on one port. Port 0 finds one that is free for both.
//
// resetKey is a secret that should survive a restart: with it the new process ends the old one's QUIC connections at
// their next packet. A key of zeros is no secret, and turns that off. Listeners on one host may share a key.
func Listen(hostport string, conf *tls.Config, resetKey [32]byte, limits Limits) (Listener, error) {
	tcp, udp, err := bindBoth(hostport)
	if errors.Is(err, errInUse) {
		return nil, fmt.Errorf("cannot listen on %s: the port is in use: stop the process that has it, or choose another (%w)", hostport, err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", hostport, err)
	}
	l := newListener(tcp.Addr().String(), limits)
	if err := l.serveQUIC(udp, conf, resetKey); err != nil {
		tcp.Close()
		l.Close()
		return nil, fmt.Errorf("cannot listen on %s: %w", hostport, err)
	}
	tcpConf := l.gate.guardTCP(limits.Web.beside(withFullRecords(conf)))
	l.serveTLS(tcp, tcpConf)
	return l, nil
}

func bindBoth(hostport string) (*net.TCPListener, *net.UDPConn, error) {
	want, err := net.ResolveTCPAddr("tcp", hostport)
	if err != nil {
		return nil, nil, err
	}
	for try := 1; ; try++ {
		tcp, err := net.ListenTCP("tcp", want)
		if err != nil {
			return nil, nil, err
		}
		udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: want.IP, Zone: want.Zone, Port: tcp.Addr().(*net.TCPAddr).Port})
		if err == nil {
			return tcp, udp, nil
		}
		tcp.Close()
		if want.Port != 0 || try == freePortTries {
			return nil, nil, err
		}
	}
}

// listener merges the connections of one or two sockets.
type listener struct {
	addr   string
	limits Limits
	gate   handshakeGate
	ready  chan Conn

	ctx     context.Context // ends at Close, or when a socket fails, with the error for Accept
	cancel  context.CancelCauseFunc
	running sync.WaitGroup // done when every socket is closed
}

func newListener(addr string, limits Limits) *listener {
	ctx, cancel := context.WithCancelCause(context.Background())
	return &listener{addr: addr, limits: limits, gate: newHandshakeGate(), ready: make(chan Conn), ctx: ctx, cancel: cancel}
}

func (l *listener) Accept() (Conn, error) {
	select {
	case conn := <-l.ready:
		return conn, nil
	case <-l.ctx.Done():
		return nil, context.Cause(l.ctx)
	}
}

func (l *listener) Addr() string { return l.addr }

func (l *listener) Close() error {
	l.cancel(net.ErrClosed)
	l.running.Wait()
	return nil
}

// offer gives conn to Accept, or closes it if it ends or the listener closes first.
func (l *listener) offer(conn Conn, ended <-chan struct{}) {
	select {
	case l.ready <- conn:
	case <-ended:
		conn.Close()
	case <-l.ctx.Done():
		conn.Close()
	}
}

// serveTLS takes over tcp.
func (l *listener) serveTLS(tcp net.Listener, conf *tls.Config) {
	l.serveStreams(tcp, func(ctx context.Context, socket net.Conn) {
		stream, err := handshakeTLS(ctx, socket, tls.Server, conf)
		switch {
		case err != nil:
		case l.limits.Web != nil && stream.secured.ConnectionState().NegotiatedProtocol != auth.ALPN:
			l.limits.Web.offer(ctx, stream)
		default:
			l.offer(stream.lanes(), ctx.Done())
		}
	})
}

// serveStreams takes over socket. welcome takes over each connection, which is pending until it returns. Its context ends at an eviction.
func (l *listener) serveStreams(socket net.Listener, welcome func(context.Context, net.Conn)) {
	socket = l.limits.Descriptors.Listen(socket)
	l.running.Go(func() {
		<-l.ctx.Done()
		socket.Close()
	})
	pending := NewHandshakeLimiter(l.limits.Pending)
	l.running.Go(func() {
		for l.ctx.Err() == nil {
			accepted, err := socket.Accept()
			if err != nil {
				select {
				case <-time.After(acceptPause):
				case <-l.ctx.Done():
				}
				continue
			}
			ctx, cancel := context.WithCancel(l.ctx)
			leave, ok := pending.Enter(cancel)
			if !ok {
				cancel()
				accepted.Close()
				continue
			}
			l.running.Go(func() {
				defer cancel()
				defer leave()
				welcome(ctx, accepted)
			})
		}
	})
}
