package httpdoor

import (
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// caller is the client that the requests with one token share.
type caller struct {
	token string
	// dialled is closed when client or err is set.
	dialled chan struct{}
	client  *client.Client
	err     error
	// grants are those of the token, once the server has accepted it.
	grants model.Grants

	// users counts its requests and pollers. When there are none, idle runs.
	users     int
	idleSince time.Time
	idle      *time.Timer
	// spare has, for each queue, the producers that no request is using.
	spare map[string][]*spareProducer
}

// admit returns the caller with one more user, whom dismiss takes away.
func (g *Gateway) admit(token string) (*caller, error) {
	c, isNew, err := g.findCaller(token)
	if err != nil {
		return nil, err
	}
	if isNew {
		g.dial(c)
	}
	<-c.dialled
	if err = c.err; err == nil {
		err = c.client.Err()
	}
	if err != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.dropCaller(c)
		return nil, err
	}
	return c, nil
}

func (g *Gateway) dial(c *caller) {
	defer close(c.dialled)
	ctx, cancel := g.patience()
	defer cancel()
	c.client, c.err = g.Dial(ctx, c.token)
	if c.err == nil {
		var token auth.Token
		token, c.err = auth.ParseToken(c.token)
		c.grants = model.Grants{Put: token.Put, Get: token.Get}
	}
}

func (g *Gateway) findCaller(token string) (c *caller, isNew bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, false, errStopping
	}
	if c = g.callers[token]; c == nil {
		if len(g.callers) >= g.Limits.Tokens && !g.dropIdlestCaller() {
			return nil, false, refuse(codeLimit, "%d tokens are in use here, which is the limit: use another proxy", g.Limits.Tokens)
		}
		c, isNew = &caller{token: token, dialled: make(chan struct{}), spare: map[string][]*spareProducer{}}, true
		g.callers[token] = c
	}
	c.users++
	return c, isNew, nil
}

func (g *Gateway) dismiss(c *caller) {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.users--
	if c.users > 0 || g.callers[c.token] != c {
		return
	}
	c.idleSince = time.Now()
	if c.idle != nil {
		c.idle.Reset(callerLife)
		return
	}
	c.idle = time.AfterFunc(callerLife, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if c.users == 0 {
			g.dropCaller(c)
		}
	})
}

func (g *Gateway) dropIdlestCaller() bool {
	var idlest *caller
	for _, c := range g.callers {
		if c.users == 0 && (idlest == nil || c.idleSince.Before(idlest.idleSince)) {
			idlest = c
		}
	}
	if idlest != nil {
		g.dropCaller(idlest)
	}
	return idlest != nil
}

func (g *Gateway) dropCaller(c *caller) {
	if g.callers[c.token] != c {
		return
	}
	delete(g.callers, c.token)
	if c.idle != nil {
		c.idle.Stop()
	}
	g.later(func() {
		<-c.dialled
		if c.client != nil {
			c.client.Close()
		}
	})
}
