package redis

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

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
