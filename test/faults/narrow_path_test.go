package faults

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/ingress"
)

// narrowBytes is the largest datagram or segment that a narrowed path carries.
const narrowBytes = 1300

// direction is one way along a narrowPath.
type direction struct {
	// narrowed makes it lose all that is larger than narrowBytes, without a word.
	narrowed atomic.Bool
	// passed and lost count the datagrams or segments that were larger.
	passed, lost atomic.Int64
}

func (d *direction) carries(bytes int) bool {
	switch {
	case bytes <= narrowBytes:
	case d.narrowed.Load():
		d.lost.Add(1)
		return false
	default:
		d.passed.Add(1)
	}
	return true
}

// narrowPath is the real network as one host dials it, with a relay on loopback in each connection.
type narrowPath struct {
	// kind is the transport of every connection.
	kind     string
	up, down direction
	// life ends the relays.
	life    context.Context
	running sync.WaitGroup
}

func newNarrowPath(t *testing.T, kind string) *narrowPath {
	life, end := context.WithCancel(context.Background())
	p := &narrowPath{kind: kind, life: life}
	t.Cleanup(func() {
		end()
		p.running.Wait()
	})
	return p
}

func (*narrowPath) Listen(hostport string, conf *tls.Config, resetKey [32]byte) (transport.Listener, error) {
	return transport.Listen(hostport, conf, resetKey, transport.Limits{Pending: ingress.DefaultMaxHandshakes})
}

func (p *narrowPath) Dial(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error) {
	relay := p.relayUDP
	if p.kind == transport.KindTLS {
		relay = p.relayTCP
	}
	front, err := relay(addr)
	if err != nil {
		return nil, err
	}
	return transport.Dial(ctx, p.kind+"://"+front.String(), conf)
}

func (p *narrowPath) closeAtEnd(socket io.Closer) {
	p.running.Go(func() {
		<-p.life.Done()
		socket.Close()
	})
}

func (p *narrowPath) relayUDP(to string) (net.Addr, error) {
	back, err := net.Dial("udp", to)
	if err != nil {
		return nil, err
	}
	p.closeAtEnd(back)
	front, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p.closeAtEnd(front)
	var dialler atomic.Pointer[net.Addr]
	p.running.Go(func() {
		for datagram := make([]byte, 2048); p.life.Err() == nil; {
			// A single byte is the dialler's probe for a closed port, which comes from another socket.
			n, from, err := front.ReadFrom(datagram)
			if err == nil && n > 1 && p.up.carries(n) {
				dialler.Store(&from)
				_, _ = back.Write(datagram[:n])
			}
		}
	})
	p.running.Go(func() {
		for datagram := make([]byte, 2048); p.life.Err() == nil; {
			n, err := back.Read(datagram)
			if err == nil && p.down.carries(n) {
				_, _ = front.WriteTo(datagram[:n], *dialler.Load())
			}
		}
	})
	return front.LocalAddr(), nil
}

// relayTCP cannot drop a segment, so it does what follows from that: once the ends would have sent one that is too large,
// nothing more of that stream arrives.
func (p *narrowPath) relayTCP(to string) (net.Addr, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p.closeAtEnd(listener)
	p.running.Go(func() {
		front, err := listener.Accept()
		if err != nil {
			return
		}
		p.closeAtEnd(front)
		back, err := net.Dial("tcp", to)
		if err != nil {
			front.Close()
			return
		}
		p.closeAtEnd(back)
		segmentBytes := segmentBytesOf(front.(*net.TCPConn))
		p.running.Go(func() { p.up.copyStream(back, front, segmentBytes) })
		p.down.copyStream(front, back, segmentBytes)
	})
	return listener.Addr(), nil
}

// segmentBytesOf is the size that the two ends agreed on.
func segmentBytesOf(conn *net.TCPConn) (bytes int) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { bytes, _ = syscall.GetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG) })
	}
	return bytes
}

func (d *direction) copyStream(to, from net.Conn, segmentBytes int) {
	for segment := make([]byte, segmentBytes); ; {
		n, err := from.Read(segment)
		if err != nil {
			to.Close()
			return
		}
		if !d.carries(n) {
			// Even the news of a close would wait behind the lost segment.
			_, _ = io.Copy(io.Discard, from)
			return
		}
		_, _ = to.Write(segment[:n])
	}
}
