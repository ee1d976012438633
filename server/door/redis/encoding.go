package redis

import (
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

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
