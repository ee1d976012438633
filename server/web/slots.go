package web

import (
	"crypto/tls"
	"net"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/tally"
)

// newcomerPause is the wait before a connection asks again for a newcomer's slot.
const newcomerPause = 5 * time.Millisecond

// slots counts a Server's connections. Each is a newcomer at first, and is served from its first request on, if there is room.
// The two have separate limits, so a crowd on its way to WebSockets and the callers of other routes do not keep each other out.
type slots struct {
	newcomers *transport.HandshakeLimiter
	served    tally.Quota

	mu   sync.Mutex
	open map[net.Conn]*slot
}

// slot is one connection's place. After add, only that connection's goroutine uses it.
type slot struct {
	slots          *slots
	conn           net.Conn
	leaveNewcomers func()
	served         bool
}

func newSlots(limits Limits) *slots {
	s := &slots{newcomers: transport.NewHandshakeLimiter(limits.Newcomers), open: map[net.Conn]*slot{}}
	s.served.Limit = int64(limits.Connections)
	return s
}

// add makes a connection a newcomer. If there are too many, it blocks until one leaves, or the oldest has had its grace and is closed.
func (s *slots) add(conn net.Conn) *slot {
	socket := conn
	if secured, ok := conn.(*tls.Conn); ok {
		// Closing TLS could wait for the peer.
		socket = secured.NetConn()
	}
	evict := func() { socket.Close() }
	leave, ok := s.newcomers.Enter(evict)
	for !ok {
		time.Sleep(newcomerPause)
		leave, ok = s.newcomers.Enter(evict)
	}
	added := &slot{slots: s, conn: conn, leaveNewcomers: leave}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[conn] = added
	return added
}

func (s *slots) remove(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[conn].release()
	delete(s.open, conn)
}

func (s *slots) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open)
}

// serve reports whether the connection is among those that are served, or has now become so. Otherwise it stays a newcomer.
func (s *slot) serve() bool {
	if !s.served && s.slots.served.Take(1) {
		s.served = true
		s.leaveNewcomers()
	}
	return s.served
}

// release has the connection count against neither limit.
func (s *slot) release() {
	s.leaveNewcomers()
	if s.served {
		s.served = false
		s.slots.served.Free(1)
	}
}
