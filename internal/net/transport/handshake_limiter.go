package transport

import (
	"container/list"
	"sync"
	"time"
)

// handshakeGrace is how long a connection is sure of its slot. An honest handshake needs less, even in a crowd.
const handshakeGrace = 2 * time.Second

// HandshakeLimiter bounds the connections that have yet to authenticate. When it is full,
// a new connection evicts the oldest if that has had its grace, so silent connections cannot keep everybody out. It is safe to share.
type HandshakeLimiter struct {
	limit int

	mu sync.Mutex
	// waiting has each *pendingConn, oldest first.
	waiting list.List
}

type pendingConn struct {
	since time.Time
	evict func()
}

// NewHandshakeLimiter makes a limiter with so many slots.
func NewHandshakeLimiter(limit int) *HandshakeLimiter { return &HandshakeLimiter{limit: limit} }

// Enter takes a slot, or reports that there is none.
// Evict must end the connection without blocking. Leave may be called any number of times.
func (l *HandshakeLimiter) Enter(evict func()) (leave func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() >= l.limit {
		oldest := l.waiting.Front()
		if time.Since(oldest.Value.(*pendingConn).since) < handshakeGrace {
			return nil, false
		}
		l.waiting.Remove(oldest).(*pendingConn).evict()
	}
	slot := l.waiting.PushBack(&pendingConn{time.Now(), evict})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(slot)
	}, true
}
