package sim

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// client is a process that uses one queue through the real client core. It is that core's leaf.Host, in the place of
// package driver: it dials, keeps the time, and gives the application a chance to act after each event.
type client struct {
	*process
	queue      *queue
	attachment *leaf.Attachment
	timeout    time.Duration
	// via, if set, is the only server that it dials.
	via *machine
	// end is nil while there is no link.
	end     *end
	redials backoff
	channel wire.Channel
	// alarm is when the attachment has asked for a tick.
	alarm time.Duration
	// wasLive is whether there was a path after the last event.
	wasLive  bool
	observer clientObserver

	// waiting has what the application will do once the queue has been opened for the first time.
	waiting  []func()
	producer *producer
	// consumers includes those that were refused, until they are replaced. closing has the replaced ones, until they are detached.
	consumers, closing []*consumer
	subscribers        []*subscriber
	readers            []*reader
}

func (w *world) addClient(q *queue) *client {
	c := &client{process: w.newProcess(w.newName("client")), queue: q, timeout: pick(w, 500*ms, 2000*ms, 5000*ms)}
	c.observer = clientObserver{client: c, sentAt: map[uint64]history.Moment{}, lastPut: map[wire.ProducerID]uint64{}}
	w.clients = append(w.clients, c)
	c.after(w.between(0, 50*ms), c.start)
	return c
}

func (c *client) start() {
	c.attachment = leaf.New(c, c.queue.Name, "", c.timeout)
	c.dial()
	c.keepCheckingPath()
}

func (c *client) live() bool { return c.attachment != nil && c.attachment.Live() }

func (c *client) opened() bool { return c.attachment != nil && c.attachment.Queue().ID != 0 }

// onceOpened runs an action as soon as the attachment knows its queue, since producers and consumers need that.
func (c *client) onceOpened(action func()) {
	if c.opened() {
		action()
	} else {
		c.waiting = append(c.waiting, action)
	}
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
	c.redials = backoff{}
	c.end = m.server.accept(c.process, auth.Member{Role: auth.RoleClient, Name: c.name}, c.timeout)
	c.end.handle, c.end.lost, c.end.observe = c.handle, c.linkLost, c.observer.sent
	c.attachment.Open()
}

func (c *client) linkLost(silence time.Duration) {
	lost := c.end
	c.end = nil
	c.attachment.LinkLost(lost, "the link ended", silence)
	c.after(c.redials.next(c.world), c.dial)
	c.act()
}

// keepCheckingPath leaves a server that has long given no path, so that the client tries another.
func (c *client) keepCheckingPath() {
	if c.end != nil && c.attachment.StuckOn() == c.end {
		c.end.close(0)
	}
	c.after(time.Second, c.keepCheckingPath)
}

func (c *client) handle(f wire.Frame) {
	frame := f.(wire.ChannelFrame)
	current := frame.On() == c.channel
	if opened, ok := frame.(*wire.Opened); ok && current && opened.Queue.ID != c.queue.ID && !c.followQueue(opened.Queue.ID) {
		return
	}
	if err := c.attachment.Handle(frame); err != nil {
		c.end.Fail(err)
		return
	}
	if current {
		c.observer.received(frame)
	}
	c.act()
}

// act is the application's reaction to whatever an event has changed. The core may not be called from its own callbacks.
func (c *client) act() {
	c.counts.countIf(c.wasLive && !c.live(), "paths lost")
	for _, r := range c.readers {
		if !c.wasLive && c.live() {
			r.headWhenAsked = c.queue.confirmedEnd
		}
	}
	c.wasLive = c.live()
	if err := c.attachment.Err(); errors.Is(err, leaf.ErrNotFound) {
		c.queueRemoved()
		return
	} else if err != nil {
		c.history.Report(breach, "the attachment of %s has ended: %v", c.name, err)
	}
	for ; c.opened() && len(c.waiting) > 0; c.waiting = c.waiting[1:] {
		c.waiting[0]()
	}
	for _, s := range c.consumers {
		s.act()
	}
	for _, s := range c.subscribers {
		s.checkToldOfOutage()
	}
	for _, r := range c.readers {
		r.act()
	}
	if p := c.producer; p != nil && c.queue.awaits && p.confirmedEnd > p.awaitedEnd {
		p.awaitApplied()
	}
	c.closing = slices.DeleteFunc(c.closing, (*consumer).finishClosing)
}

