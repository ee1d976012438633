package transport

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

// takeSlots takes slots that do not expire.
func takeSlots(g handshakeGate, count int) {
	for range count {
		g.slots <- struct{}{}
	}
}

func TestAPlaceAtTheGateEndsOnceWhenItIsLeftOrTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := handshakeGate{make(chan struct{}, 1)}
		leaveSlow, _ := gate.enter()
		time.Sleep(maxSlotTime - time.Millisecond)
		if _, ok := gate.enter(); ok {
			t.Fatal("a full gate let one in")
		}
		time.Sleep(2 * time.Millisecond)
		leaveNext, ok := gate.enter()
		if !ok {
			t.Fatal("a slow handshake kept its slot")
		}
		leaveSlow()
		if len(gate.slots) != 1 {
			t.Fatal("the slow handshake freed another's slot")
		}
		leaveNext()
		if len(gate.slots) != 0 {
			t.Fatal("a finished handshake kept its slot")
		}
	})
}

func TestAFullGateSaysBusyEitherWayUntilThereIsRoom(t *testing.T) {
	for _, scheme := range []string{quicScheme, tlsScheme, ""} {
		// With so few pending slots, a refusal that kept one would soon show.
		l := must(Listen("127.0.0.1:0", serverTLS(), resetKey, Limits{Pending: 8}))
		t.Cleanup(func() { l.Close() })
		dial := func() error {
			conn, err := Dial(t.Context(), scheme+l.Addr(), clientTLS(nil))
			if err == nil {
				conn.Close()
			}
			return err
		}
		gate := l.(*listener).gate
		takeSlots(gate, cap(gate.slots))
		for range 8 {
			if err := dial(); !isBusy(err) {
				t.Fatalf("%q: got %v", scheme, err)
			}
		}
		// A late packet of a refused QUIC dial may take this slot for a while.
		<-gate.slots
		eventually(t, "a dial gets the free slot", func() bool { return dial() == nil })
	}
}

func TestBareAddressDoesNotTryTLSOnAServerThatIsBusyOverQUIC(t *testing.T) {
	tcp, udp, err := bindBoth("127.0.0.1:0")
	check(t, err)
	l := newListener(tcp.Addr().String(), roomy)
	defer l.Close()
	takeSlots(l.gate, cap(l.gate.slots))
	check(t, l.serveQUIC(udp, serverTLS(), resetKey))
	// This TLS passes no gate, so a dial that tried it would succeed.
	conf := serverTLS()
	l.serveTLS(tcp, conf)
	eventually(t, "a dial ends with QUIC's refusal", func() bool {
		conn, err := Dial(t.Context(), l.Addr(), clientTLS(nil))
		if err == nil {
			conn.Close()
		}
		return isBusy(err)
	})
}

func TestUnprovenAddressesCanTakeOnlyHalfOfTheGate(t *testing.T) {
	l := listen(t, "127.0.0.1:0").(*listener)
	takeSlots(l.gate, cap(l.gate.slots)/2)
	server := must(net.ResolveUDPAddr("udp", l.Addr()))

	// The test passes a client's first packet on, and shows it no answer.
	relay := must(net.ListenUDP("udp", &net.UDPAddr{IP: server.IP}))
	defer relay.Close()
	check(t, relay.SetDeadline(time.Now().Add(patience)))
	ctx, cancel := context.WithCancel(t.Context())
	dialled := start(func() error { _, err := Dial(ctx, quicScheme+relay.LocalAddr().String(), clientTLS(nil)); return err })
	defer func() { cancel(); _ = await(t, dialled) }()
	for packet := make([]byte, 2048); ; {
		n, from, err := relay.ReadFromUDP(packet)
		check(t, err)
		if from.Port != server.Port {
			must(relay.WriteToUDP(packet[:n], server))
			continue
		}
		const retryPacket = 0xf0 // RFC 9000, 17.2.5
		if packet[0]&retryPacket != retryPacket {
			t.Errorf("the server began a handshake, with %#x, and asked for no proof", packet[0])
		}
		return
	}
}

func TestAServerThatOnlyHangsUpIsNotCalledBusy(t *testing.T) {
	tcp := must(net.Listen("tcp", "127.0.0.1:0"))
	defer tcp.Close()
	dialled := start(func() error { _, err := Dial(t.Context(), tlsScheme+tcp.Addr().String(), clientTLS(nil)); return err })
	must(tcp.Accept()).Close()
	if err := await(t, dialled); err == nil || isBusy(err) {
		t.Fatalf("got %v", err)
	}
}

func TestBusyIsMoreTellingThanAllButAnotherCluster(t *testing.T) {
	for _, c := range []struct{ other, want error }{{errNothingListens, ErrBusy}, {auth.ErrForeignCluster, auth.ErrForeignCluster}} {
		if !errors.Is(moreTelling(c.other, ErrBusy), c.want) || !errors.Is(moreTelling(ErrBusy, c.other), c.want) {
			t.Errorf("beside %q, the reason is not %q", c.other, c.want)
		}
	}
}
