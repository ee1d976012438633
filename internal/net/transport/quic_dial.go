package transport

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"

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
