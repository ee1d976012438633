package redis

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/ramify-mq/ramify/routing/filter"
	"github.com/ramify-mq/ramify/server/door"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// dispatcher hands the queue's messages to the connections that have subscribed, whatever their tokens. It encodes each once
// for each subject and protocol. A broadcast's primary has matched the messages already. For a stream, see stream.go.
type dispatcher struct {
	// multiplexer tells a primary of the subscriptions. For a stream it is that of the roster, and nil until a connection opens it.
	multiplexer atomic.Pointer[driver.Multiplexer]
	// follower is nil for a broadcast.
	follower *driver.Follower
	// users counts the connections that have it. Door.sharing guards it.
	users int

	mu sync.Mutex
	// subjects is keyed by filter. index has them too, for a stream.
	subjects map[string]*subject
	index    filter.Index[*subject]
}

func openDispatcher(ctx context.Context, token *door.Token, queue string) (*dispatcher, error) {
	d := &dispatcher{subjects: map[string]*subject{}}
	multiplexer, err := token.Multiplexer(ctx, queue, d)
	d.multiplexer.Store(multiplexer)
	if errors.Is(err, leaf.ErrWrongMode) {
		d.follower, err = token.Follower(ctx, queue, d)
	}
	if errors.Is(err, leaf.ErrWrongMode) {
		return nil, errWrongMode(queue)
	}
	return d, err
}

func errWrongMode(queue string) error {
	return door.Refuse(door.CodeWrongMode, "this server's --redis-queue is %s, which is neither a broadcast nor a stream: restart it with one that is", queue)
}

// err is why the dispatcher has ended, or nil.
func (d *dispatcher) err() (err error) {
	if multiplexer := d.multiplexer.Load(); multiplexer != nil {
		err = multiplexer.Err()
	}
	if err == nil && d.follower != nil {
		err = d.follower.Err()
	}
	return err
}

func (d *dispatcher) close() {
	if multiplexer := d.multiplexer.Load(); multiplexer != nil {
		multiplexer.Close()
	}
	if d.follower != nil {
		d.follower.Close()
	}
}

// catchUp waits until the dispatcher has had all that was published for some filters before the call.
// For a broadcast it reports no failure, since that closes the filters' connections.
func (d *dispatcher) catchUp(ctx context.Context, filters []string) error {
	switch {
	case d.follower == nil:
		d.multiplexer.Load().CatchUp(ctx, filters)
	case len(filters) > 0:
		return d.follower.CatchUp(ctx)
	}
	return nil
}

// needDispatcher sets c.dispatcher, if the token may subscribe. Each connection opens one with its own token,
// which checks the grant, even though it then uses the shared one.
func (c *conn) needDispatcher() error {
	if c.dispatcher != nil && (c.subscribed() > 0 || c.dispatcher.err() == nil) {
		return nil
	}
	c.releaseDispatcher()
	ctx, cancel := context.WithTimeout(c.life, brokerPatience)
	defer cancel()
	opened, err := openDispatcher(ctx, c.token, c.door.Queue)
	if err != nil {
		return err
	}
	c.dispatcher = c.door.share(opened)
	if err := c.openRoster(ctx); err != nil {
		c.releaseDispatcher()
		return err
	}
	return nil
}

// share returns the door's dispatcher with one more user. It takes the one that has just been opened if there is no other.
func (d *Door) share(opened *dispatcher) *dispatcher {
	d.sharing.Lock()
	defer d.sharing.Unlock()
	shared := d.dispatcher.Load()
	if shared == nil || shared.err() != nil {
		shared = opened
		d.dispatcher.Store(opened)
	} else {
		opened.close()
	}
	shared.users++
	return shared
}

func (c *conn) releaseDispatcher() {
	if c.dispatcher == nil {
		return
	}
	c.door.sharing.Lock()
	defer c.door.sharing.Unlock()
	c.dispatcher.users--
	if c.dispatcher.users == 0 {
		c.dispatcher.close()
	}
	c.dispatcher, c.uncounted = nil, nil
}

// subject is a channel, a pattern or a shard channel that has subscribers.
type subject struct {
	kind         kind
	name, filter string
	conns        map[*conn]struct{}
}

func (d *dispatcher) add(c *conn, k kind, names, filters []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, filter := range filters {
		if d.subjects[filter] == nil {
			d.subjects[filter] = &subject{k, names[i], filter, map[*conn]struct{}{}}
			d.addToIndex(d.subjects[filter])
		}
		d.subjects[filter].conns[c] = struct{}{}
	}
}

func (d *dispatcher) remove(c *conn, filters []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, filter := range filters {
		s := d.subjects[filter]
		delete(s.conns, c)
		if len(s.conns) == 0 {
			delete(d.subjects, filter)
			d.index.Remove(s)
		}
	}
}

// Lost closes the subject's connections.
func (d *dispatcher) Lost(filter string, reason error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.subjects[filter]; s != nil {
		s.lose(reason)
	}
}

func (s *subject) lose(reason error) {
	for c := range s.conns {
		c.lose(reason)
	}
}

// Receive gives each connection its share of a batch.
func (d *dispatcher) Receive(events []driver.Event, matches []driver.Match) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.deliver(events, matches)
}

func (d *dispatcher) deliver(events []driver.Event, matches []driver.Match) {
	var reached []*conn
	for _, match := range matches {
		s := d.subjects[match.Filter]
		if s == nil || len(match.Indexes) == 0 {
			continue
		}
		e := &encoding{subject: s, events: events, indexes: match.Indexes}
		for c := range s.conns {
			if c.hasGap() {
				continue
			}
			if len(matches) == 1 {
				c.push(e)
				continue
			}
			c.hits = append(c.hits, e)
			if len(c.hits) == 1 {
				reached = append(reached, c)
			}
		}
	}
	for _, c := range reached {
		if len(c.hits) == 1 {
			c.push(c.hits[0])
		} else {
			c.interleave()
		}
		clear(c.hits)
		c.hits = c.hits[:0]
	}
}
