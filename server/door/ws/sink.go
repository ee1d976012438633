package ws

import (
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// This file makes a listener the driver.Sink of its subscriber. The driver calls these methods with its mutex held, so they only queue frames.

func (l *listener) Placed(subscriber *driver.PushSubscriber, mode model.Mode, at leaf.Cursor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.mode == ""
	l.subscriber, l.mode, l.from = subscriber, mode, driver.From{}
	l.pacing.restart()
	switch {
	case first && l.paced:
		l.conn.send(&okFrame{Op: "ok", ID: l.id, Mode: string(mode), Cursor: l.cursorText(at)})
	case !first && mode == model.Broadcast:
		l.conn.send(&gapFrame{Op: "gap", ID: l.id, Reason: "the topics that the token is granted have changed", Live: true})
	}
}

func (l *listener) Messages(batch *driver.Batch, offsets wire.Ranges, before leaf.Cursor, after leaf.Mark) {
	c := l.conn
	encoded := c.door.encodingOf(batch, c.format)
	l.mu.Lock()
	defer l.mu.Unlock()
	waiting := c.out.waiting()
	if c.out.isBehind() || l.mode == model.Broadcast && waiting > c.door.BroadcastBytes {
		c.evict()
		return
	}
	l.next = after.Next
	seq := l.seqOf(after)
	payload := newPayload()
	defer payload.free()
	payload.own = c.format.beginMessages(payload.own, messagesHead{op: "messages", id: l.id, seq: seq, count: offsets.Len()})
	share := share{encoding: encoded, batch: batch, offsets: offsets}
	// A connection that has a backlog must not keep a whole batch alive for a small part of it.
	payload.copyAll = waiting > 0 && 2*share.size() < len(encoded.bytes)
	if scope := l.scope(); scope != "" || before.Since != 0 {
		share.addWithCursors(payload, before, scope)
	} else {
		share.add(payload)
	}
	payload.own = c.format.endMessages(payload.own)
	c.out.add(c.format.opCode(), payload)
	l.creditWhenWritten(after)
}

func (l *listener) Gap(gap driver.Gap, after leaf.Mark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn.send(&gapFrame{Op: "gap", ID: l.id, Reason: validText(gap.Reason), Live: gap.Live, Cursor: l.cursorText(after.Cursor), Seq: l.seqOf(after)})
	l.creditWhenWritten(after)
}

func (l *listener) Live(live bool, at leaf.Cursor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if live != l.live || live && at.Next != l.next {
		l.live, l.next = live, at.Next
		l.conn.send(&liveFrame{Op: "live", ID: l.id, Live: live, Cursor: l.cursorText(at)})
	}
}

func (l *listener) Ended(reason error) {
	l.conn.tasks.Go(func() { l.conn.endSubscription(l, l.id, reason) })
}

// scope is what the listener's cursors carry. Only a reader of state is harmed by a change of its grants.
func (l *listener) scope() string {
	if l.mode == model.State {
		return l.granted.scope
	}
	return ""
}

func (l *listener) cursorText(at leaf.Cursor) string {
	if at == (leaf.Cursor{}) {
		return ""
	}
	return string(appendCursor(nil, at, l.scope()))
}

func appendCursor(out []byte, at leaf.Cursor, scope string) []byte {
	out = at.Append(out)
	if scope != "" {
		out = append(append(out, leaf.ScopeMark...), scope...)
	}
	return out
}
