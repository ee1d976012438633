package redis

import (
	"context"
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing/filter"
)

// kind is what a subscription names.
type kind wire.SubjectKind

const (
	channel = kind(wire.ChannelSubject)
	pattern = kind(wire.PatternSubject)
	shard   = kind(wire.ShardSubject)
)

// subscription is one of a connection's. Connections that have the same filter share a subject.
type subscription struct {
	id     driver.SubscriptionID
	filter string
}

// filter returns the filter of a subscription within the granted topics, or why it could get nothing.
func (k kind) filter(name, queue string, granted topic.Set) (string, error) {
	whole := wire.Subject{Kind: wire.SubjectKind(k), Name: name}.Filter()
	switch {
	case granted.IsAll(), k == channel && granted.Match([]byte(name)):
		return whole, nil
	case k == pattern && name != "":
		confined, err := filter.ConfineExpression(granted, queue, whole)
		return confined, leaf.FromModel(err)
	case k == shard:
		return "", leaf.Refusal(model.CodeForbidden, "the token may use no shard channel, since those have no topic, and in %s it is granted only %.300s", queue, granted)
	}
	return "", leaf.Refusal(model.CodeForbidden, "the token may not subscribe to %.100q: in %s a channel must match %.300s", name, queue, granted)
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
	granted, err := c.token.GetTopics(c.door.Queue)
	if err != nil {
		return c.refuse(err)
	}
	var replies reply
	var names, filters []string
	fresh := map[string]bool{}
	for _, arg := range args {
		name := string(arg)
		if _, has := c.subscriptions[k][name]; !has && !fresh[name] {
			if c.subscribed()+len(names) >= c.door.OwnSubscriptions {
				return failure("ERR a connection is limited to %d subscriptions", c.door.OwnSubscriptions)
			}
			confined, err := k.filter(name, c.door.Queue, granted)
			if err != nil {
				return c.refuse(err)
			}
			fresh[name] = true
			names = append(names, name)
			filters = append(filters, confined)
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
		c.subscriptions[k] = map[string]subscription{}
	}
	for i, name := range names {
		c.subscriptions[k][name] = subscription{ids[i], filters[i]}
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
	for _, ofKind := range c.subscriptions {
		for _, s := range ofKind {
			filters = append(filters, s.filter)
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
	if s, has := c.subscriptions[k][name]; has {
		d.filters = append(d.filters, s.filter)
		d.ids = append(d.ids, s.id)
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
