package transport

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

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
	return isRefused(err)
}
