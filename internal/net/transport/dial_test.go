package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/ports"
)

// listenWithUDPBlocked serves TLS, and holds the UDP port without ever answering.
func listenWithUDPBlocked(t *testing.T) (Listener, *net.UDPConn) {
	tcp, udp, err := bindBoth("127.0.0.1:0")
	check(t, err)
	l, conf := newListener(tcp.Addr().String(), roomy), serverTLS()
	l.serveTLS(tcp, conf)
	t.Cleanup(func() { l.Close(); udp.Close() })
	return l, udp
}

func TestBareAddressFallsBackToTLSWhenUDPIsDropped(t *testing.T) {
	l, _ := listenWithUDPBlocked(t)
	if client, _ := connect(t, l, l.Addr(), nil); client.Kind() != KindTLS {
		t.Fatalf("connected by %s", client.Kind())
	}
}

func TestBareAddressWaitsForASlowQUICHandshake(t *testing.T) {
	t.Parallel()
	l, conf := listen(t, "127.0.0.1:0"), clientTLS(nil)
	var handshakes atomic.Int32
	conf.VerifyConnection = func(tls.ConnectionState) error {
		if handshakes.Add(1) == 1 {
			time.Sleep(3 * headStart)
		}
		return nil
	}
	client := must(Dial(t.Context(), l.Addr(), conf))
	defer client.Close()
	if client.Kind() != KindQUIC {
		t.Fatalf("connected by %s", client.Kind())
	}
}

func TestBareAddressFallsBackToTLSWhenUDPAnswersInVain(t *testing.T) {
	t.Parallel()
	l, udp := listenWithUDPBlocked(t)
	go func() {
		for packet := make([]byte, 1); ; {
			_, from, err := udp.ReadFrom(packet)
			if err != nil {
				return
			}
			_, _ = udp.WriteTo([]byte{0}, from)
		}
	}()
	// Sooner than the QUIC handshake gives up by itself.
	ctx, cancel := context.WithTimeout(t.Context(), handshakeTimeout/2-time.Millisecond)
	defer cancel()
	client, err := Dial(ctx, l.Addr(), clientTLS(nil))
	check(t, err)
	defer client.Close()
	if client.Kind() != KindTLS {
		t.Fatalf("connected by %s", client.Kind())
	}
}

func TestBareAddressReachesQUICAlone(t *testing.T) {
	udp := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	l := newListener(udp.LocalAddr().String(), roomy)
	check(t, l.serveQUIC(udp, serverTLS(), resetKey))
	defer l.Close()
	client, server := connect(t, l, strings.Replace(l.Addr(), "127.0.0.1", "localhost", 1), nil)
	if _, certified := server.Peer(); client.Kind() != KindQUIC || certified {
		t.Fatalf("connected by %s, certified %v", client.Kind(), certified)
	}
}

func TestRaceGivesAHeadStartAndClosesTheLoser(t *testing.T) {
	for _, c := range []struct {
		firstTakes time.Duration
		firstFails bool
		winner     int
	}{{headStart - 1, false, 0}, {headStart + 1, false, 1}, {1, true, 1}} {
		synctest.Test(t, func(t *testing.T) {
			first, firstPeer := Pipe()
			second, _ := Pipe()
			got, err := race(t.Context(), []Attempt{
				func(context.Context) (Conn, error) {
					time.Sleep(c.firstTakes)
					if c.firstFails {
						first.Close()
						return nil, errNothingListens
					}
					return first, nil
				},
				func(context.Context) (Conn, error) { return second, nil },
			}, headStart, isForeign)
			if err != nil || got != []Conn{first, second}[c.winner] {
				t.Fatalf("%+v: the other won, or %v", c, err)
			}
			if got != first && !errors.Is(firstPeer.Receive(discard), io.EOF) {
				t.Errorf("%+v: the loser is open", c)
			}
		})
	}
}

func TestDialSaysWhenNothingListens(t *testing.T) {
	needsRefusals(t)
	l := listen(t, ports.For(t))
	l.Close()
	for _, addr := range []string{l.Addr(), quicScheme + l.Addr(), tlsScheme + l.Addr(), unixScheme + socketPath(t)} {
		if _, err := Dial(t.Context(), addr, clientTLS(nil)); !errors.Is(err, errNothingListens) {
			t.Errorf("%s: got %v", addr, err)
		}
	}
}

func TestDialEndsWithItsContext(t *testing.T) {
	tcp, udp, err := bindBoth("127.0.0.1:0")
	check(t, err)
	defer tcp.Close()
	defer udp.Close()
	ctx, cancel := context.WithCancel(t.Context())
	dialled := start(func() error { _, err := Dial(ctx, tcp.Addr().String(), clientTLS(nil)); return err })
	defer must(tcp.Accept()).Close()
	cancel()
	if err := await(t, dialled); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestDialRecognisesAnotherCluster(t *testing.T) {
	addr := listen(t, "127.0.0.1:0").Addr()
	blocked, _ := listenWithUDPBlocked(t)
	for _, addr := range []string{addr, quicScheme + addr, tlsScheme + addr, blocked.Addr()} {
		if _, err := Dial(t.Context(), addr, foreignClientTLS()); !errors.Is(err, auth.ErrForeignCluster) {
			t.Errorf("%s: got %v", addr, err)
		}
	}
}

func TestClosingADialledQUICConnectionFreesItsSocket(t *testing.T) {
	client, server := pair(t, KindQUIC)
	client.Close()
	again, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(server.RemoteAddr())))
	check(t, err)
	again.Close()
}

func TestCheckAddr(t *testing.T) {
	for _, addr := range []string{"localhost:7420", "[::1]:1", "quic://node-1.test:65535", "tls://127.0.0.1:7420", "unix:///run/r.sock", "unix://r.sock"} {
		if err := CheckAddr(addr); err != nil {
			t.Error(err)
		}
	}
	for _, addr := range []string{
		"", "localhost", ":7420", "h:0", "h:65536", "h:http", "::1:7420", " h:1", "a,b:1", "http://h:1", "quic://", "tls://h:1/",
		"unix://", strings.Repeat("h", maxAddrBytes) + ":1",
	} {
		if CheckAddr(addr) == nil {
			t.Errorf("accepted %q", addr)
		}
	}
}
