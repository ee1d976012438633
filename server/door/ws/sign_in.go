package ws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"time"

	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

// tokenCost is how many frames a new token counts as, since its signature must be verified.
const tokenCost = 20

// user is who a connection acts for. It belongs to the reader, but others may use its token under the connection's mutex.
type user struct {
	// admitted is the connection's token. token is the form in which it is used, which differs if the client renews.
	admitted, token *door.Token
	// renews says that the client can get a new token when it is told that its own has ended.
	renews bool
	// owner is that of the first token. Its producers keep it through any renewal.
	owner     string
	allowance *allowance
	// forgetToken stops the watch for the token's end, and freeSlot gives the connection's place back.
	forgetToken func() bool
	freeSlot    func()
}

func (u *user) release() {
	if u.token != nil {
		u.forgetToken()
		u.admitted.Release()
		u.freeSlot()
	}
}

// hello acts on the first frame. An error ends the connection.
func (c *conn) hello(r *request) error {
	if r.op != "hello" {
		return door.Refuse(door.CodeUnauthorized, `the first frame must be {"op":"hello","token":TOKEN}`)
	}
	text := r.text("token")
	c.user.renews = r.flag("renews")
	c.heartbeat.timeout = cmp.Or(r.duration("timeout", link.MinTimeout, link.MaxTimeout), defaultTimeout)
	if err := r.check(); err != nil {
		return err
	}
	token, err := c.admit(text)
	if err != nil {
		return door.ProblemOf(err)
	}
	c.user.freeSlot, err = c.door.Admit(c.socket.tcp)
	if err != nil {
		token.Release()
		return door.Refuse(door.CodeLimit, "%v", err)
	}
	c.leaveStrangers()
	c.leaveStrangers = nil
	c.user.owner = token.Owner()
	c.adopt(token)

	owner := sha256.Sum256([]byte(c.user.owner))
	welcome := &welcomeFrame{Op: "welcome", Servers: []string{}, ExpiresIn: milliseconds(token.TimeLeft()),
		Owner: base64.RawURLEncoding.EncodeToString(owner[:16]), MaxFrame: c.in.limit, Ping: milliseconds(endUserPing)}
	if !token.IsEndUser() {
		c.user.allowance = &serviceAllowance
		welcome.Servers = append(welcome.Servers, c.door.Servers()...)
		welcome.Ping = milliseconds(c.heartbeat.timeout / 3)
	}
	c.send(welcome)
	c.in.welcomed()
	return nil
}

func (c *conn) admit(text string) (*door.Token, error) {
	if c.door.stopping.Load() {
		return nil, door.ErrStopping
	}
	return c.door.Broker.AdmitInPlaceOf(c.life, c.user.admitted, text, c.door.Patience/2)
}

// adopt makes a token the connection's own, which then ends with it.
func (c *conn) adopt(token *door.Token) {
	c.mu.Lock()
	c.user.admitted, c.user.token = token, token
	if c.user.renews {
		c.user.token = token.Lasting()
	}
	c.mu.Unlock()
	c.user.forgetToken = context.AfterFunc(token.Context(), func() { c.tokenEnded(token) })
	c.in.limit = c.door.FrameBytes
	if largest := token.MaxMessageSize(); largest > 0 {
		// In JSON a body may be base64, or have escapes.
		c.in.limit = min(c.in.limit, 2*largest+frameSlack)
	}
}

// renewFrame asks for a new token at once.
type renewFrame struct {
	Op string `json:"op"`
}

// tokenEnded ends the connection. A client that renews first has a moment in which to replace the token.
func (c *conn) tokenEnded(token *door.Token) {
	why := door.ProblemOf(token.Err())
	if !c.user.renews || why.Code != door.CodeUnauthorized {
		c.end(dismissed, why)
		return
	}
	c.send(&renewFrame{Op: "renew"})
	time.AfterFunc(wire.RenewalGrace, func() {
		c.mu.Lock()
		replaced := c.user.admitted != token
		c.mu.Unlock()
		if !replaced {
			c.end(dismissed, why)
		}
	})
}

// renew replaces the token, and checks every subscription against the new one before it answers.
func (c *conn) renew(r *request) error {
	r.need("id", "token")
	text := r.text("token")
	if err := r.check(); err != nil {
		return err
	}
	if c.spend(tokenCost) != nil {
		c.end(dismissed, errTooFrequent)
		return nil
	}
	token, err := c.admit(text)
	if err != nil {
		return err
	}
	old := c.user.admitted
	if token.IsEndUser() != old.IsEndUser() || token.IsEndUser() && token.Owner() != old.Owner() {
		token.Release()
		return door.Refuse(door.CodeConflict, "the new token is another user's: open a new connection with it")
	}
	c.user.forgetToken()
	c.adopt(token)
	for _, s := range c.allSubscriptions() {
		if err := s.recheck(c.user.token); err != nil {
			c.endSubscription(s, s.number(), err)
		}
	}
	old.Release()
	c.send(&okFrame{Op: "ok", ID: r.id, ExpiresIn: milliseconds(token.TimeLeft())})
	return nil
}

// milliseconds rounds up, so that what is left is never 0.
func milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }
