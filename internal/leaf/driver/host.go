package driver

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

// host is an attachment in its role as a leaf.Host. The core calls these methods with the attachment's mutex held.
type host attachment

func (h *host) Now() time.Duration { return time.Since(h.born) }

func (h *host) Random() uint64 { return rand.Uint64() }

func (h *host) WakeAt(at time.Duration) {
	if h.timer != nil {
		h.timer.Reset(at - h.Now())
		return
	}
	h.timer = time.AfterFunc(at-h.Now(), func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.core.Tick()
	})
}

func (h *host) NewChannel() (leaf.Link, wire.Channel) {
	c := h.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		return nil, 0
	}
	c.lastChannel++
	c.channels[c.lastChannel] = (*attachment)(h)
	return c.link, c.lastChannel
}

func (h *host) ChannelClosed(channel wire.Channel) {
	h.conn.mu.Lock()
	defer h.conn.mu.Unlock()
	delete(h.conn.channels, channel)
}

func (h *host) Changed() {
	ended := h.core.Err() != nil
	h.waiters = slices.DeleteFunc(h.waiters, func(w waiter) bool {
		over := ended || w.seq <= h.core.Confirmed()
		if over {
			close(w.done)
		}
		return over
	})
	if !ended {
		return
	}
	if h.timer != nil {
		h.timer.Stop()
	}
	h.conn.mu.Lock()
	defer h.conn.mu.Unlock()
	delete(h.conn.attachments, h.name)
}

func (h *host) Broadcast(d *wire.Deliver) {
	if h.multiplexers > 0 {
		multiplexer(h.core, d, h.conn)
	}
	if h.feeds != nil {
		h.feeds.broadcast(d)
	}
}
