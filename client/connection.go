package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

func (c *Client) connect(ctx context.Context) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, dialPatience)
		defer cancel()
	}
	full := 0
	l, err := link.Retry(ctx, c.dialer.Dial, func(err error) bool {
		if isFull(err) {
			full++
			return full < len(c.currentAddrs())
		}
		return !model.Final(err) && !errors.Is(err, auth.ErrForeignCluster)
	})
	if err != nil {
		return c.explainDial(ctx, err)
	}
	c.setLink(l)
	return nil
}

func (c *Client) explainDial(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, auth.ErrForeignCluster):
		return refusal(model.CodeUnauthorized, "%v", auth.ErrForeignCluster)
	case model.Final(err):
		return publicError(err)
	case errors.Is(err, link.ErrRedialQueued):
		return unreachable(ctx.Err(), "%v", err)
	case errors.As(err, new(*model.Error)), errors.Is(err, transport.ErrBusy):
		return unreachable(ctx.Err(), "the cluster is not ready: %v", err)
	case slices.Contains(c.currentAddrs(), doorway.LocalAddr):
		return unreachable(ctx.Err(), "the server is too busy to check the token, or is stopping")
	}
	return unreachable(ctx.Err(), "no Ramify server answers at %s: %v", strings.Join(c.currentAddrs(), ", "), err)
}

// Outage says why the client's latest attempt to reconnect failed, or that it is still waiting behind many other clients
// of this process to make its first. It is nil once an attempt succeeds. It does not block.
// The client goes on trying whatever the reason: ErrUnreachable, ErrLimit from a full server, or ErrUnauthorized
// when the server at its address now belongs to another cluster.
func (c *Client) Outage() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.outage
}

func (c *Client) noteOutage(life context.Context, err error) (retry bool) {
	if model.Final(err) && !isFull(err) {
		return false
	}
	outage := c.explainDial(life, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outage = outage
	return true
}

// isFull reports whether a server refused a connection for lack of room.
func isFull(err error) bool { return model.AsError(err).Code == model.CodeLimit }

func (c *Client) currentAddrs() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.addrs
}

func (c *Client) setLink(l *link.Link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link, c.outage = l, nil
	close(c.relinked)
	c.relinked = make(chan struct{})
}

func (c *Client) stayConnected(life context.Context) {
	defer close(c.stopped)
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { c.watch(life) })

	var backoff link.Backoff
	for l, since := c.link, time.Now(); ; since = time.Now() {
		stopClosing := context.AfterFunc(life, l.Close)
		_ = l.Wait()
		stopClosing()
		c.setLink(nil)
		for _, a := range c.allAttachments() {
			a.linkLost(l, l.Ending())
		}
		if time.Since(since) > time.Second {
			backoff = link.Backoff{}
		}
		backoff.Wait(life)
		var err error
		if l, err = c.dialer.Redial(life, c.token.Fingerprint, func(err error) bool { return c.noteOutage(life, err) }); err != nil {
			c.end(publicError(err))
			c.stop()
			return
		}
		c.setLink(l)
		for _, a := range c.allAttachments() {
			a.reopen()
		}
	}
}

// watch ends puts that are too old, closes unused producers of requests and replies, and leaves a server that is cut off from the cluster.
func (c *Client) watch(life context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-life.Done():
			return
		case <-ticker.C:
		}
		c.producers.closeUnusedSince(time.Now().Add(-pooledProducerLife))
		stuck, anyLive := c.unhelpful.Swap(nil), false
		for _, a := range c.allAttachments() {
			live, waitingOn := a.check(time.Now())
			anyLive, stuck = anyLive || live, cmp.Or(stuck, waitingOn)
		}
		if stuck != nil && !anyLive && len(c.currentAddrs()) > 1 {
			stuck.Fail(errors.New("it has no path to a primary"))
		}
	}
}

func (c *Client) handle(l *link.Link, frame wire.Frame) error {
	switch f := frame.(type) {
	case *wire.View:
		c.mu.Lock()
		if c.tokenAddrs != nil {
			named := slices.DeleteFunc((*model.View)(f).Addrs(), func(addr string) bool { return slices.Contains(c.tokenAddrs, addr) })
			c.addrs = slices.Concat(c.tokenAddrs, named)
		}
		c.mu.Unlock()
	case wire.ChannelFrame:
		c.mu.RLock()
		a := c.channels[f.On()]
		c.mu.RUnlock()
		if a == nil {
			return nil
		}
		if d, ok := f.(*wire.Deliver); ok && d.Index == 0 && c.memory.deliveries != nil {
			return a.handleWithinBudget(l, d)
		}
		return a.handle(f)
	}
	return nil
}
