package driver

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/renewal"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

// dialPatience bounds a Dial whose context has no deadline.
const dialPatience = 10 * time.Second

// connect makes the first link, and returns its token. It gives up early at a refusal, or when every server has said that it is full.
func (c *Conn) connect(ctx context.Context) (renewal.Token, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, dialPatience)
		defer cancel()
	}
	full := 0
	again := func(err error) bool {
		if isFull(err) {
			full++
			return full < len(c.addrs())
		}
		return !model.Final(err) && !errors.Is(err, auth.ErrForeignCluster)
	}
	l, token, err := c.dialWithToken(ctx, 0, func() (*link.Link, error) { return link.Retry(ctx, c.config.Dialer.Dial, again) })
	if err != nil {
		return token, c.explainDial(ctx, err)
	}
	c.setLink(l)
	return token, nil
}

// isFull reports whether a server refused a connection for lack of room.
func isFull(err error) bool { return model.AsError(err).Code == model.CodeLimit }

func (c *Conn) explainDial(ctx context.Context, err error) error {
	switch {
	case errors.Is(err, auth.ErrForeignCluster):
		return leaf.Refusal(model.CodeUnauthorized, "%v", auth.ErrForeignCluster)
	case model.Final(err):
		return leaf.FromModel(err)
	case errors.Is(err, link.ErrRedialQueued):
		return leaf.Unreachable(ctx.Err(), "%v", err)
	case errors.As(err, new(*model.Error)), errors.Is(err, transport.ErrBusy):
		return leaf.Unreachable(ctx.Err(), "the cluster is not ready: %v", err)
	case slices.Contains(c.addrs(), LocalAddr):
		return leaf.Unreachable(ctx.Err(), "the server is too busy to check the token, or is stopping")
	}
	return leaf.Unreachable(ctx.Err(), "no Ramify server answers at %s: %v", strings.Join(c.addrs(), ", "), err)
}

// Outage says why the latest attempt to reconnect failed. It is nil once an attempt succeeds.
func (c *Conn) Outage() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.outage
}

// noteOutage records why a redial failed, and reports whether to try again.
func (c *Conn) noteOutage(life context.Context, err error) (retry bool) {
	if model.Final(err) && !isFull(err) {
		return false
	}
	outage := c.explainDial(life, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outage = outage
	return true
}

// addrs lists the servers to dial.
func (c *Conn) addrs() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Concat(c.config.Addrs, c.learntAddrs)
}

func (c *Conn) setLink(l *link.Link) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link = l
	c.outage = nil
	c.signalRelinked()
}

func (c *Conn) signalRelinked() {
	close(c.relinked)
	c.relinked = make(chan struct{})
}

// stayConnected replaces each link that ends, until life ends or a server refuses the connection for good.
func (c *Conn) stayConnected(life context.Context, token renewal.Token) {
	defer close(c.stopped)
	if c.config.Tokens != nil {
		defer c.config.Tokens.Stop()
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { c.watch(life) })

	var backoff link.Backoff
	for l := c.link; ; {
		since := time.Now()
		stopClosing := context.AfterFunc(life, l.Close)
		stopRenewing := c.keepRenewing(l, token)
		_ = l.Wait()
		stopRenewing()
		stopClosing()
		c.setLink(nil)
		c.eachAttachment(func(a *attachment) { a.core.LinkLost(l, l.Ending(), l.Silence()) })
		if time.Since(since) > time.Second {
			backoff = link.Backoff{}
		}
		backoff.Wait(life)
		var err error
		l, token, err = c.dialWithToken(life, renewal.RefusalPatience, func() (*link.Link, error) {
			return c.config.Dialer.Redial(life, c.config.Cluster, func(err error) bool { return c.noteOutage(life, err) })
		})
		if err != nil {
			c.end(leaf.FromModel(err))
			return
		}
		c.setLink(l)
		c.eachAttachment(func(a *attachment) { a.core.Open() })
	}
}

// watch does the connection's housekeeping each second.
func (c *Conn) watch(life context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-life.Done():
			return
		case now := <-ticker.C:
			c.producers.closeUnusedSince(now.Add(-pooledProducerLife))
			c.leaveIfCutOff()
		}
	}
}

// leaveIfCutOff gives up a server that has long had no path to any primary, if there is another to try.
func (c *Conn) leaveIfCutOff() {
	stuck := c.unhelpful.Swap(nil)
	anyLive := false
	c.eachAttachment(func(a *attachment) {
		anyLive = anyLive || a.core.Live()
		if stuck == nil {
			stuck, _ = a.core.StuckOn().(*link.Link)
		}
	})
	if stuck != nil && !anyLive && len(c.addrs()) > 1 {
		stuck.Fail(errors.New("it has no path to a primary"))
	}
}
