package ingress

import (
	"context"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// credential is whom a link acts for. It ends the link with its token, unless another takes that one's place in time.
type credential struct {
	// dismiss ends the link. warn is nil unless the far end can get a new token, and tells it that it must. Neither blocks.
	dismiss func(reason error)
	warn    func()

	mu     sync.Mutex
	caller auth.Caller
	// timer runs until the token expires or, once it has ended, until its grace does. It may be nil.
	timer *time.Timer
	// replaced is nil while the token is good. After that it is closed by the next token.
	replaced chan struct{}
	// serial counts the timers that were stopped, so that one which had fired already does nothing.
	serial int
}

func (c *credential) holder() auth.Caller {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.caller
}

// awaitGood is holder for a call, which a token that has ended must not make: it could invite its own successor.
func (c *credential) awaitGood(ctx context.Context) (auth.Caller, error) {
	for {
		c.mu.Lock()
		caller, replaced := c.caller, c.replaced
		c.mu.Unlock()
		if replaced == nil {
			return caller, nil
		}
		select {
		case <-replaced:
		case <-ctx.Done():
			return auth.Caller{}, errAwaitingToken
		}
	}
}

var errAwaitingToken = model.Errorf(model.CodeUnavailable, "the token has ended, and no new one has come yet")

// set takes the holder of a token that is good now.
func (c *credential) set(caller auth.Caller, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopTimer()
	c.caller = caller
	if c.replaced != nil {
		close(c.replaced)
		c.replaced = nil
	}
	if !caller.Expires.IsZero() {
		c.after(caller.Expires.Sub(now), func() { c.end(auth.ErrTokenExpired) })
	}
}

// review ends the token if a view has, and reports whether the link goes on for now.
func (c *credential) review(view *model.View) (goesOn bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	reason := c.caller.EndedIn(view)
	if reason != nil {
		c.end(reason)
	}
	return reason == nil || c.warn != nil
}

// release is called when the link has ended.
func (c *credential) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopTimer()
}

// end, after and stopTimer are called under the mutex.
func (c *credential) end(reason error) {
	switch {
	case c.warn == nil:
		c.dismiss(reason)
	case c.replaced == nil:
		c.replaced = make(chan struct{})
		c.stopTimer()
		c.after(wire.RenewalGrace, func() { c.dismiss(reason) })
		c.warn()
	}
}

func (c *credential) after(wait time.Duration, do func()) {
	serial := c.serial
	c.timer = time.AfterFunc(wait, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.serial == serial {
			do()
		}
	})
}

func (c *credential) stopTimer() {
	c.serial++
	if c.timer != nil {
		c.timer.Stop()
	}
}
