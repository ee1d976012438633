package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	defaultTimeout = 5 * time.Second
	dialPatience   = 10 * time.Second
	// closePatience bounds a Close that cannot reach the primary.
	closePatience = 10 * time.Second
	// pathPatience is how long a server may leave every queue without a path before another is tried.
	pathPatience = 3 * time.Second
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
	timeout time.Duration
	token   auth.Token
	dialer  link.Dialer
	stop    context.CancelFunc
	stopped chan struct{}
	// unhelpful is a link on which a call has long found no primary.
	unhelpful atomic.Pointer[link.Link]
	// inbox and producers serve requests and replies.
	inbox     inbox
	producers producerPool
	memory    accounts

	// mu is taken last: it may be taken under an attachment's, and never the other way round.
	mu sync.RWMutex
	// link is nil between connections, and relinked is closed when it changes.
	link     *link.Link
	relinked chan struct{}
	// err is final, and outage lasts until the next link.
	err, outage error
	// addrs is what to dial. Unless the user gave them, the cluster's nodes are added to the token's.
	addrs, tokenAddrs []string
	attachments       map[string]*attachment
	channels          map[wire.Channel]*attachment
	lastChannel       wire.Channel
}

// Dial connects. It keeps trying until ctx ends, or for 10 s if ctx has no deadline, and then returns ErrUnreachable.
// A token that is missing, foreign, expired or revoked gives ErrUnauthorized at once, and servers that are all full
// give ErrLimit. Once Dial has returned, ctx has no effect.
func Dial(ctx context.Context, config Config) (*Client, error) {
	if strings.HasPrefix(config.Token, "@") {
		return nil, refusal(model.CodeUnauthorized, "the token starts with @, which names a file only to the ramify command: give the file's text")
	}
	token, err := auth.ParseToken(config.Token)
	if err != nil {
		return nil, refusal(model.CodeUnauthorized, "%v", err)
	}
	c := &Client{token: token, timeout: cmp.Or(config.Timeout, defaultTimeout), addrs: slices.Clone(config.Addrs),
		stopped: make(chan struct{}), relinked: make(chan struct{}),
		attachments: map[string]*attachment{}, channels: map[wire.Channel]*attachment{}}
	c.inbox = inbox{client: c, turn: make(chan struct{}, 1)}
	c.producers = producerPool{client: c, byQueue: map[string]*pooledProducer{}}
	if c.timeout < link.MinTimeout || c.timeout > link.MaxTimeout {
		return nil, refusal(model.CodeInvalid, "a timeout of %v is out of range: choose from %v to %v", c.timeout, link.MinTimeout, link.MaxTimeout)
	}
	if len(c.addrs) == 0 {
		c.addrs, c.tokenAddrs = token.Addrs, token.Addrs
	}
	for _, addr := range c.addrs {
		if err := transport.CheckAddr(addr); err != nil {
			return nil, refusal(model.CodeInvalid, "%v", err)
		}
	}
	if config.Name != "" {
		if err := model.CheckName("client", config.Name); err != nil {
			return nil, publicError(err)
		}
	}
	c.dialer = link.Dialer{Addrs: c.currentAddrs, TLS: auth.ClientTLS(token.Fingerprint, nil), Handle: c.handle, DialFunc: link.DialFuncOf(ctx),
		Hello: wire.Hello{Token: strings.TrimSpace(config.Token), Name: config.Name, Timeout: c.timeout}}
	if memory := doorway.BudgetOf(ctx); memory != nil {
		c.useBudget(memory)
	}

	if err := c.connect(ctx); err != nil {
		return nil, err
	}
	life, stop := context.WithCancel(context.Background())
	c.stop = stop
	go c.stayConnected(life)
	return c, nil
}

func (c *Client) allAttachments() []*attachment {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.attachments))
}

// end fails all that is open. The first reason stays.
func (c *Client) end(reason error) {
	c.mu.Lock()
	c.err = cmp.Or(c.err, reason)
	reason = c.err
	close(c.relinked)
	c.relinked = make(chan struct{})
	c.mu.Unlock()
	for _, a := range c.allAttachments() {
		a.mu.Lock()
		a.fail(reason)
		a.mu.Unlock()
	}
}

// Err is nil until the client has ended for good. Then it is ErrClosed, or a refusal such as ErrUnauthorized for a revoked token.
func (c *Client) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.err
}

// Close closes every producer, consumer and subscriber, and then the connection. Like their own Close, it waits
// until puts and acks are committed, for 10 s at most, and returns an error if any is not. Requests that are waiting end,
// and their reply queue is removed. Close may be called again, and from a handler.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	c.inbox.close(ctx)
	var waits []awaitClose
	for _, a := range c.allAttachments() {
		waits = append(waits, a.beginClosingAll()...)
	}
	var errs []error
	for _, wait := range waits {
		errs = append(errs, wait(ctx))
	}
	c.end(ErrClosed)
	c.stop()
	<-c.stopped
	return errors.Join(errs...)
}

// Done is closed when the client has ended for good: it was closed, or its token is no longer accepted.
func (c *Client) Done() <-chan struct{} { return c.stopped }
