package link

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	dialTimeout = 5 * time.Second
	// nextAddrAfter is how long one address has to itself before the next is tried beside it.
	nextAddrAfter = 400 * time.Millisecond
)

// DialFunc opens a connection. It is transport.Dial, but for connections in memory.
type DialFunc func(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error)

type dialFuncKey struct{}

// WithDialFunc makes a client that is dialled under ctx use dial for all its connections, without an option in the client's API.
func WithDialFunc(ctx context.Context, dial DialFunc) context.Context {
	return context.WithValue(ctx, dialFuncKey{}, dial)
}

// DialFuncOf returns what WithDialFunc was given, or nil.
func DialFuncOf(ctx context.Context) DialFunc {
	dial, _ := ctx.Value(dialFuncKey{}).(DialFunc)
	return dial
}

// Dialer makes links to whichever of some addresses answers. One goroutine uses it at a time.
type Dialer struct {
	// Addrs returns the addresses to try. It is called for each attempt, since they may change.
	Addrs  func() []string
	TLS    *tls.Config
	Hello  wire.Hello
	Handle Handler
	Memory Memory
	// MayRest, if it is set, reports whether the link may do with fewer heartbeats while it is idle. It must not block.
	MayRest func() bool
	// DialFunc is transport.Dial if it is nil.
	DialFunc DialFunc
	// Expect, if it is set, may refuse the far end before the Hello is sent.
	// Without a certificate, peer is zero. Calls for different addresses may overlap.
	Expect func(addr string, peer auth.Member) error

	// firstAddr is the index of the address to try first. It is the one after the last that connected, since that link has ended.
	firstAddr int
	// smallSegments asks for small TCP segments, because the last connection or attempt may have been lost to a path that drops large packets.
	// Nothing shows that for certain, and small segments cost little.
	smallSegments bool
}

// Dial tries each address once, and greets the first that connects.
func (d *Dialer) Dial(ctx context.Context) (*Link, error) {
	conn, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	l := newLink(conn, nil, false, d.Memory)
	l.watch.mayRest = d.MayRest
	dial, conf, timeout := d.dialFunc(), d.TLS, d.Hello.Timeout
	l.stripes.widening.dial = func(ctx context.Context, ticket string) (*Link, error) {
		another, err := dial(ctx, transport.KindQUIC+"://"+conn.RemoteAddr(), conf)
		if err != nil {
			return nil, err
		}
		if !samePeer(conn, another) {
			another.Close()
			return nil, errNoSuchLink
		}
		side := newLink(another, l.pool, false, Memory{})
		side.stripes.main.Store(l)
		return greet(ctx, side, wire.Hello{Joins: ticket, Timeout: timeout}, onlyStripes)
	}
	return greet(ctx, l, d.Hello, d.Handle)
}

func (d *Dialer) dialFunc() DialFunc {
	if d.DialFunc == nil {
		return transport.Dial
	}
	return d.DialFunc
}

func (d *Dialer) connect(ctx context.Context) (transport.Conn, error) {
	addrs := d.Addrs()
	if len(addrs) == 0 {
		return nil, errors.New("no address is known")
	}
	attempts, conns := make([]transport.Attempt, len(addrs)), make([]transport.Conn, len(addrs))
	for i := range attempts {
		attempts[i] = func(ctx context.Context) (_ transport.Conn, err error) {
			conns[i], err = d.connectTo(ctx, addrs[(d.firstAddr+i)%len(addrs)])
			return conns[i], err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if d.smallSegments {
		ctx = transport.WithSmallSegments(ctx)
	}
	conn, err := transport.Race(ctx, attempts, nextAddrAfter)
	// A prompt refusal shows that the server was the trouble, and not the path.
	d.smallSegments = err == nil || ended(ctx)
	if err == nil {
		d.firstAddr = (d.firstAddr + slices.Index(conns, conn) + 1) % len(addrs)
	}
	return conn, err
}

func (d *Dialer) connectTo(ctx context.Context, addr string) (transport.Conn, error) {
	conn, err := d.dialFunc()(ctx, addr, d.TLS)
	if err != nil {
		return nil, err
	}
	err = checkTokenRecipient(d.Hello.Token, addr, conn)
	if err == nil && d.Expect != nil {
		peer, _ := conn.Peer()
		err = d.Expect(addr, peer)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// checkTokenRecipient refuses to send a node's token to anything but a node, since whoever has it can join and is given the cluster's key.
// A connection in memory is exempt: it leads to the process that has the token already.
func checkTokenRecipient(token, addr string, conn transport.Conn) error {
	peer, certified := conn.Peer()
	if peer.Role == auth.RoleNode || !certified && conn.Kind() == transport.KindMemory {
		return nil
	}
	if parsed, _ := auth.ParseToken(token); parsed.Role != auth.RoleNode {
		return nil
	}
	found := "shows no certificate"
	if certified {
		found = "is proxy " + peer.Name
	}
	return model.Errorf(model.CodeForbidden, "a node token only starts a node, and is sent only to the HOST:PORT of a node: %s %s", addr, found)
}
