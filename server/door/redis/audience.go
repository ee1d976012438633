package redis

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/doorway"
)

// audience is the subscribers with one token. The primary has matched each message, so it only encodes and hands out.
type audience struct {
	tap doorway.Tap

	mu sync.Mutex
	// subjects is keyed by filter.
	subjects map[string]*subject
}

// subject is a channel, a pattern or a shard channel that has subscribers.
type subject struct {
	kind  kind
	name  string
	conns map[*conn]struct{}
}

func (a *audience) add(c *conn, k kind, names, filters []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, filter := range filters {
		if a.subjects[filter] == nil {
			a.subjects[filter] = &subject{k, names[i], map[*conn]struct{}{}}
		}
		a.subjects[filter].conns[c] = struct{}{}
	}
}

func (a *audience) remove(c *conn, filters []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, filter := range filters {
		s := a.subjects[filter]
		delete(s.conns, c)
		if len(s.conns) == 0 {
			delete(a.subjects, filter)
		}
	}
}

// Lost closes the subject's connections.
func (a *audience) Lost(filter string, reason error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.subjects[filter]; s != nil {
		for c := range s.conns {
			c.lose(reason)
		}
	}
}

// Receive gives each connection its share of a batch.
func (a *audience) Receive(events []client.Event, matches []doorway.Match) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var reached []*conn
	for _, match := range matches {
		s := a.subjects[match.Filter]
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
			} else if c.hits = append(c.hits, e); len(c.hits) == 1 {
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

func (c *conn) push(e *encoding) {
	// Nothing is encoded for a connection that has been cut off.
	c.door.makeRoom()
	if e.pieces[c.protocol()-2].bytes != nil || c.out.admits(0) {
		c.out.add(e.in(c.protocol()))
	}
}

// interleave sends the messages of several subjects in the order of their publishing, and for each its channel first.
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
			pushes, start = append(pushes, push{e.indexes[i], e.subject.kind, piece{bytes: all.bytes[start:end], shared: all.shared}}), end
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
	events  []client.Event
	indexes []int
	pieces  [2]piece
	// ends has where each message ends, which is the same in both protocols.
	ends []int
}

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
