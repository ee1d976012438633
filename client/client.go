package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/renewal"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const defaultTimeout = 5 * time.Second

// These types take no room as the first field of a struct, and let a later version add fields without breaking a program.
type (
	// keyed rules out literals that do not name their fields.
	keyed struct{}
	// extensible also rules out ==, so that a slice or a function can be added.
	extensible [0]func()
)

// Config says how to reach a cluster.
type Config struct {
	_ extensible

	// Token is the text that "ramify invite" printed. It names the cluster's nodes, and lets the client recognise them.
	Token string
	// TokenSource, if set, gives the token to use from now on. It is called when half of a token's remaining time has passed,
	// when a token expires or is revoked, and by Dial if Token is empty or refused. The new token replaces the old one on the
	// open connection, so handlers go on and messages stay held. Whatever it no longer grants ends with ErrForbidden.
	//
	// Calls do not overlap, and ctx ends after 10 s. After an error, or a token that is unchanged or no good, it is called again.
	// Once a token has ended, it has 2 s to give another before held messages go back, and 3 s more before the client ends with ErrUnauthorized.
	TokenSource func(ctx context.Context) (string, error)
	// Addrs, if given, are the only nodes or proxies that are used, in this order of preference. Each is host:port
	// (QUIC, or TLS if UDP is blocked), or starts with quic://, tls:// or unix://.
	Addrs []string
	// Timeout is the silence after which the client gives a connection up, and the broker gives this client's
	// messages to others. It is from 500 ms to 1 minute; 0 means 5 s.
	Timeout time.Duration
	// Name labels the client in "ramify tree".
	Name string
}

// Client is one connection to a cluster, which all its producers, consumers and subscribers share. It is restored after any
// failure, until Close.
type Client struct {
	_      extensible
	conn   *driver.Conn
	tokens *renewal.Keeper
	caches cacheGroups
}

// Dial connects. It keeps trying until ctx ends, or for 10 s if ctx has no deadline, and then returns ErrUnreachable.
// A token that is missing, foreign, expired or revoked gives ErrUnauthorized at once, and servers that are all full
// give ErrLimit. Once Dial has returned, ctx has no effect.
func Dial(ctx context.Context, config Config) (*Client, error) {
	tokens, err := renewal.New(ctx, config.Token, config.TokenSource)
	if err != nil {
		return nil, leaf.Refusal(model.CodeUnauthorized, "%v", err)
	}
	conn, err := config.dial(ctx, tokens)
	if err != nil {
		tokens.Stop()
		return nil, err
	}
	return &Client{conn: conn, tokens: tokens}, nil
}

func (c Config) dial(ctx context.Context, tokens *renewal.Keeper) (*driver.Conn, error) {
	token := tokens.Token()
	addrs := token.Addrs
	if len(c.Addrs) > 0 {
		addrs = slices.Clone(c.Addrs)
	}
	if err := c.check(addrs); err != nil {
		return nil, err
	}
	hello := wire.Hello{Name: c.Name, Timeout: cmp.Or(c.Timeout, defaultTimeout)}
	dialer := link.Dialer{TLS: auth.ClientTLS(token.Fingerprint, nil), Hello: hello, DialFunc: link.DialFuncOf(ctx)}
	return driver.Dial(ctx, driver.Config{Dialer: dialer, Addrs: addrs, LearnAddrs: len(c.Addrs) == 0, Cluster: token.Fingerprint, Tokens: tokens})
}

func (c Config) check(addrs []string) error {
	if c.Timeout != 0 && (c.Timeout < link.MinTimeout || c.Timeout > link.MaxTimeout) {
		return leaf.Refusal(model.CodeInvalid, "a timeout of %v is out of range: choose from %v to %v", c.Timeout, link.MinTimeout, link.MaxTimeout)
	}
	for _, addr := range addrs {
		if err := transport.CheckAddr(addr); err != nil {
			return leaf.Refusal(model.CodeInvalid, "%v", err)
		}
	}
	if c.Name == "" {
		return nil
	}
	return leaf.FromModel(model.CheckName("client", c.Name))
}

// Outage says why the client's latest attempt to reconnect failed, or that it is still waiting behind many other clients
// of this process to make its first. It is nil once an attempt succeeds. It does not block.
// The client goes on trying whatever the reason: ErrUnreachable, ErrLimit from a full server, or ErrUnauthorized
// when the server at its address now belongs to another cluster.
func (c *Client) Outage() error { return c.conn.Outage() }

// Err is nil until the client has ended for good. Then it is ErrClosed, or a refusal such as ErrUnauthorized for a revoked token.
func (c *Client) Err() error { return c.conn.Err() }

// Close closes every producer, consumer and subscriber, and then the connection. Like their own Close, it waits
// until puts and acks are committed, for 10 s at most, and returns an error if any is not. Requests that are waiting end,
// and their reply queue is removed. Close may be called again, and from a handler.
func (c *Client) Close() error { return c.conn.Close() }

// Done is closed when the client has ended for good: it was closed, or its token is no longer accepted.
func (c *Client) Done() <-chan struct{} { return c.conn.Done() }
