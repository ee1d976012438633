package transport

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/ports"
)

func needsRefusals(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Go does not report a refused datagram on Windows")
	}
}

func TestCertificateOfAnotherClusterIsNeverAccepted(t *testing.T) {
	for _, scheme := range []string{quicScheme, tlsScheme} {
		l := listen(t, "127.0.0.1:0")
		if stranger, err := Dial(t.Context(), scheme+l.Addr(), clientTLS(identity(theirs, node))); err == nil {
			if err := await(t, receive(stranger, discard)); errors.Is(err, net.ErrClosed) {
				t.Errorf("%s: the refusal looks like our own Close: %v", scheme, err)
			}
			stranger.Close()
		}
		_, server := connect(t, l, scheme+l.Addr(), identity(ours, proxy))
		if m, _ := server.Peer(); m != proxy {
			t.Errorf("%s: accepted %+v", scheme, m)
		}
	}
}

func TestSilentClientHoldsUpNeitherOthersNorClose(t *testing.T) {
	l := listen(t, "127.0.0.1:0")
	defer must(net.Dial("tcp", l.Addr())).Close()
	connect(t, l, tlsScheme+l.Addr(), nil)
	check(t, await(t, start(l.Close)))
}

func TestQUICRefusesBeyondThePendingLimitUntilAccept(t *testing.T) {
	l := must(Listen("127.0.0.1:0", serverTLS(), resetKey, Limits{Pending: 2}))
	defer l.Close()
	dial := func() bool {
		c, err := Dial(t.Context(), quicScheme+l.Addr(), clientTLS(nil))
		if err == nil {
			t.Cleanup(func() { c.Close() })
		}
		return err == nil
	}
	if got := [...]bool{dial(), dial(), dial()}; got != [...]bool{true, true, false} {
		t.Fatalf("dials succeeded: %v", got)
	}
	defer must(l.Accept()).Close()
	eventually(t, "there is room again", dial)
}

func TestFailedHandshakesGiveUpTheirSlots(t *testing.T) {
	l := must(Listen("127.0.0.1:0", serverTLS(), resetKey, Limits{Pending: 1}))
	defer l.Close()
	for _, scheme := range []string{quicScheme, tlsScheme} {
		for range 3 {
			eventually(t, "a handshake gets as far as the certificate", func() bool {
				_, err := Dial(t.Context(), scheme+l.Addr(), foreignClientTLS())
				return isForeign(err)
			})
		}
	}
}

func TestListenerCloseTellsQUICPeersAndFreesThePort(t *testing.T) {
	l := listen(t, ports.For(t))
	client, _ := connect(t, l, quicScheme+l.Addr(), nil)
	unaccepted := must(Dial(t.Context(), quicScheme+l.Addr(), clientTLS(nil)))
	defer unaccepted.Close()
	check(t, l.Close())
	if err := await(t, receive(client, discard)); !errors.Is(err, io.EOF) {
		t.Errorf("the peer got %v", err)
	}
	_ = await(t, receive(unaccepted, discard))
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept got %v", err)
	}
	listen(t, l.Addr())
}

func TestListenSaysWhenEitherPortIsInUse(t *testing.T) {
	for _, keepTCP := range []bool{true, false} {
		tcp, udp, err := bindBoth(ports.For(t))
		check(t, err)
		var held, freed io.Closer = udp, tcp
		if keepTCP {
			held, freed = tcp, udp
		}
		freed.Close()
		if _, err := Listen(tcp.Addr().String(), serverTLS(), resetKey, roomy); err == nil || !strings.Contains(err.Error(), "the port is in use") {
			t.Errorf("got %v", err)
		}
		held.Close()
		listen(t, tcp.Addr().String())
	}
}

func TestKilledServerIsGoneAndItsSuccessorResetsTheConnection(t *testing.T) {
	needsRefusals(t)
	tcp, udp, err := bindBoth(ports.For(t))
	check(t, err)
	tcp.Close()
	l := newListener(udp.LocalAddr().String(), roomy)
	check(t, l.serveQUIC(udp, serverTLS(), resetKey))
	client, server := connect(t, l, quicScheme+l.Addr(), nil)
	check(t, server.Write(Control, []byte("welcome")))
	heard := make(chan struct{})
	received := receive(client, func(Lane, []byte) error { close(heard); return nil })
	await(t, heard)

	// With its socket closed first, the server says as little as a killed process.
	udp.Close()
	if _, err := l.Accept(); err == nil || errors.Is(err, net.ErrClosed) {
		t.Errorf("the loss of its socket gave the listener %v", err)
	}
	l.Close()
	eventually(t, "the server is gone", client.Gone)

	listen(t, l.Addr())
	if client.Gone() {
		t.Error("gone, although a process has the port")
	}
	eventually(t, "a heartbeat draws a reset", func() bool { return client.Write(Control, make([]byte, 64)) != nil })
	if err := await(t, received); !strings.Contains(err.Error(), "stateless reset") {
		t.Errorf("ended with %v", err)
	}
}

func TestUnixReplacesOnlyAStaleSocket(t *testing.T) {
	path := socketPath(t)
	check(t, os.WriteFile(path, []byte("precious"), 0o600))
	if _, err := ListenUnix(path, roomy); err == nil || string(must(os.ReadFile(path))) != "precious" {
		t.Fatalf("over a file: %v", err)
	}
	check(t, os.Remove(path))

	stale := must(net.ListenUnix("unix", &net.UnixAddr{Name: path}))
	stale.SetUnlinkOnClose(false)
	stale.Close()
	l := must(ListenUnix(path, roomy))
	if mode := must(os.Stat(path)).Mode().Perm(); mode != 0o660 && runtime.GOOS != "windows" {
		t.Errorf("the socket's mode is %o", mode)
	}
	if _, err := ListenUnix(path, roomy); err == nil {
		t.Fatal("replaced a live socket")
	}
	connect(t, l, l.Addr(), nil)
	check(t, l.Close())
	if _, err := os.Lstat(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("after Close: %v", err)
	}
}

func TestTLSClosesAConnectionBeyondThePendingLimitAtOnce(t *testing.T) {
	l := must(Listen("127.0.0.1:0", serverTLS(), resetKey, Limits{Pending: 1}))
	defer l.Close()
	silent := must(net.Dial("tcp", l.Addr()))
	defer silent.Close()
	if c, err := Dial(t.Context(), tlsScheme+l.Addr(), clientTLS(nil)); err == nil {
		c.Close()
		// Only a stall that made the silent one outstay its grace lets a second in, and then in its slot.
		check(t, silent.SetReadDeadline(time.Now().Add(time.Second)))
		if _, err := silent.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("two connections had one place: %v", err)
		}
	}
	silent.Close()
	eventually(t, "there is room again", func() bool {
		c, err := Dial(t.Context(), tlsScheme+l.Addr(), clientTLS(nil))
		return err == nil && c.Close() == nil
	})
}
