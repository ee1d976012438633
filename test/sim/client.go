package sim

import (
	"cmp"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// pathPatience is how long a server may leave a client without a path before it tries another.
const pathPatience = 3 * time.Second

// client uses one queue, and says on the wire what package client would.
type client struct {
	*process
	queue *queue
	// domain is the settings that it was last told.
	domain  model.Domain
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
	// putsStopped holds puts back for the next channel.
	putsStopped bool
	batchCache  wire.BatchCache

	producer *producer
	// consumers includes those that were refused, until they are replaced.
	consumers []*consumer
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
	m = cmp.Or(c.via, m)
	if !m.running() || !c.reaches(m.server.process) {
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
		c.opened(f.Queue)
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
			c.answerStop()
		}
	case *wire.StopPuts:
		c.putsStopped = true
		c.answerStop()
	case *wire.Deliver:
		if err := c.batchCache.Complete(f); err != nil {
			return err
		}
		for _, target := range f.Targets {
			if g := c.group(target.Group); g != nil {
				g.deliver(f.Parcel, target)
			}
		}
	case *wire.Recall:
		if g, ok := c.group(f.Group).(*consumerGroup); ok {
			g.recall(f.Offsets)
		}
	case *wire.Confirm:
		for _, refusal := range f.Refusals {
			if g := c.group(refusal.Group); g != nil {
				c.end.Send(&wire.Report{Channel: c.channel, Removed: []wire.GroupID{refusal.Group}})
				g.refused(refusal)
			}
		}
		if len(f.Refusals) > 0 {
			c.reportNow()
		}
		c.confirmed(f.Seq)
	case *wire.Gap:
		for _, s := range c.subscribers() {
			s.record.Gap(s.live)
		}
	}
	return nil
}

func (c *client) answerStop() {
	if c.putsStopped && c.gate.Idle() {
		c.end.Send(&wire.PutsStopped{Channel: c.channel})
	}
}

func (c *client) opened(queue model.Queue) {
	if queue.ID != c.queue.ID {
		c.queueRemoved()
		return
	}
	c.domain = queue.Domain
	c.followDomain()
	if c.live {
		return
	}
	c.live, c.paths, c.reopen = true, c.paths+1, backoff{}
	c.gate, c.batchCache = link.NewPutGate[sentBatch](c.end, c.channel), wire.BatchCache{}
	c.putsStopped = false
	c.reportAfresh()
	if c.producer != nil {
		c.producer.sendAgain()
	}
}

func (c *client) followDomain() {
	for _, s := range c.consumers {
		s.followInterest()
	}
	c.reportNow()
}

func (c *client) closed(reason *model.Error) {
	if reason.Code == model.CodeNotFound {
		c.queueRemoved()
		return
	}
	if model.Final(reason) {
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
	c.channel++
	if !c.live {
		return
	}
	c.counts["paths lost"]++
	c.live = false
	if c.producer != nil {
		c.producer.pathLost()
	}
	for _, entry := range c.groups {
		entry.pathLost(c.timeout - silence)
	}
}