// The methods of leaf.Host.

func (c *client) Now() time.Duration { return c.elapsed() }
func (c *client) Random() uint64     { return c.Uint64() }
func (c *client) Changed()           {}

func (c *client) WakeAt(at time.Duration) {
	c.alarm = at
	c.schedule(c.trueTime(at), c.process, func() {
		if c.alarm == at {
			c.attachment.Tick()
			c.act()
		}
	})
}

func (c *client) NewChannel() (leaf.Link, wire.Channel) {
	if c.end == nil {
		return nil, 0
	}
	c.channel++
	return c.end, c.channel
}

// ChannelClosed moves to a number that no frame has, so that late frames of the closed channel are known as such.
func (c *client) ChannelClosed(wire.Channel) { c.channel++ }

func (c *client) Broadcast(d *wire.Deliver) {
	for _, target := range d.Targets {
		if s, ok := c.attachment.Subscriber(target.Group).(*subscriber); ok {
			s.receive(d.Parcel, target.Offsets)
		}
	}
}

func (c *client) crash() {
	c.log("FAULT %s crashes", c.name)
	c.depart(0)
}

// leave closes the client cleanly, although the link may lose its last frames.
func (c *client) leave(absence time.Duration) {
	c.log("%s leaves", c.name)
	for _, s := range c.consumers {
		s.close()
	}
	if c.attachment != nil {
		c.attachment.End(leaf.ErrClosed)
	}
	c.depart(absence)
}

func (c *client) queueRemoved() {
	if !c.queue.deleted {
		c.history.Report(breach, "%s is told that %s has been removed", c.name, c.queue.Name)
	}
	c.leave(c.between(0, 100*ms))
}

// followQueue is called when another queue has taken the name of the client's, and reports whether the client goes on with it.
// The core decides whether its users survive that. A client whose messages are named in the old queue's history leaves instead.
func (c *client) followQueue(id model.QueueID) bool {
	if !c.queue.deleted || c.queue.Domain.IdleDelete == 0 || c.producer != nil && len(c.producer.pending) > 0 {
		c.queueRemoved()
		return false
	}
	c.counts["clients that went on with a new queue"]++
	c.queue = c.everyQueue[id-1]
	if c.producer != nil {
		c.producer.record = c.queue.record.Producer()
	}
	return true
}

// depart replaces the client, after a while, with a new one that does the same work on the queue that then has the name.
func (c *client) depart(absence time.Duration) {
	c.die()
	c.clients = without(c.clients, c)
	if c.producer != nil {
		for _, put := range c.producer.pending {
			c.producer.record.Unknown(put.message)
		}
	}
	for _, s := range c.subscribers {
		s.record.Closed()
	}
	c.away++
	c.world.after(absence, func() {
		c.away--
		heir := c.addClient(c.queueNamed(c.queue.Name))
		if c.producer != nil {
			heir.addProducer().keepPutting()
		}
		for _, s := range c.consumers {
			s.succeedAt(heir)
		}
		for _, r := range c.readers {
			heir.addReader(r.readerPlan)
		}
		for range c.subscribers {
			heir.addSubscriber(pick(c.world, selections...))
		}
	})
}

// replaceGroup closes a consumer, a subscriber or a reader, and starts one like it.
func (c *client) replaceGroup() {
	switch {
	case !c.opened():
	case len(c.subscribers) > 0:
		pick(c.world, c.subscribers...).replace()
	case len(c.readers) > 0:
		pick(c.world, c.readers...).replace()
	case len(c.consumers) > 0:
		pick(c.world, c.consumers...).replace()
	}
}
