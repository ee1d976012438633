// Package door holds what a server's doors share. A door lets users in by a protocol other than Ramify's own, such as
// HTTP or Redis's, and is little more than that protocol's codec.
//
// A door shows each user's token to [Broker.Admit], and acts through the [Token] that it gets back until it releases that.
// The Token checks its grants before each use of a queue, and has a context that ends when it expires or is revoked.
// Behind all tokens is one connection to the server, in memory, with one attachment for each queue.
// The server trusts that connection with every queue, so it never leaves this package.
//
// "Adding a door" in docs/architecture.md lists the places that a new door must be wired into.
package door

import (
	"container/list"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// linkTimeout is the silence after which either end gives the doors' connection up.
const linkTimeout = 5 * time.Second

// Config is what a Broker needs of its server.
type Config struct {
	// Authenticate checks a token as for a link, but takes end users' tokens too.
	Authenticate func(token string) (auth.Caller, error)
	// Now is the clock by which Authenticate judges expiry.
	Now func() time.Time
	// Dial opens a connection on which the server asks for no token.
	Dial link.DialFunc
	// Memory is the server's budget, which is charged for the connection's buffers.
	Memory *budget.Budget
}

// Broker is the cluster as the doors of one server see it. It is safe to share.
type Broker struct {
	config Config
	closed atomic.Bool

	// conn is nil until a door first needs it. dialing is a lock, held while conn is set.
	conn    atomic.Pointer[driver.Conn]
	dialing chan struct{}

	mu sync.Mutex
	// tokens has each good token that is in use or in unused, so its signature is verified once.
	tokens map[digest]*Token
	// unused has the latest tokens that nobody holds, oldest first.
	unused list.List
	// users has the end users of those tokens and of ended ones that are still held, by their IDs.
	users map[string]*user
	// view is the last one that the tokens were reviewed in.
	view *model.View
}

// NewBroker makes a Broker, which must be closed.
func NewBroker(config Config) *Broker {
	return &Broker{config: config, dialing: make(chan struct{}, 1), tokens: map[digest]*Token{}, users: map[string]*user{}, view: &model.View{}}
}

// connect returns the doors' connection. Once dialled, that restores itself after any failure until the server stops.
func (b *Broker) connect(ctx context.Context) (*driver.Conn, error) {
	if conn := b.conn.Load(); conn != nil {
		return conn, nil
	}
	select {
	case b.dialing <- struct{}{}:
		defer func() { <-b.dialing }()
	case <-ctx.Done():
		return nil, leaf.Unreachable(ctx.Err(), "the server is too busy, or is stopping")
	}
	if conn := b.conn.Load(); conn != nil {
		return conn, nil
	}
	if b.closed.Load() {
		return nil, leaf.ErrClosed
	}
	dialer := link.Dialer{DialFunc: b.config.Dial, Hello: wire.Hello{Timeout: linkTimeout}}
	conn, err := driver.Dial(ctx, driver.Config{Dialer: dialer, Addrs: []string{driver.LocalAddr}, Budget: b.config.Memory})
	b.conn.Store(conn)
	return conn, err
}

// ModeOf is a queue's mode, as far as this server knows without asking. It is empty if the server has not heard of the domain.
func (b *Broker) ModeOf(queue string) model.Mode {
	name, _, _ := strings.Cut(queue, "/")
	b.mu.Lock()
	defer b.mu.Unlock()
	domain, _ := b.view.Domain(name)
	return domain.Mode
}

// Close ends all that the doors still have open, and waits for that.
func (b *Broker) Close() {
	b.dialing <- struct{}{}
	b.closed.Store(true)
	<-b.dialing
	b.mu.Lock()
	for _, t := range b.tokens {
		b.endToken(t, leaf.ErrClosed)
	}
	b.mu.Unlock()
	if conn := b.conn.Load(); conn != nil {
		// Each failure has been told to its user, or has no user left to tell.
		_ = conn.Close()
	}
}
