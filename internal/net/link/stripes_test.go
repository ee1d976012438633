package link

import (
	"bytes"
	"crypto/ed25519"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// quicPair is a link over QUIC on loopback. Each end puts the batches that it receives in its channel.
type quicPair struct {
	child, parent     *Link
	atChild, atParent chan []byte
	dialer            Dialer
	pool              Pool
	// identityOf certifies a member of the parent's cluster.
	identityOf func(auth.Member) *auth.Identity
}

// newQUICPair dials the address that route gives for the listener's.
func newQUICPair(t *testing.T, route func(*testing.T, string) string) *quicPair {
	authority := must(auth.NewAuthority(time.Now()))
	identityOf := func(member auth.Member) *auth.Identity {
		public, key, _ := ed25519.GenerateKey(nil)
		return must(auth.NewIdentity(authority.Trust(), key, must(authority.Certify(member, public, time.Now()))))
	}
	identity := identityOf(auth.Member{Role: auth.RoleNode, Name: "n1", Node: 1})
	listener := must(transport.Listen("127.0.0.1:0", auth.ServerTLS(identity), [32]byte{}, transport.Limits{Pending: 100}))
	t.Cleanup(func() { listener.Close() })

	p := &quicPair{atChild: make(chan []byte, 1000), atParent: make(chan []byte, 1000), identityOf: identityOf}
	collect := func(batches chan []byte) Handler {
		return func(_ *Link, f wire.Frame) error { batches <- f.(*wire.Put).Batch; return nil }
	}
	admitted := make(chan *Link, 1)
	greeter := Greeter{Pool: &p.pool, Admitted: func(l *Link) { admitted <- l },
		Admit: func(*Link, *wire.Hello) (Handler, error) { return collect(p.atParent), nil }}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			greeter.Accept(conn)
		}
	}()
	addrs := []string{"quic://" + route(t, listener.Addr())}
	p.dialer = Dialer{Addrs: func() []string { return addrs }, Handle: collect(p.atChild),
		TLS: auth.ClientTLS(authority.Trust().Fingerprint(), nil), Hello: wire.Hello{Timeout: MaxTimeout}}
	p.child = must(p.dialer.Dial(t.Context()))
	p.parent = <-admitted
	t.Cleanup(func() {
		p.child.Close()
		_, _ = p.child.Wait(), p.parent.Wait()
	})
	return p
}

func directly(_ *testing.T, addr string) string { return addr }

// exchange sends batches of all sizes both ways, and checks that they come whole and in order.
func (p *quicPair) exchange(t *testing.T, rng *rand.Rand, meanwhile func()) {
	t.Helper()
	var batches [][]byte
	for i := range 60 {
		batch := []func(*rand.Rand, int) []byte{prose, noise}[rng.IntN(2)](rng, rng.IntN(1<<rng.IntN(19)))
		batches = append(batches, batch)
		p.child.Send(putOf(batch))
		p.parent.Send(putOf(batch))
		if i == 20 {
			meanwhile()
		}
	}
	for i, want := range batches {
		for _, arrivals := range []chan []byte{p.atChild, p.atParent} {
			select {
			case got := <-arrivals:
				if !bytes.Equal(got, want) {
					t.Fatalf("batch %d came changed, or out of order", i)
				}
			case <-p.child.failed:
				t.Fatal(p.child.Wait(), p.parent.Wait())
			}
		}
	}
}

// widen asks for sides as the child does when it is starved, and returns the child's once both ends can use them all.
func (p *quicPair) widen(t *testing.T) (sides []*side) {
	p.child.Send(&wire.Widen{})
	for _, s := range []*stripes{&p.parent.stripes, &p.child.stripes} {
		err := s.await(func() bool {
			sides = s.sides
			return len(sides) == maxSides && !slices.ContainsFunc(sides, func(side *side) bool { return !side.usable })
		})
		if err != nil {
			t.Fatal(p.child.Wait(), p.parent.Wait())
		}
	}
	return sides
}

func TestFramesKeepTheirOrderWhileALinkIsWidened(t *testing.T) {
	p, rng := newQUICPair(t, directly), rand.New(rand.NewPCG(2, 1))
	p.exchange(t, rng, func() {})
	p.exchange(t, rng, func() { p.child.Send(&wire.Widen{}) })
	sides := p.widen(t)
	p.exchange(t, rng, func() {})
	carriers := 0
	for _, side := range sides {
		if side.link.writers[transport.Data].sent.Load() > stripeBytes {
			carriers++
		}
	}
	if down := sides[0].link.watch.lanes[transport.Data].received.Load(); carriers < 2 || down == 0 {
		t.Errorf("%d sides have carried stripes up, and the first has carried %d bytes down", carriers, down)
	}
}

func TestALinkAndItsSidesEndTogether(t *testing.T) {
	for name, end := range map[string]func(p *quicPair, side *Link){
		"the child":           func(p *quicPair, _ *Link) { p.child.Close() },
		"the parent":          func(p *quicPair, _ *Link) { p.parent.Close() },
		"a side":              func(_ *quicPair, side *Link) { side.Close() },
		"a stripe sent twice": func(_ *quicPair, side *Link) { side.Send(&wire.Stripe{Offset: 1, Data: []byte{0}}) },
		"a large frame on a side": func(_ *quicPair, side *Link) {
			side.Send(&wire.Stripe{Offset: 1 << 40, Data: make([]byte, wire.MaxHelloFrame)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newQUICPair(t, directly)
			sides := p.widen(t)
			p.exchange(t, rand.New(rand.NewPCG(2, 2)), func() {})
			end(p, sides[maxSides-1].link)
			_, _ = p.child.Wait(), p.parent.Wait()
			for _, side := range slices.Concat(sides, p.parent.stripes.sides) {
				_ = side.link.Wait()
			}
			if len(p.pool.tickets.links) > 0 {
				t.Error("the ticket has outlived its link")
			}
		})
	}
}

// The child's link does not know these sides, so only the parent can end it.
func TestAParentEndsALinkWhoseStripesMayBeMissing(t *testing.T) {
	for name, frames := range map[string][]wire.Frame{
		"a refused block":       {&wire.Stripe{Data: blockOf(plainBlock, nil)}},
		"a side that has ended": {&wire.Stripe{}, &wire.Put{}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newQUICPair(t, directly)
			side := must(p.child.stripes.widening.dial(t.Context(), p.ticket()))
			defer side.Close()
			for _, f := range frames {
				side.Send(f)
			}
			select {
			case <-p.parent.failed:
			case <-time.After(10 * time.Second):
				t.Fatal("the link goes on")
			}
		})
	}
}
