package transport

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
)

// goneTimeout is how long Gone waits for the server's host to refuse.
const goneTimeout = 50 * time.Millisecond

// dialledQUICConn owns its socket. A new source port for each connection gets past a stale entry in a NAT or firewall.
type dialledQUICConn struct {
	*quicConn
	server     netip.AddrPort
	freeSocket func()
}

func dialQUIC(ctx context.Context, server netip.AddrPort, conf *tls.Config) (Conn, error) {
	socket, err := bindUDPFor(server.Addr())
	if err != nil {
		return nil, err
	}
	endpoint := newQUICTransport(socket)
	freeSocket := sync.OnceFunc(func() {
		endpoint.Close()
		socket.Close()
	})
	conn, err := handshakeQUIC(ctx, endpoint, server, conf)
	if err != nil {
		freeSocket()
		return nil, err
	}
	return &dialledQUICConn{quicConn: conn, server: server, freeSocket: freeSocket}, nil
}

// bindUDPFor opens no port to the network when the server is on loopback.
func bindUDPFor(server netip.Addr) (*net.UDPConn, error) {
	network, local := "udp4", net.IPv4(127, 0, 0, 1)
	if server.Is6() {
		network, local = "udp6", net.IPv6loopback
	}
	if !server.IsLoopback() {
		local = nil
	}
	return net.ListenUDP(network, &net.UDPAddr{IP: local})
}

func handshakeQUIC(ctx context.Context, endpoint *quic.Transport, server netip.AddrPort, conf *tls.Config) (*quicConn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var probe sync.WaitGroup
	probe.Go(func() {
		if portRefuses(ctx, server) {
			cancel(errNothingListens)
		}
	})
	conn, err := endpoint.Dial(ctx, net.UDPAddrFromAddrPort(server), conf, quicConfig())
	cancel(nil)
	probe.Wait()
	if err != nil {
		return nil, err
	}
	return newQUICConn(conn)
}

func (c *dialledQUICConn) Gone() bool {
	ctx, cancel := context.WithTimeout(context.Background(), goneTimeout)
	defer cancel()
	return portRefuses(ctx, c.server)
}

func (c *dialledQUICConn) Close() error {
	defer c.freeSocket()
	return c.quicConn.Close()
}

// portRefuses reports whether the server's host says, before ctx ends, that nothing listens on the UDP port. Only a
// connected socket hears that, and quic-go's is not one. On Windows, Go turns the report off, so the answer is false.
func portRefuses(ctx context.Context, server netip.AddrPort) bool {
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(server))
	if err != nil {
		return false
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })()
	// A zero byte is no QUIC packet, so a live server drops it without an answer.
	var datagram [1]byte
	if _, err = socket.Write(datagram[:]); err == nil {
		_, err = socket.Read(datagram[:])
	}
	return isRefused(err)
}
