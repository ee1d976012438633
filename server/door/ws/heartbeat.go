package ws

import (
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/server/door"
)

// A connection is pinged at its second look in a row that finds it quiet, and given up at the fourth.
// Looks are counted and not timed, so a stall of this process is not blamed on the client.
const pingAtLook, endAtLook = 2, 4

var errSilent = door.Refuse(door.CodeTooSlow, "the client did not answer a ping in time")

// heartbeat finds out that a client has gone silent.
type heartbeat struct {
	// quiet counts the looks since the client was last heard. excused is set while the door itself does not read.
	quiet   atomic.Int32
	excused atomic.Bool
	// timeout is the silence that ends a connection with consumers.
	timeout time.Duration
	// The connection's mutex guards the rest. quick is nil unless there are consumers, and then does the looking.
	consumers int
	quick     *time.Timer
}

func (h *heartbeat) heard() { h.quiet.Store(0) }

// visit is the crowd's look at a connection. At some visits its listeners are also told how far their cursors have come.
func (c *conn) visit(tellCursors bool) {
	c.mu.Lock()
	slow := c.heartbeat.quick == nil
	c.mu.Unlock()
	if slow {
		c.look()
	}
	if tellCursors {
		for _, s := range c.allSubscriptions() {
			if l, ok := s.(*listener); ok {
				l.tellCursor()
			}
		}
	}
}

func (c *conn) look() {
	if c.heartbeat.excused.Load() {
		return
	}
	switch c.heartbeat.quiet.Add(1) {
	case pingAtLook:
		c.out.addWhole(ws.CompiledPing)
	case endAtLook:
		c.end(vanished, errSilent)
	}
}

// countConsumers follows a change in their number. Others wait for the messages of a consumer that is silent, so it must be found out soon.
func (c *conn) countConsumers(more int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h := &c.heartbeat
	h.consumers += more
	period := h.timeout / (endAtLook - 1)
	switch {
	case h.consumers == 0:
		h.quick.Stop()
		h.quick = nil
	case h.quick == nil:
		h.quick = time.AfterFunc(period, func() {
			c.look()
			c.mu.Lock()
			defer c.mu.Unlock()
			if h.quick != nil {
				h.quick.Reset(period)
			}
		})
	}
}

func (c *conn) ping(r *request) error {
	if err := r.check(); err != nil {
		return err
	}
	c.pong()
	return nil
}

func (c *conn) pong() { c.send(&pongFrame{Op: "pong", Ready: c.door.Ready()}) }
