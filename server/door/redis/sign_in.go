package redis

import (
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/descriptors"
)

// auth ignores the user's name, since the token in the password says who that is.
func (c *conn) auth(args [][]byte) reply {
	if len(args) > 2 {
		return failure("ERR syntax error")
	}
	if refusal := c.signIn(args[len(args)-1]); refusal != nil {
		return refusal
	}
	return okReply
}

func (c *conn) hello(args [][]byte) reply {
	wanted := c.protocol()
	if len(args) > 0 {
		n, err := strconv.Atoi(lower(args[0]))
		if err != nil {
			return failure("ERR Protocol version is not an integer or out of range")
		}
		wanted = protocol(n)
		args = args[1:]
		if n != 2 && n != 3 {
			return failure("NOPROTO unsupported protocol version")
		}
	}
	var credentials [][]byte
	name := c.name
	for len(args) > 0 {
		switch option := lower(args[0]); {
		case option == "auth" && len(args) >= 3:
			credentials, args = args[1:3], args[3:]
		case option == "setname" && len(args) >= 2:
			if refusal := checkClientName(args[1]); refusal != nil {
				return refusal
			}
			name, args = string(args[1]), args[2:]
		default:
			return failure("ERR Syntax error in HELLO option '%s'", option)
		}
	}
	if credentials != nil {
		if refusal := c.signIn(credentials[1]); refusal != nil {
			return refusal
		}
	}
	if c.token == nil {
		return failure("NOAUTH send AUTH first, or HELLO %d AUTH default TOKEN", wanted)
	}
	if wanted != c.protocol() {
		c.awaitMessages()
	}
	c.name = name
	// No message may come between the change of protocol and its reply.
	if c.dispatcher != nil {
		c.dispatcher.mu.Lock()
		defer c.dispatcher.mu.Unlock()
	}
	c.resp3.Store(wanted == 3)
	c.out.send(reply{}.pairs(wanted, 7).text("server").text("redis").text("version").text(version).text("proto").number(int(wanted)).
		text("id").number(c.id).text("mode").text("standalone").text("role").text("master").text("modules").array(0))
	return nil
}

func (c *conn) reset([][]byte) reply {
	c.endTransaction()
	c.awaitEarlier()
	c.dropSubscriptions(true)
	if c.token != nil {
		wasEndUser := c.token.IsEndUser()
		c.signOut()
		c.in.source.strangerUntil = time.Now().Add(c.door.Patience)
		if wasEndUser && !c.giveUpSlot() {
			c.end(failure("ERR too many connections have yet to show a token: connect again"))
			return nil
		}
	}
	c.resp3.Store(false)
	c.name = ""
	return reply("+RESET\r\n")
}

// signIn returns nil, or a refusal that has changed nothing.
func (c *conn) signIn(password []byte) reply {
	if len(password) > freeBytes {
		return failure("WRONGPASS the password is too long to be a token")
	}
	token, err := c.door.Broker.Admit(c.life, string(password), c.door.Patience/2)
	switch {
	case err != nil && c.subscribed() > 0:
		return errHasSubscriptions
	case err != nil && isOutage(err):
		c.noteOutage(err)
		c.end(nil)
		return failureOf(err)
	case err != nil:
		return failureOf(err)
	case token == c.token:
		token.Release()
		return nil
	case c.subscribed() > 0:
		token.Release()
		return errHasSubscriptions
	}
	if full := c.takeSlot(); full != nil {
		token.Release()
		c.end(full)
		return full
	}
	c.signOut()
	c.endHandshake()
	c.token = token
	c.forgetToken = token.WhenEnded(func() { c.end(nil) }, c.cut)
	c.in.source.strangerUntil = time.Time{}
	c.in.tokenLimit = token.MaxRequestSize(maxCommandBytes)
	c.tries = 0
	return nil
}

var errHasSubscriptions = failure("ERR a connection cannot change its token while it has subscriptions")

// takeSlot returns nil, or the refusal that Redis's clients know.
func (c *conn) takeSlot() reply {
	c.hasSlot = c.hasSlot || c.door.connections.Take(1)
	if !c.hasSlot {
		c.door.Logger.Warn("refused at a limit: too many connections", zap.Int("limit", c.door.Connections))
		return failure("ERR max number of clients reached")
	}
	if err := descriptors.Admit(c.socket, descriptors.Client); err != nil {
		c.door.Logger.Warn("refused at a limit", zap.Error(err))
		return failure("ERR max number of clients reached: %v", err)
	}
	return nil
}

// giveUpSlot makes the connection count as a handshake again, and reports false if there is no room for that.
// An end user could otherwise hold any number of slots, by signing out of each.
func (c *conn) giveUpSlot() bool {
	c.door.connections.Free(1)
	c.hasSlot = false
	leave, admitted := c.door.handshakes.Enter(c.cut)
	if admitted {
		c.endHandshake = leave
	}
	return admitted
}

// signOut gives back all that the connection has through its token. It has no subscriptions by then.
func (c *conn) signOut() {
	if c.token == nil {
		return
	}
	c.awaitEarlier()
	c.forgetToken()
	c.returnProducer()
	c.releaseDispatcher()
	c.token.Release()
	c.token = nil
}
