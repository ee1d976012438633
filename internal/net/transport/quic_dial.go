package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
)

// dialledQUICConn owns its socket. A new source port for each connection gets past a stale entry in a NAT or firewall.
type dialledQUICConn struct {
	*quicConn
	server     netip.AddrPort
	freeSocket func()
}

// dialQUIC connects from a new socket. It calls answered when the server's first packet comes.
func dialQUIC(ctx context.Context, server netip.AddrPort, conf *tls.Config, answered func()) (Conn, error) {
	socket, err := bindUDPFor(server.Addr())
	if err != nil {
		return nil, err
	}
	endpoint := newQUICTransport(socket, answered)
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

// bindUDPFor opens a socket from which to dial a server. For one on loopback, it opens no port to the network.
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
		return nil, explainBusy(err)
	}
	return newQUICConn(conn)
}

func (c *dialledQUICConn) Close() error {
	defer c.freeSocket()
	return c.quicConn.Close()
}

// goneTimeout is how long Gone waits for the server's host to refuse.
const goneTimeout = 50 * time.Millisecond

// probing has the servers whose hosts are being asked, each with a function that waits for the answer.
var probing sync.Map

// Gone probes the server's UDP port. A process's connections to one server share a probe:
// when that server is merely overloaded they all ask at once, and a socket for each would add to the load.
func (c *dialledQUICConn) Gone() bool {
	ask := func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), goneTimeout)
		defer cancel()
		return portRefuses(ctx, c.server)
	}
	refused, shared := probing.LoadOrStore(c.server, sync.OnceValue(ask))
	if !shared {
		defer probing.Delete(c.server)
	}
	// Another's refusal may be older than this connection.
	return refused.(func() bool)() && (!shared || ask())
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
	return errors.Is(err, errRefused)
}
