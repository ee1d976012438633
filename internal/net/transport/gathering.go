package transport

import (
	"net"
	"slices"
	"sync"
	"syscall"
)

// gatheringSocket turns several writes into one system call, such as those of the records of one chunk, which crypto/tls writes one by one.
type gatheringSocket struct {
	net.Conn
	// quick is open if canTry is set.
	quick  Nonblocking
	canTry bool
	// mu is held while the socket is written to. crypto/tls also writes while it reads: alerts and key updates.
	mu sync.Mutex
	// gathered is not nil between gather and flush.
	gathered []byte
}

// open writes to conn, which is socket or a wrapper of it.
func (s *gatheringSocket) open(conn, socket net.Conn) {
	withDescriptor, ok := socket.(syscall.Conn)
	s.Conn, s.canTry = conn, ok && s.quick.Open(withDescriptor) == nil
}

// NetConn is the connection beneath, as for a [tls.Conn].
func (s *gatheringSocket) NetConn() net.Conn { return s.Conn }

func (s *gatheringSocket) gather(into *buffer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gathered = into[:0]
}

func (s *gatheringSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gathered == nil {
		return s.Conn.Write(p)
	}
	s.gathered = append(s.gathered, p...)
	return len(p), nil
}

func (s *gatheringSocket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.Conn.Write(s.gathered)
	s.gathered = nil
	return err
}

// tryGather is gather that reports false where that might wait.
func (s *gatheringSocket) tryGather(into []byte) bool {
	if !s.canTry || !s.mu.TryLock() {
		return false
	}
	defer s.mu.Unlock()
	s.gathered = into[:0]
	return true
}

// tryFlush is flush that does not wait. If the kernel has too little room, it returns a function that must be called to write the rest.
// The socket is locked until then.
func (s *gatheringSocket) tryFlush() (finish func()) {
	s.mu.Lock()
	rest, err := s.quick.Write(s.gathered)
	s.gathered = nil
	if err == nil && len(rest) == 0 {
		s.mu.Unlock()
		return nil
	}
	kept := slices.Clone(rest)
	return func() {
		defer s.mu.Unlock()
		if _, err := s.Conn.Write(kept); err != nil {
			s.Close()
		}
	}
}
