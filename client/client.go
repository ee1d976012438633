package client

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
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
	_    extensible
	conn *driver.Conn
	// tokenID is that of the token that it was dialled with.
	tokenID string
	caches  cacheGroups
}

// Dial connects. It keeps trying until ctx ends, or for 10 s if ctx has no deadline, and then returns ErrUnreachable.
// A token that is missing, foreign, expired or revoked gives ErrUnauthorized at once, and servers that are all full
// give ErrLimit. Once Dial has returned, ctx has no effect.
func Dial(ctx context.Context, config Config) (*Client, error) {
	if strings.HasPrefix(config.Token, "@") {
		return nil, leaf.Refusal(model.CodeUnauthorized, "the token starts with @, which names a file only to the ramify command: give the file's text")
	}
	token, err := auth.ParseToken(config.Token)
	if err != nil {
		return nil, leaf.Refusal(model.CodeUnauthorized, "%v", err)
	}
	if len(config.Addrs) > 0 {
		token.Addrs = slices.Clone(config.Addrs)
	}
	if err := config.check(token.Addrs); err != nil {
		return nil, err
	}
	hello := wire.Hello{Token: strings.TrimSpace(config.Token), Name: config.Name, Timeout: cmp.Or(config.Timeout, defaultTimeout)}
	dialer := link.Dialer{TLS: auth.ClientTLS(token.Fingerprint, nil), Hello: hello, DialFunc: link.DialFuncOf(ctx)}
	var grants *model.Grants
	if token.Role == auth.RoleClient {
		grants = &model.Grants{Put: token.Put, Get: token.Get}
	}
	conn, err := driver.Dial(ctx, driver.Config{Dialer: dialer, Addrs: token.Addrs, LearnAddrs: len(config.Addrs) == 0, Cluster: token.Fingerprint, Grants: grants})
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, tokenID: token.ID}, nil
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
