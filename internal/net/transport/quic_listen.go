package transport

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/quic-go/quic-go"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// connectionIDBytes is twice quic-go's default. That draws several IDs at random for each connection, and lets a new one
// take the packets of an equal one: with 4 bytes, a collision is to be expected among 20,000 connections.
const connectionIDBytes = 8

// quicServer feeds a listener from a UDP socket.
type quicServer struct {
	listener *listener
	socket   *net.UDPConn
	endpoint *quic.Transport
	incoming *quic.Listener
	pending  chan struct{} // one for each connection that Accept has not taken
	memory   *budget.Budget
	windows  *budget.Account

	admitting sync.WaitGroup
	mu        sync.Mutex
	open      map[*quic.Conn]*window
}

// releaseKey finds, in a connection's context, the function that gives up its slots in pending and at the gate.
type releaseKey struct{}

var errTooManyPending = errors.New("too many unfinished handshakes")

// serveQUIC takes over socket, and closes it on failure.
func (l *listener) serveQUIC(socket *net.UDPConn, conf *tls.Config, resetKey quic.StatelessResetKey) error {
	s := &quicServer{
		listener: l,
		socket:   socket,
		endpoint: newQUICTransport(socket, func() {}),
		pending:  make(chan struct{}, l.limits.Pending),
		memory:   l.limits.Memory,
		windows:  l.limits.Memory.Account(budget.Windows),
		open:     map[*quic.Conn]*window{},
	}
	if resetKey != (quic.StatelessResetKey{}) {
		// Another endpoint with the same key would give away the token that resets a connection (RFC 9000, 21.11).
		own := quic.StatelessResetKey(sha256.Sum256(append(resetKey[:], l.addr...)))
		s.endpoint.StatelessResetKey = &own
	}
	s.endpoint.ConnectionIDLength = connectionIDBytes
	s.endpoint.ConnContext = s.reserve
	// Under pressure a client must first prove its address, so that forged ones cannot take every slot.
	s.endpoint.VerifySourceAddress = func(net.Addr) bool { return len(s.pending) >= cap(s.pending)/2 || l.gate.halfFull() }
	var err error
	if s.incoming, err = s.endpoint.Listen(conf, s.acceptingConfig()); err != nil {
		s.endpoint.Close()
		socket.Close()
		return err
	}
	s.admitting.Go(s.acceptAll)
	l.running.Go(func() {
		<-l.ctx.Done()
		s.close()
	})
	return nil
}

// reserve takes the slots that a new connection needs for its handshake, or refuses the connection.
func (s *quicServer) reserve(ctx context.Context, _ *quic.ClientInfo) (context.Context, error) {
	select {
	case s.pending <- struct{}{}:
	default:
		return nil, errTooManyPending
	}
	leaveGate, ok := s.listener.gate.enter()
	if !ok {
		<-s.pending
		return nil, ErrBusy
	}
	release := sync.OnceFunc(func() {
		leaveGate()
		<-s.pending
	})
	context.AfterFunc(ctx, release)
	return context.WithValue(ctx, releaseKey{}, release), nil
}

// acceptAll hands each new connection to a goroutine at once, because quic-go refuses more when 32 are waiting.
func (s *quicServer) acceptAll() {
	for {
		conn, err := s.incoming.Accept(context.Background())
		if err != nil {
			// quic-go never reads its socket again after an error. After Close this changes nothing.
			s.listener.cancel(fmt.Errorf("receiving on UDP at %s: %w", s.listener.addr, plainQUICError(err)))
			return
		}
		s.admitting.Go(func() { s.admit(conn) })
	}
}

func (s *quicServer) admit(conn *quic.Conn) {
	release := conn.Context().Value(releaseKey{}).(func())
	defer release()
	member, _ := auth.PeerMember(conn.ConnectionState().TLS)
	s.mu.Lock()
	s.open[conn] = windowOf(member)
	s.mu.Unlock()
	context.AfterFunc(conn.Context(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.windows.Release(int(s.open[conn].charged))
		delete(s.open, conn)
	})
	if ready, err := newQUICConn(conn); err == nil {
		s.listener.offer(ready, conn.Context().Done())
	}
}

// close ends each connection itself, because closing the endpoint would drop them without telling their peers.
func (s *quicServer) close() {
	s.incoming.Close()
	s.admitting.Wait()
	var closing sync.WaitGroup
	s.mu.Lock()
	for conn := range s.open {
		closing.Go(func() { _ = conn.CloseWithError(0, "") })
	}
	s.mu.Unlock()
	closing.Wait()
	s.endpoint.Close()
	s.socket.Close()
}

const (
	// initialAcceptedWindow is what an accepted connection may make us hold unread before it has asked the budget.
	initialAcceptedWindow = initialLaneWindow * 3 / 2
	// maxAcceptedWindow is all that a connection has use for. quic-go renews a window only when a quarter of it has been read,
	// so half as much again as a lane's window is what leaves room for Control.
	maxAcceptedWindow = maxLaneWindow * 3 / 2
	// All windows together may take 1/windowParts of the budget. They never shrink, so they must leave room.
	windowParts = 8
	// One window may take 1/shareParts of what the others have left of that.
	shareParts = 4
)

// window is how far an accepted connection's flow control has grown.
type window struct {
	// exempt lets the window of a node or a proxy grow without a charge. It carries Raft or many clients, and there are few.
	exempt  bool
	charged int64
}

func windowOf(member auth.Member) *window {
	return &window{exempt: member.Role == auth.RoleNode || member.Role == auth.RoleProxy}
}

// acceptingConfig lets a connection's window grow only as far as the budget allows.
//
// quic-go grows a lane's window without asking, and then asks for a connection window half as large again. While that is
// granted, unread Data leaves room for Control. A client that was refused has its lanes share one window, as they do
// over TLS: a handler that blocks on Data may then hold up Control, which Conn allows.
func (s *quicServer) acceptingConfig() *quic.Config {
	conf := quicConfig()
	if s.memory != nil {
		conf.InitialConnectionReceiveWindow = initialAcceptedWindow
		conf.MaxConnectionReceiveWindow = maxAcceptedWindow
		conf.AllowConnectionWindowIncrease = s.growWindow
	}
	return conf
}

func (s *quicServer) growWindow(conn *quic.Conn, more uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.open[conn]
	switch {
	case w == nil:
		return false
	case w.exempt:
		return true
	}
	left := s.memory.Limit()/windowParts - (s.memory.Used(budget.Windows) - w.charged)
	if s.memory.Tight() || w.charged+int64(more) > left/shareParts {
		return false
	}
	w.charged += int64(more)
	s.windows.Add(int(more))
	return true
}
