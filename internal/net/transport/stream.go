package transport

import (
	"io"
	"net"
	"sync"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

// byteStream is one ordered stream in each direction. Close never blocks, and unblocks the other methods.
type byteStream interface {
	io.ReadCloser
	// writeChunk sends both parts in one system call, if the kernel has room. Calls never overlap.
	writeChunk(header, payload []byte) error
}

// streamConn runs both lanes over one byteStream, on its callers' goroutines.
type streamConn struct {
	peerInfo
	stream byteStream
	close  func() error

	// writeLock is held for one chunk. Unlike a mutex, a channel goes to the waiting lane before its holder can take it again.
	writeLock chan struct{}
	header    chunkHeader // guarded by writeLock
}

func newStreamConn(stream byteStream, peer peerInfo) *streamConn {
	return &streamConn{peerInfo: peer, stream: stream, close: sync.OnceValue(stream.Close), writeLock: make(chan struct{}, 1)}
}

func (c *streamConn) Write(lane Lane, p []byte) error {
	for len(p) > 0 {
		n := min(len(p), maxChunkBytes)
		c.writeLock <- struct{}{}
		c.header.set(lane, n)
		err := c.stream.writeChunk(c.header[:], p[:n])
		<-c.writeLock
		if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

func (c *streamConn) Receive(handle func(Lane, []byte) error) error {
	return readChunks(c.stream, handle)
}

// SocketOf returns the socket that a connection over TLS or a Unix socket has to itself, and nil for any other.
func SocketOf(conn Conn) net.Conn {
	if c, ok := conn.(*streamConn); ok {
		switch stream := c.stream.(type) {
		case *tlsStream:
			return stream.socket.Conn
		case *unixStream:
			return stream.Conn
		}
	}
	return nil
}

func (c *streamConn) Gone() bool { return false }

func (c *streamConn) Close() error { return c.close() }

// peerInfo is what is known of the far end once the handshake is done.
type peerInfo struct {
	kind      string
	addr      string
	member    auth.Member
	certified bool
}

func (p *peerInfo) Peer() (auth.Member, bool) { return p.member, p.certified }

func (p *peerInfo) Kind() string { return p.kind }

func (p *peerInfo) RemoteAddr() string { return p.addr }
