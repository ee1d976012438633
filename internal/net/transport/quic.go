package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

const (
	// idleTimeout only clears up: heartbeats in the layer above judge liveness much sooner.
	idleTimeout = 90 * time.Second

	// A lane's window is the most that a peer can make us hold unread. It grows while the reader keeps up.
	initialLaneWindow = 1 << 20
	maxLaneWindow     = 8 << 20
	// connectionWindow is never the limit, so that unread Data cannot use up the room for Control.
	// A listener with a budget has smaller ones: see acceptingConfig.
	connectionWindow = 2 * laneCount * maxLaneWindow
)

// quicConfig leaves 0-RTT off: early data could be replayed.
func quicConfig() *quic.Config {
	return &quic.Config{
		HandshakeIdleTimeout:           handshakeTimeout / 2, // quic-go allows twice this in all
		MaxIdleTimeout:                 idleTimeout,
		InitialPacketSize:              1200, // the default does not fit through some tunnels
		InitialStreamReceiveWindow:     initialLaneWindow,
		MaxStreamReceiveWindow:         maxLaneWindow,
		InitialConnectionReceiveWindow: connectionWindow,
		MaxConnectionReceiveWindow:     connectionWindow,
		MaxIncomingStreams:             -1,
		MaxIncomingUniStreams:          laneCount,
	}
}

// newQUICTransport runs QUIC on a socket, and calls answered when the first packet comes.
// The socket's wrapper must keep all its methods, or quic-go sends only one packet for each system call.
func newQUICTransport(socket *net.UDPConn, answered func()) *quic.Transport {
	silenceBufferWarning()
	return &quic.Transport{Conn: packetConn(socket, sync.OnceFunc(answered))}
}

// silenceBufferWarning uses the only switch that quic-go has for the line that it prints when the system limits UDP
// buffers. A value that the user set is kept.
var silenceBufferWarning = sync.OnceFunc(func() {
	const name = "QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING"
	if _, set := os.LookupEnv(name); !set {
		_ = os.Setenv(name, "true")
	}
})

// quicConn sends each lane on a one-way stream. Both ends open theirs in the order of the lanes,
// and QUIC delivers new streams in that order whichever is written first, so streams need no label and nobody waits for one to appear.
// The streams have quic-go's default priority, so they alternate packet by packet, and neither can starve the other.
type quicConn struct {
	peerInfo
	conn  *quic.Conn
	lanes [laneCount]*quic.SendStream
	// tried counts, for each lane, the bytes that TryWrite has taken since the last Write.
	tried [laneCount]int
}

// newQUICConn takes over conn, and closes it on failure.
func newQUICConn(conn *quic.Conn) (*quicConn, error) {
	c := &quicConn{conn: conn, peerInfo: peerInfo{kind: KindQUIC, addr: conn.RemoteAddr().String()}}
	c.member, c.certified = auth.PeerMember(conn.ConnectionState().TLS)
	for lane := range c.lanes {
		stream, err := conn.OpenUniStream()
		if err != nil {
			c.Close()
			return nil, err
		}
		c.lanes[lane] = stream
	}
	return c, nil
}

func (c *quicConn) Write(lane Lane, p []byte) error {
	_, err := c.lanes[lane].Write(p)
	c.tried[lane] = 0
	return plainQUICError(err)
}

// TryWrite refuses now and then. quic-go would keep as much as the far end's window allows, and only the return of a Write shows that it has been sent.
func (c *quicConn) TryWrite(lane Lane, p []byte) bool {
	c.tried[lane] += len(p)
	return c.tried[lane] <= QuickBytes && c.lanes[lane].TryWriteAll(p) == nil
}

func (c *quicConn) Path() Path {
	stats := c.conn.ConnectionStats()
	return Path{PacketsReceived: stats.PacketsReceived, PacketsLost: stats.PacketsLost, RoundTrip: stats.SmoothedRTT, ShortestRoundTrip: stats.MinRTT}
}

func (c *quicConn) Receive(handle func(Lane, []byte) error) error {
	control, err := c.conn.AcceptUniStream(context.Background())
	if err != nil {
		return plainQUICError(err)
	}
	// The first lane to end gives the reason, and stops the other.
	ctx, stop := context.WithCancelCause(context.Background())
	var dataLane sync.WaitGroup
	dataLane.Go(func() {
		data, err := c.conn.AcceptUniStream(ctx)
		if err != nil {
			stop(plainQUICError(err))
			return
		}
		stop(readLane(ctx, Data, data, handle))
	})
	stop(readLane(ctx, Control, control, handle))
	dataLane.Wait()
	return context.Cause(ctx)
}

func readLane(ctx context.Context, lane Lane, stream *quic.ReceiveStream, handle func(Lane, []byte) error) error {
	defer context.AfterFunc(ctx, func() { _ = stream.SetReadDeadline(time.Now()) })()
	var first [1]byte
	for ctx.Err() == nil {
		// Waiting in Peek needs no buffer.
		if _, err := stream.Peek(first[:]); err != nil {
			return plainQUICError(err)
		}
		if err := readWaiting(lane, stream, handle); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func readWaiting(lane Lane, stream *quic.ReceiveStream, handle func(Lane, []byte) error) error {
	into := borrowBuffer()
	defer into.release()
	n, readErr := stream.Read(into[:])
	if n > 0 {
		if err := handle(lane, into[:n:n]); err != nil {
			return err
		}
	}
	return plainQUICError(readErr)
}

func (c *quicConn) Close() error { return c.conn.CloseWithError(0, "") }

// plainQUICError reports a deliberate close as the other transports do. quic-go's own errors all match net.ErrClosed,
// which here means only that this end closed.
func plainQUICError(err error) error {
	if err == nil {
		return nil
	}
	closed, deliberate := errors.AsType[*quic.ApplicationError](err)
	// Around the end of the handshake, QUIC disguises a deliberate close as this.
	closedEarly := &quic.TransportError{Remote: true, ErrorCode: quic.ApplicationErrorErrorCode}
	switch {
	case deliberate && closed.Remote, errors.Is(err, closedEarly):
		return io.EOF
	case deliberate:
		return net.ErrClosed
	case errors.Is(err, net.ErrClosed):
		return errors.New(err.Error())
	}
	return err
}

// WantedBufferBytes is what quic-go asks for each way of a UDP socket. With less, packets are lost in a burst.
const WantedBufferBytes = 7 << 20

// BufferLimit is the largest socket buffer that this host gives an unprivileged process, or 0 if that is not known.
func BufferLimit() int64 {
	read := func(name string) int64 {
		// Only Linux has these files, and an error leaves 0.
		text, _ := os.ReadFile("/proc/sys/net/core/" + name)
		limit, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return limit
	}
	return min(read("rmem_max"), read("wmem_max"))
}
