package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/auth"
	"github.com/ramify-mq/ramify/internal/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// pathPatience is how long a server may leave a client without a path before it tries another.
const pathPatience = 3 * time.Second

// client uses one queue, and says on the wire what package client would.
type client struct {
	*process
	queue   *queue
	timeout time.Duration
	// via, if set, is the only server that it dials.
	via *machine
	// end is nil while there is no link.
	end             *end
	redials, reopen backoff

	// channel is the last that was opened.
	channel wire.Channel
	live    bool
	// paths counts those that have been live.
	paths int
	gate  *link.PutGate[sentBatch]
	shelf wire.Shelf

	producer *producer
	reporter
}

func (w *world) addClient(q *queue) *client {
	c := &client{process: &process{world: w, name: w.newName("client")}, queue: q, timeout: pick(w, 500*ms, 2000*ms, 5000*ms)}
	w.clients = append(w.clients, c)
	c.after(w.between(0, 50*ms), c.dial)
	return c
}

func (c *client) dial() {
	m := pick(c.world, c.nodes...)
	if len(c.proxies) > 0 && c.oneIn(2) {
		m = pick(c.world, c.proxies...)
	}
	if m = cmp.Or(c.via, m); !m.running() || !c.reaches(m.server.process) {
		c.after(c.redials.next(c.world), c.dial)
		return
	}
	c.end, c.redials = m.server.accept(c.process, auth.Member{Role: auth.RoleClient, Name: c.name}, c.timeout), backoff{}
	c.end.handle = func(f wire.Frame) { c.handle(f.(wire.ChannelFrame)) }
	c.end.lost = func(silence time.Duration) {
		c.pathLost(silence)
		c.end = nil
		c.after(c.redials.next(c.world), c.dial)
	}
	c.open()
}

func (c *client) open() {
	c.channel++
	c.end.Send(&wire.Open{Channel: c.channel, Queue: c.queue.Name})
	channel, e, paths := c.channel, c.end, c.paths
	c.after(pathPatience, func() {
		if c.channel == channel && c.paths == paths {
			e.close(0)
		}
	})
}

func (c *client) handle(frame wire.ChannelFrame) {
	if frame.On() != c.channel {
		return
	}
	switch f := frame.(type) {
	case *wire.Opened:
		if !c.live {
			c.opened()
		}
	case *wire.Closed:
		c.closed(f.Error)
	default:
		if err := c.handleLive(frame); err != nil {
			c.end.Fail(err)
		}
	}
}

func (c *client) handleLive(frame wire.ChannelFrame) error {
	if !c.live {
		return wire.ErrMalformed
	}
	switch f := frame.(type) {
	case *wire.Grant:
		c.gate.Grant()
	case *wire.Receipt:
		if sent, ok := c.gate.Receipt(f); ok {
			c.producer.answered(sent, f)
		}
	case *wire.Deliver:
		if err := c.shelf.Complete(f); err != nil {
			return err
		}
		for _, target := range f.Targets {
			if g := c.group(target.Group); g != nil {
				g.deliver(f.Parcel, target.Offsets)
			}
		}
	case *wire.Recall:
		if s, ok := c.group(f.Group).(*consumer); ok {
			s.recall(f.Offsets)
		}
	case *wire.Confirm:
		if len(f.Refusals) > 0 {
			return f.Refusals[0].Error
		}
		c.confirmed(f.Seq)
	case *wire.Gap:
		for _, entry := range c.groups {
			if s, ok := entry.group.(*subscriber); ok {
				s.record.Gap(s.live)
			}
		}
	}
	return nil
}

func (c *client) opened() {
	c.live, c.paths, c.reopen = true, c.paths+1, backoff{}
	c.gate, c.shelf = link.NewPutGate[sentBatch](c.end, c.channel), wire.Shelf{}
	if c.reportAfresh(); c.producer != nil {
		c.producer.sendAgain()
	}
}

func (c *client) closed(reason *wire.Error) {
	if wire.Final(reason) {
		c.end.Fail(reason)
	}
	var wait time.Duration
	if !c.live {
		wait = c.reopen.next(c.world)
	}
	c.pathLost(0)
	e := c.end
	c.after(wait, func() {
		if c.end == e {
			c.open()
		}
	})
}

func (c *client) pathLost(silence time.Duration) {
	c.end.Send(&wire.Close{Channel: c.channel})
	if c.channel++; !c.live {
		return
	}
	c.counts["paths lost"]++
	if c.live = false; c.producer != nil {
		c.producer.pathLost()
	}
	for _, entry := range c.groups {
		entry.pathLost(c.timeout - silence)
	}
}

// crash replaces the client with a new one that does the same work.
func (c *client) crash() {
	c.log("FAULT %s crashes", c.name)
	c.die()
	c.clients = slices.DeleteFunc(c.clients, func(other *client) bool { return other == c })
	heir := c.addClient(c.queue)
	if c.producer != nil {
		c.producer.finish(len(c.producer.batches), c.producer.record.Unknown)
		heir.addProducer().keepPutting()
	}
	for _, entry := range slices.Clone(c.groups) {
		entry.replaceAt(heir)
	}
}
