package driver

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/renewal"
)

// dialWithToken calls dial with each token that is worth trying, until one gives a link. It returns that token too.
func (c *Conn) dialWithToken(ctx context.Context, patience time.Duration, dial func() (*link.Link, error)) (l *link.Link, token renewal.Token, err error) {
	if c.config.Tokens == nil {
		l, err = dial()
		return l, token, err
	}
	token, err = c.config.Tokens.Use(ctx, patience, func(token renewal.Token) (err error) {
		c.config.Dialer.Hello.Token = token.Text
		l, err = dial()
		return err
	})
	if err == nil {
		c.followGrants(token)
	}
	return l, token, err
}

// keepRenewing renews a link's token until stop is called, which waits for that to end.
func (c *Conn) keepRenewing(l *link.Link, token renewal.Token) (stop func()) {
	if c.config.Tokens == nil || len(c.config.Tokens.Features()) == 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		show := func(ctx context.Context, next renewal.Token) error { return c.showToken(ctx, l, next) }
		c.config.Tokens.Renew(ctx, renewal.OpenLink{Token: token, Ended: c.tokenEnded, Show: show})
	}()
	return func() {
		cancel()
		<-done
	}
}

// showToken replaces the token of a link. The server closes each channel whose rights that changes.
// No channel opens meanwhile, so none carries anything under grants that its attachment has yet to hear of.
func (c *Conn) showToken(ctx context.Context, l *link.Link, token renewal.Token) error {
	c.setRenewing(true)
	err := renewal.Show(ctx, l, token)
	if err == nil {
		c.followGrants(token)
	}
	c.setRenewing(false)
	c.eachAttachment(func(a *attachment) { a.core.Open() })
	return err
}

func (c *Conn) setRenewing(renewing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.renewing = renewing
}

// followGrants applies the grants of a token that a server has accepted.
func (c *Conn) followGrants(token renewal.Token) {
	var grants *model.Grants
	if token.Role == auth.RoleClient {
		grants = &model.Grants{Put: token.Put, Get: token.Get}
	}
	c.grants.Store(grants)
	c.eachAttachment(func(a *attachment) { a.followGrants(grants) })
}

// setGrants notes what the connection's token may do in the queue. Without grants it may do everything.
func (a *attachment) setGrants(grants *model.Grants) {
	a.mayPut, a.putTopics, a.scope = true, nil, ""
	if grants == nil {
		return
	}
	putTopics, noPut := grants.PutTopics(a.name)
	// A reply queue has no topics, so its secret makes no difference.
	getTopics, _ := grants.GetTopics(a.name, "")
	a.mayPut, a.putTopics, a.scope = noPut == nil, putTopics, getTopics.Scope()
}

// followGrants ends what the server's refusals alone would leave wrong.
func (a *attachment) followGrants(grants *model.Grants) {
	couldPut, putScope, scope := a.mayPut, a.putTopics.Scope(), a.scope
	a.setGrants(grants)
	if couldPut && (!a.mayPut || !a.putTopics.IsAll() && a.putTopics.Scope() != putScope) {
		a.core.DoubtPuts()
	}
	// A table would keep entries that it no longer follows, or lack older ones. A cache, which has all topics, would miss invalidations.
	if a.scope != scope && (scope == "" || a.core.Queue().Domain.Mode == model.State) {
		a.endedByToken++
		a.core.EndReaders(a.errOtherTopics())
	}
}

func (a *attachment) errOtherTopics() error {
	return leaf.Refusal(model.CodeForbidden, "the new token is granted other topics of %s: subscribe again", a.name)
}
