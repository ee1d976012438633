package redis

import (
	"context"
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
)

// kind is what a subscription names.
type kind wire.SubjectKind

const (
	channel = kind(wire.ChannelSubject)
	pattern = kind(wire.PatternSubject)
	shard   = kind(wire.ShardSubject)
)

func (k kind) filter(name string) string {
	return wire.Subject{Kind: wire.SubjectKind(k), Name: name}.Filter()
}

// word is the name of a command or a push, for this kind.
func (k kind) word(ofChannels string) string {
	return [...]string{channel: "", pattern: "p", shard: "s"}[k] + ofChannels
}

func (c *conn) subscribed() int { return c.countFor(channel) + c.countFor(shard) }

// countFor is the number that ends a reply about that kind. Redis counts shard channels apart from the rest.
func (c *conn) countFor(k kind) int {
	if k == shard {
		return len(c.subscriptions[shard])
	}
	return len(c.subscriptions[channel]) + len(c.subscriptions[pattern])
}

// subscribe listens before the primary is told, so that no message which a PUBLISH has counted is missed.
// Its replies, and the messages behind them, are held until the primary knows.
func (k kind) subscribe(c *conn, args [][]byte) reply {
	var replies reply
	var names, filters []string
	fresh := map[string]bool{}
	for _, arg := range args {
		name := string(arg)
		if _, has := c.subscriptions[k][name]; !has && !fresh[name] {
			if c.subscribed()+len(names) >= c.door.OwnSubscriptions {
				return failure("ERR a connection is limited to %d subscriptions", c.door.OwnSubscriptions)
			}
			fresh[name] = true
			names = append(names, name)
			filters = append(filters, k.filter(name))
		}
		replies = replies.push(c.protocol(), 3).text(k.word("subscribe")).bytes(arg).number(c.countFor(k) + len(names))
	}
	c.awaitEarlier()
	if err := c.needDispatcher(); err != nil {
		return c.refuse(err)
	}
	if refusal := c.takeSubscriptions(len(names)); refusal != nil {
		return refusal
	}
	ctx, cancel := context.WithTimeout(c.hearing, brokerPatience)
	defer cancel()
	if err := c.dispatcher.catchUp(ctx, filters); err != nil && !c.hasGap() {
		c.freeSubscriptions(len(names))
		c.end(c.refuse(err))
		return nil
	}
	c.out.hold()
	c.out.send(replies)
	c.dispatcher.add(c, k, names, filters)
	ids, err := c.join(ctx, filters)
	if err != nil && c.hasGap() {
		// The connection is about to close. A client that has had its reply subscribes again, and one without may fail.
		ids = make([]driver.SubscriptionID, len(names))
	} else if err != nil {
		c.end(c.refuse(err))
		c.dispatcher.remove(c, filters)
		c.freeSubscriptions(len(names))
		return nil
	}
	if c.subscriptions[k] == nil {
		c.subscriptions[k] = map[string]driver.SubscriptionID{}
	}
	for i, name := range names {
		c.subscriptions[k][name] = ids[i]
	}
	c.out.release()
	return nil
}

// takeSubscriptions counts new subscriptions against the limits of the user and of the server. It returns nil, or a refusal that has taken none.
func (c *conn) takeSubscriptions(count int) reply {
	if err := c.token.TakeSubscriptions(count); err != nil {
		return failureOf(err)
	}
	if !c.door.subscriptions.Take(count) {
		c.token.FreeSubscriptions(count)
		return failure("ERR the server has as many subscriptions as --max-consumers allows (%d)", c.door.Subscriptions)
	}
	return nil
}

func (c *conn) freeSubscriptions(count int) {
	c.door.subscriptions.Free(count)
	c.token.FreeSubscriptions(count)
}

func (k kind) unsubscribe(c *conn, args [][]byte) reply {
	names := texts(args)
	if len(args) == 0 {
		names = slices.Sorted(maps.Keys(c.subscriptions[k]))
	}
	if len(names) == 0 {
		return reply{}.push(c.protocol(), 3).text(k.word("unsubscribe")).null(c.protocol()).number(c.countFor(k))
	}
	c.awaitEarlier()
	var replies reply
	var gone departure
	for _, name := range names {
		gone.take(c, k, name)
		replies = replies.push(c.protocol(), 3).text(k.word("unsubscribe")).text(name).number(c.countFor(k))
	}
	gone.finish(c, true)
	return replies
}

// awaitMessages waits until the connection has been sent all that was published before now.
// A receipt can overtake its message, so waiting for the receipts is not enough.
func (c *conn) awaitMessages() {
	if c.subscribed() == 0 {
		return
	}
	var filters []string
	for k, names := range c.subscriptions {
		for name := range names {
			filters = append(filters, kind(k).filter(name))
		}
	}
	c.awaitEarlier()
	ctx, cancel := context.WithTimeout(c.hearing, brokerPatience)
	defer cancel()
	// The command goes on after a failure too.
	_ = c.dispatcher.catchUp(ctx, filters)
}

func (c *conn) dropSubscriptions(wait bool) {
	var gone departure
	for k, names := range c.subscriptions {
		for name := range names {
			gone.take(c, kind(k), name)
		}
	}
	gone.finish(c, wait)
}

// departure is the subscriptions that one command ends.
type departure struct {
	filters []string
	ids     []driver.SubscriptionID
}

func (d *departure) take(c *conn, k kind, name string) {
	if id, has := c.subscriptions[k][name]; has {
		d.filters = append(d.filters, k.filter(name))
		d.ids = append(d.ids, id)
		delete(c.subscriptions[k], name)
	}
}

// finish ends the subscriptions. With wait it goes on listening until the primary knows, and so passes on the messages
// that are on their way.
func (d *departure) finish(c *conn, wait bool) {
	if len(d.ids) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(c.hearing, brokerPatience)
	defer cancel()
	if wait {
		// The subscriptions end after a failure too.
		_ = c.dispatcher.catchUp(ctx, d.filters)
	} else {
		cancel()
	}
	if c.uncounted == nil {
		c.dispatcher.multiplexer.Load().Leave(ctx, d.ids)
	}
	c.dispatcher.remove(c, d.filters)
	c.freeSubscriptions(len(d.ids))
}
