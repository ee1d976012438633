// Package transport carries two lanes of bytes over QUIC, TLS on TCP, a Unix socket or memory,
// behind one interface, [Conn]. Start reading there, and then at [Dial] and [Listen].
//
// QUIC gives each lane a stream. The others have one stream, on which the lanes are interleaved in chunks.
// Nothing here knows frames, redials, or judges whether a silent peer is alive.
package transport

import (
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

// Lane is one of a connection's two ordered streams of bytes. There is no order between them.
type Lane uint8

// The lanes. Control overtakes Data.
const (
	Control Lane = iota
	Data

	laneCount = 2
)

// Other is the lane that l is not.
func (l Lane) Other() Lane { return Control + Data - l }

// Conn is a connection whose handshake is done. Its owner must Close it, however it ends.
type Conn interface {
	// Write sends p on the lane and does not keep p. It blocks while the peer is not reading. One goroutine may write
	// to each lane; a large Data write never holds up Control by more than a chunk.
	Write(lane Lane, p []byte) error
	// Receive reads until the connection ends or handle fails, and returns why: handle's error, io.EOF if the peer
	// closed in good order, net.ErrClosed after Close, or a failure. It is called once, and does not close.
	//
	// p is borrowed, never empty, and not cut where the writes were. Calls for one lane are in order; the two lanes may
	// be called at the same time, but a call that blocks may hold up both. No call is running or made after it returns.
	Receive(handle func(lane Lane, p []byte) error) error
	// Peer returns the far end's verified certificate, if it showed one.
	Peer() (auth.Member, bool)
	// Kind is KindQUIC, KindTLS, KindUnix or KindMemory.
	Kind() string
	RemoteAddr() string
	// Gone reports whether the process that we dialled is certainly gone. A dialled QUIC connection, which no kernel
	// ends for a killed process, asks the server's host and waits up to 50 ms. All others answer false at once.
	Gone() bool
	// Close ends the connection at once and unblocks Write and Receive. It is idempotent, never waits for the peer,
	// tells it where it can, and may discard data that the peer has not read.
	Close() error
}

// QuickWriter is a Conn that can take a few bytes without blocking, so that its owner needs no goroutine to write them.
type QuickWriter interface {
	// TryWrite is Write for at most QuickBytes. It takes all of p, or reports false and takes nothing. A failure shows in Receive.
	TryWrite(lane Lane, p []byte) bool
}

// QuickBytes is the most that TryWrite takes, and about the most that a connection keeps on account of it.
const QuickBytes = 16<<10 - chunkHeaderBytes

// Measurer is a Conn that knows its own packets, as one over QUIC does. The far process acknowledges them, and not its kernel.
type Measurer interface {
	Path() Path
}

// Path is what a connection has learnt of the network so far.
type Path struct {
	PacketsReceived, PacketsLost uint64
	// RoundTrip is a recent mean. What it has above ShortestRoundTrip is spent in queues.
	RoundTrip, ShortestRoundTrip time.Duration
}

// Listener accepts connections.
type Listener interface {
	// Accept returns the next connection whose handshake is done, or net.ErrClosed after Close. Any error is final.
	Accept() (Conn, error)
	// Addr is the bound address, in a form that Dial takes.
	Addr() string
	// Close frees the address. Accepted QUIC connections share the listener's socket, so they end too; others go on.
	Close() error
}

// The kinds of connection.
const (
	KindQUIC   = "quic"
	KindTLS    = "tls"
	KindUnix   = "unix"
	KindMemory = "memory"
)

// handshakeTimeout bounds a handshake, at both ends.
const handshakeTimeout = 10 * time.Second

// buffer holds a whole chunk with its header and the overhead of its TLS records. A connection borrows one only while
// bytes are moving, so that idle connections stay small.
type buffer [maxChunkBytes + 512]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func borrowBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) release() { buffers.Put(b) }
