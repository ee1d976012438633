package ws

import (
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/server/door"
)

// subscription is a listener or a consumer.
type subscription interface {
	// number is the id that the client has given it.
	number() uint64
	// recheck follows a new token. After an error the subscription must end.
	recheck(*door.Token) error
	// close is called once, by whoever has removed it from its connection. how is 0 if only the subscription ends.
	// When nothing more will be sent for it, it calls closed, unless that is nil. An error there is a verdict that may be lost.
	close(how ending, closed func(error))
}

// add counts a new subscription against the limits of the connection, its user and the server.
func (c *conn) add(s subscription) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if most := c.user.allowance.subscriptions; len(c.subscriptions) >= most {
		return door.Refuse(door.CodeLimit, "this connection has %d subscriptions, which is the limit: use another", most)
	}
	if !c.door.subscriptions.Take(1) {
		return door.Refuse(door.CodeLimit, "the WebSockets here have as many subscriptions as --max-consumers allows (%d): use another node or proxy, or raise the limit", c.door.Subscriptions)
	}
	if err := c.user.token.TakeSubscription(); err != nil {
		c.door.subscriptions.Free(1)
		return err
	}
	if c.subscriptions == nil {
		c.subscriptions = map[uint64]subscription{}
	}
	c.subscriptions[s.number()] = s
	return nil
}

// checkUnused ends the connection of a client that gives two subscriptions one id, since no answer could tell them apart.
func (c *conn) checkUnused(id uint64) bool {
	if c.subscription(id) == nil {
		return true
	}
	c.end(dismissed, door.Refuse(door.CodeInvalid, "the id %d is that of a subscription which is still open: choose another", id))
	return false
}

// remove undoes add. It reports false if another caller has been quicker.
func (c *conn) remove(s subscription) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.subscriptions[s.number()] != s {
		return false
	}
	delete(c.subscriptions, s.number())
	c.door.subscriptions.Free(1)
	c.user.token.FreeSubscription()
	return true
}

// subscription returns nil if there is none with that id. A client may name one that has just ended.
func (c *conn) subscription(id uint64) subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.subscriptions[id]
}

func (c *conn) allSubscriptions() []subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.subscriptions))
}

// endSubscription ends one with an error. If s is nil, there is only the error.
func (c *conn) endSubscription(s subscription, id uint64, reason error) {
	if s == nil {
		c.refuse(id, reason)
	} else if c.remove(s) {
		s.close(0, func(error) { c.refuse(id, reason) })
	}
}

func (c *conn) stop(r *request) error {
	r.need("id")
	if err := r.check(); err != nil {
		return err
	}
	s := c.subscription(r.id)
	if s == nil || !c.remove(s) {
		return nil
	}
	if l, ok := s.(*listener); ok {
		l.giveUpLease()
	}
	s.close(0, func(err error) {
		if err != nil {
			c.refuse(r.id, err)
		} else {
			c.send(&okFrame{Op: "stopped", ID: r.id})
		}
	})
	return nil
}
