package ws

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

// maxDiscardBytes bounds what is read, and dropped, of a connection that has ended.
const maxDiscardBytes = 32 << 20

var errSocketFull = errors.New("the socket is full")

// socket is a connection that can be written to without blocking. What the kernel does not take at once is kept until flush.
type socket struct {
	// stream is what is read and written: TLS, or else tcp itself.
	stream, tcp net.Conn

	// mu guards the rest. TLS also writes while it reads, as when its keys change.
	mu     sync.Mutex
	unsent []byte
	err    error
	kernel transport.Nonblocking
}

// open reports false for a connection that has no TCP socket beneath it, or that has TLS which cannot be diverted.
func (s *socket) open(stream net.Conn) bool {
	s.stream, s.tcp = stream, stream
	diverted := false
	for {
		if divertible, ok := s.tcp.(*transport.Divertible); ok {
			divertible.Divert(s)
			diverted = true
		}
		wrapper, ok := s.tcp.(interface{ NetConn() net.Conn })
		if !ok {
			break
		}
		s.tcp = wrapper.NetConn()
	}
	tcp, ok := s.tcp.(interface {
		syscall.Conn
		SetKeepAlive(bool) error
	})
	if !ok || !diverted && s.tcp != stream {
		return false
	}
	// The door's pings do that job, and far less often.
	_ = tcp.SetKeepAlive(false)
	transport.LimitUnsent(s.tcp)
	return s.kernel.Open(tcp) == nil
}

// send writes some of the stream, and never blocks.
func (s *socket) send(bytes []byte) (err error) {
	switch {
	case len(bytes) == 0:
	case s.stream == s.tcp:
		_, err = s.Write(bytes)
	default:
		_, err = s.stream.Write(bytes)
	}
	return err
}

// Write is that of the socket beneath any TLS.
func (s *socket) Write(bytes []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := bytes
	if s.err == nil && len(s.unsent) == 0 {
		rest, s.err = s.kernel.Write(bytes)
	}
	if s.err == nil && len(s.unsent) > 2*portionBytes {
		s.err = errSocketFull
	}
	if s.err == nil {
		s.unsent = append(s.unsent, rest...)
	}
	return len(bytes), s.err
}

// isFull reports whether something waits for flush.
func (s *socket) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.unsent) > 0 && s.err == nil
}

// hasFailed reports whether a write has.
func (s *socket) hasFailed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

// flush blocks until the kernel has taken what was kept, and charges an account for that meanwhile. It fails if the client takes nothing for too long.
func (s *socket) flush(patience time.Duration, account *budget.Account) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unsent) > 0 && s.err == nil {
		unsent := s.unsent
		s.mu.Unlock()
		account.Add(len(unsent))
		_ = s.tcp.SetWriteDeadline(time.Now().Add(patience))
		written, err := s.tcp.Write(unsent)
		_ = s.tcp.SetWriteDeadline(time.Time{})
		account.Release(len(unsent))
		s.mu.Lock()
		s.unsent = s.unsent[written:]
		if written == 0 {
			s.err = err
		}
	}
	s.unsent = nil
	return s.err
}

// interruptRead fails the read that is under way, and those that follow until a deadline is set.
func (s *socket) interruptRead() { _ = s.tcp.SetReadDeadline(time.Unix(1, 0)) }

// closeWrite tells the client that nothing more will come.
func (s *socket) closeWrite() {
	for _, layer := range [...]net.Conn{s.stream, s.tcp} {
		if closer, ok := layer.(interface{ CloseWrite() error }); ok {
			_ = closer.CloseWrite()
		}
	}
}

// awaitClose drops what the client still sends, until it closes its end. A close with unread bytes would reset the connection,
// and the client might lose the frame that says why.
func (s *socket) awaitClose(patience time.Duration) {
	_ = s.tcp.SetReadDeadline(time.Now().Add(patience))
	_, _ = io.CopyN(io.Discard, s.tcp, maxDiscardBytes)
}

// close also drops what the kernel has for a client that does not read. It may be called again.
func (s *socket) close() {
	if tcp, ok := s.tcp.(interface{ SetLinger(int) error }); ok && s.isFull() {
		_ = tcp.SetLinger(0)
	}
	_ = s.tcp.Close()
}
