package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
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

// socketStream is a byteStream over a socket.
type socketStream interface {
	// layers returns what the stream's bytes are written to, and the socket that they then reach.
	layers() (io.Writer, *gatheringSocket)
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

func (c *streamConn) TryWrite(lane Lane, p []byte) bool {
	stream, ok := c.stream.(socketStream)
	if !ok {
		return false
	}
	select {
	case c.writeLock <- struct{}{}:
	default:
		return false
	}
	scratch := borrowBuffer()
	defer scratch.release()
	chunk, records := scratch[:0:maxRecordBytes], scratch[maxRecordBytes:]
	top, socket := stream.layers()
	if !socket.tryGather(records) {
		<-c.writeLock
		return false
	}
	c.header.set(lane, len(p))
	_, err := top.Write(append(append(chunk, c.header[:]...), p...))
	if finish := socket.tryFlush(); finish != nil {
		go func() {
			finish()
			<-c.writeLock
		}()
	} else {
		<-c.writeLock
	}
	return err == nil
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

func (p *peerInfo) Gone() bool { return false }

// On a single stream the two lanes are interleaved in chunks:
//
//	| lane: 1 byte | length: 3 bytes, big-endian, 1 to maxChunkBytes | payload |
const (
	chunkHeaderBytes = 4
	maxChunkBytes    = 64 << 10

	// idleReadBytes is the size of the small buffer that an idle connection reads into.
	idleReadBytes = 2 << 10
)

var errBadChunk = errors.New("the peer does not speak Ramify's protocol")

type chunkHeader [chunkHeaderBytes]byte

func (h *chunkHeader) set(lane Lane, length int) {
	binary.BigEndian.PutUint32(h[:], uint32(lane)<<24|uint32(length))
}

func (h *chunkHeader) get() (Lane, int) {
	return Lane(h[0]), int(binary.BigEndian.Uint32(h[:]) & 0xffffff)
}

// chunkParser passes on payload as it arrives, without waiting for the end of its chunk.
type chunkParser struct {
	header     chunkHeader
	headerRead int // bytes of an unfinished header
	lane       Lane
	owed       int // bytes of the current chunk's payload still to come
}

func (c *chunkParser) feed(p []byte, handle func(Lane, []byte) error) error {
	for len(p) > 0 {
		if c.owed > 0 {
			n := min(c.owed, len(p))
			if err := handle(c.lane, p[:n:n]); err != nil {
				return err
			}
			c.owed -= n
			p = p[n:]
			continue
		}
		n := copy(c.header[c.headerRead:], p)
		c.headerRead += n
		p = p[n:]
		if c.headerRead == chunkHeaderBytes {
			c.headerRead = 0
			c.lane, c.owed = c.header.get()
			if c.lane >= laneCount || c.owed == 0 || c.owed > maxChunkBytes {
				return fmt.Errorf("%w: a chunk of %d bytes on lane %d", errBadChunk, c.owed, c.lane)
			}
		}
	}
	return nil
}

// readChunks hands the lanes' bytes to handle until it or r fails.
func readChunks(r io.Reader, handle func(Lane, []byte) error) error {
	var parser chunkParser
	// readOnce also reports whether more is probably waiting, and so worth a large buffer.
	readOnce := func(into []byte) (more bool, err error) {
		n, readErr := r.Read(into)
		if err := parser.feed(into[:n], handle); err != nil {
			return false, err
		}
		if errors.Is(readErr, io.EOF) && (parser.owed > 0 || parser.headerRead > 0) {
			return false, io.ErrUnexpectedEOF
		}
		return n == len(into) || parser.owed > idleReadBytes, readErr
	}
	idle := make([]byte, idleReadBytes)
	for {
		more, err := readOnce(idle)
		for more && err == nil {
			large := borrowBuffer()
			more, err = readOnce(large[:])
			large.release()
		}
		if err != nil {
			return err
		}
	}
}
