package redis

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// dispatcher hands the broadcast's messages to the connections that have subscribed, whatever their tokens.
// The primary has matched each message already, so the dispatcher only encodes it, once for each subject and protocol.
type dispatcher struct {
	multiplexer *driver.Multiplexer
	// users counts the connections that have it. Door.sharing guards it.
	users int

	mu sync.Mutex
	// subjects is keyed by filter.
	subjects map[string]*subject
}

// needDispatcher sets c.dispatcher, if the token may subscribe. Each connection opens a multiplexer with its own token,
// which checks the grant, even though it then uses the shared one.
func (c *conn) needDispatcher() (err error) {
	if c.dispatcher != nil && (c.subscribed() > 0 || c.dispatcher.multiplexer.Err() == nil) {
		return nil
	}
	c.releaseDispatcher()
	ctx, cancel := context.WithTimeout(c.life, brokerPatience)
	defer cancel()
	opened := &dispatcher{subjects: map[string]*subject{}}
	opened.multiplexer, err = c.token.Multiplexer(ctx, Queue, opened)
	if err != nil {
		return err
	}
	d := c.door
	d.sharing.Lock()
	defer d.sharing.Unlock()
	if d.dispatcher == nil || d.dispatcher.multiplexer.Err() != nil {
		d.dispatcher = opened
	} else {
		opened.multiplexer.Close()
	}
	c.dispatcher = d.dispatcher
	c.dispatcher.users++
	return nil
}

func (c *conn) releaseDispatcher() {
	if c.dispatcher == nil {
		return
	}
	c.door.sharing.Lock()
	defer c.door.sharing.Unlock()
	c.dispatcher.users--
	if c.dispatcher.users == 0 {
		c.dispatcher.multiplexer.Close()
	}
	c.dispatcher = nil
}

// subject is a channel, a pattern or a shard channel that has subscribers.
type subject struct {
	kind  kind
	name  string
	conns map[*conn]struct{}
}

func (d *dispatcher) add(c *conn, k kind, names, filters []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, filter := range filters {
		if d.subjects[filter] == nil {
			d.subjects[filter] = &subject{k, names[i], map[*conn]struct{}{}}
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
		}
	}
}

// Lost closes the subject's connections.
func (d *dispatcher) Lost(filter string, reason error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.subjects[filter]; s != nil {
		for c := range s.conns {
			c.lose(reason)
		}
	}
}

// Receive gives each connection its share of a batch.
func (d *dispatcher) Receive(events []driver.Event, matches []driver.Match) {
	d.mu.Lock()
	defer d.mu.Unlock()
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

// push sends the messages of one subject.
func (c *conn) push(e *encoding) {
	c.door.makeRoom()
	// Nothing is encoded for a connection that has been cut off.
	if e.pieces[c.protocol()-2].bytes != nil || c.out.admits(0) {
		c.out.add(e.in(c.protocol()))
	}
}

// interleave sends the messages of several subjects in the order of their publishing.
// As in Redis, a message goes to the subscription of its channel before those of patterns.
func (c *conn) interleave() {
	type push struct {
		index int
		kind  kind
		piece
	}
	var pushes []push
	size := 0
	c.door.makeRoom()
	for _, e := range c.hits {
		// Many patterns can multiply a batch, so the limit is checked before each is encoded.
		if !c.out.admits(size) {
			return
		}
		all, start := e.in(c.protocol()), 0
		for i, end := range e.ends {
			pushes = append(pushes, push{e.indexes[i], e.subject.kind, piece{bytes: all.bytes[start:end], shared: all.shared}})
			start = end
		}
		size += len(all.bytes) + len(e.ends)*pieceCost
	}
	slices.SortFunc(pushes, func(a, b push) int { return cmp.Or(a.index-b.index, cmp.Compare(a.kind, b.kind)) })
	for _, p := range pushes {
		c.out.add(p.piece)
	}
}

// encoding is one subject's messages of a batch. It is made once for each protocol, and its subscribers share it.
type encoding struct {
	subject *subject
	events  []driver.Event
	indexes []int
	pieces  [2]piece
	// ends has where each message ends, which is the same in both protocols.
	ends []int
}

// in returns the messages as pushes of a protocol.
func (e *encoding) in(p protocol) piece {
	if made := e.pieces[p-2]; made.bytes != nil {
		return made
	}
	head := reply{}.push(p, 3).text(e.subject.kind.word("message"))
	if e.subject.kind == pattern {
		head = reply{}.push(p, 4).text("pmessage").text(e.subject.name)
	}
	const framing = len("$1024\r\n\r\n$67108864\r\n\r\n")
	size := 0
	for _, i := range e.indexes {
		size += len(head) + len(e.channelOf(i)) + len(e.events[i].Body) + framing
	}
	made := make(reply, 0, size)
	e.ends = make([]int, len(e.indexes))
	for n, i := range e.indexes {
		made = append(made, head...).text(e.channelOf(i)).bytes(e.events[i].Body)
		e.ends[n] = len(made)
	}
	e.pieces[p-2] = piece{bytes: made, shared: budget.NewBlock(cap(made))}
	return e.pieces[p-2]
}

func (e *encoding) channelOf(index int) string {
	if e.subject.kind == shard {
		return e.subject.name
	}
	return e.events[index].Topic
}
