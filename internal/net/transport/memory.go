package transport

import (
	"cmp"
	"io"
	"net"
	"sync"
)

// Pipe returns the two ends of a connection in memory. Each direction holds about 64 KiB, and then blocks its writer.
func Pipe() (Conn, Conn) {
	there, back := newByteQueue(), newByteQueue()
	peer := peerInfo{kind: KindMemory, addr: KindMemory}
	return newStreamConn(&memoryStream{in: back, out: there}, peer), newStreamConn(&memoryStream{in: there, out: back}, peer)
}

// Dismissal is the error with which a Pipe ends when its far end has said why it closed.
type Dismissal string

func (d Dismissal) Error() string { return string(d) }

// ExplainClose has the far end of a Pipe get a Dismissal in place of io.EOF, once this end has closed.
// Other kinds of connection cannot carry a reason.
func ExplainClose(conn Conn, reason string) {
	if c, ok := conn.(*streamConn); ok {
		if stream, ok := c.stream.(*memoryStream); ok {
			stream.in.change(func(q *byteQueue) { q.dismissal = Dismissal(reason) })
			stream.out.change(func(q *byteQueue) { q.dismissal = Dismissal(reason) })
		}
	}
}

type memoryStream struct{ in, out *byteQueue }

func (s *memoryStream) Close() error {
	s.in.change(func(q *byteQueue) { q.readerClosed = true })
	s.out.change(func(q *byteQueue) { q.writerClosed = true })
	return nil
}

// byteQueue is one direction of a Pipe.
type byteQueue struct {
	mu           sync.Mutex
	changed      sync.Cond
	held         *buffer // nil exactly when nothing is unread
	start, end   int     // the unread part of held
	readerClosed bool
	writerClosed bool
	dismissal    error // nil unless an end has explained its close
}

func newByteQueue() *byteQueue {
	q := &byteQueue{}
	q.changed.L = &q.mu
	return q
}

func (s *memoryStream) writeChunk(header, payload []byte) error {
	q := s.out
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		switch {
		case q.writerClosed:
			return net.ErrClosed
		case q.readerClosed:
			return cmp.Or(q.dismissal, io.ErrClosedPipe)
		case q.end+len(header)+len(payload) <= len(buffer{}):
			if q.held == nil {
				q.held = borrowBuffer()
			}
			q.end += copy(q.held[q.end:], header)
			q.end += copy(q.held[q.end:], payload)
			q.changed.Broadcast()
			return nil
		}
		q.changed.Wait()
	}
}

func (s *memoryStream) Read(p []byte) (int, error) {
	q := s.in
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		switch {
		case q.readerClosed:
			return 0, net.ErrClosed
		case q.held != nil:
			n := copy(p, q.held[q.start:q.end])
			q.start += n
			if q.start == q.end {
				q.held.release()
				q.held, q.start, q.end = nil, 0, 0
				q.changed.Broadcast()
			}
			return n, nil
		case q.writerClosed:
			return 0, cmp.Or(q.dismissal, io.EOF)
		}
		q.changed.Wait()
	}
}

// change applies an edit under the lock, and wakes the reader and the writer to look at it.
func (q *byteQueue) change(edit func(*byteQueue)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	edit(q)
	q.changed.Broadcast()
}
