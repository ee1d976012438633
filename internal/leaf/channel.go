package leaf

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// channel is all that lasts only as long as one path to the primary. It is zero while none is open or opening.
type channel struct {
	link Link
	id   wire.Channel
	// live is set once the primary has answered the Open.
	live       bool
	gate       *link.PutGate[sentBatch]
	batchCache wire.BatchCache
	// putsStopped makes puts wait for the next channel, since the server is about to close this one.
	putsStopped bool
}

// answerStop tells a server that has stopped the puts when the last receipt has come.
func (c *channel) answerStop() {
	if c.putsStopped && c.gate.Idle() {
		c.link.Send(&wire.PutsStopped{Channel: c.id})
	}
}

// Open asks for a channel, unless there is one or the host has no link. The host calls it at the start, and with each new link.
func (a *Attachment) Open() {
	if a.channel.link != nil || a.err != nil {
		return
	}
	l, id := a.host.NewChannel()
	if l == nil {
		return
	}
	a.channel = channel{link: l, id: id}
	if o := &a.outage; o.waitingOn != l {
		o.waitingOn, o.waitingSince, o.lastAnswer = l, a.host.Now(), ""
	}
	l.Send(&wire.Open{Channel: id, Queue: a.name, Secret: a.secret, Again: !a.mayMakeQueue()})
}

// mayMakeQueue reports whether an Open may make the queue if it does not exist. It must not bring back one that somebody
// has removed, nor make the reply queue of another client.
func (a *Attachment) mayMakeQueue() bool {
	if model.IsReplyQueue(a.name) && a.secret == "" {
		return false
	}
	return a.queue.ID == 0 || a.mayHaveIdled()
}

func (a *Attachment) closeChannel() {
	if c := &a.channel; c.link != nil {
		a.readers.cutOff()
		c.link.Send(&wire.Close{Channel: c.id})
		a.host.ChannelClosed(c.id)
		*c = channel{}
	}
}

// Handle takes a frame from the server, and ignores one of an earlier channel. After an error the host must close the link.
func (a *Attachment) Handle(frame wire.ChannelFrame) error {
	c := &a.channel
	if c.link == nil || frame.On() != c.id {
		return nil
	}
	switch f := frame.(type) {
	case *wire.Opened:
		a.opened(f)
		return nil
	case *wire.Closed:
		a.closed(f.Error)
		return nil
	}
	if !c.live {
		return wire.ErrMalformed
	}
	switch f := frame.(type) {
	case *wire.Grant:
		c.gate.Grant()
	case *wire.Receipt:
		if sent, ok := c.gate.Receipt(f); ok {
			sent.producer.answered(sent, f)
			c.answerStop()
		}
	case *wire.StopPuts:
		c.putsStopped = true
		c.answerStop()
	case *wire.Deliver:
		return a.deliver(f)
	case *wire.Span:
		return a.readers.span(f)
	case *wire.Notice:
		return a.readers.notice(f)
	case *wire.Applied:
		a.waits.finish(f.Through, nil)
	case *wire.Recall:
		if g, ok := a.reporter.groups[f.Group].(*consumerGroup); ok {
			g.recall(f.Offsets)
		}
	case *wire.Confirm:
		a.reporter.confirmed(f)
	case *wire.Gap:
		for s := range a.subscriptions {
			s.subscriber.Gap(Gap{Reason: f.Reason, Live: s.live, Loss: true})
		}
	}
	return nil
}

func (a *Attachment) deliver(d *wire.Deliver) error {
	if err := a.channel.batchCache.Complete(d); err != nil {
		return err
	}
	if a.queue.Domain.Mode == model.Broadcast {
		a.host.Broadcast(d)
		return nil
	}
	for _, target := range d.Targets {
		if g, ok := a.reporter.groups[target.Group].(*consumerGroup); ok {
			g.deliver(d, target)
		}
	}
	return nil
}

// opened makes the channel live. On a channel that is live already, the frame brings new settings of the domain.
func (a *Attachment) opened(f *wire.Opened) {
	c, queue := &a.channel, f.Queue
	a.level = f.Level
	switch {
	case c.live:
		a.queue.Domain = queue.Domain
		a.followDomain()
		a.reporter.sendNow()
		return
	case a.queue.ID == 0:
	case a.queue.ID != queue.ID && !a.mayHaveIdled():
		a.QueueRemoved()
		return
	case a.queue.ID != queue.ID:
		for _, p := range a.producers {
			p.giveUp(p.everSent(), Unknown(nil, "%s was deleted while this client was cut off", a.name))
		}
		a.voidGroups()
	case a.queue.Generation != queue.Generation:
		a.voidGroups()
	}
	a.queue = queue
	a.origin = originOf(f)
	a.limitWaits(f.Head)
	a.followDomain()
	a.outage = outage{}
	c.live = true
	c.gate = link.NewPutGate[sentBatch](c.link, c.id)
	a.reporter.sendAfresh()
	a.readers.resume()
	a.waits.finish(0, nil)
	for _, w := range a.waits.waiting {
		w.ask(c)
	}
	for _, p := range a.producers {
		p.rewind()
		p.Send()
	}
	a.wakeForwarders()
	a.host.Changed()
}

// wakeForwarders follows a change of being live, which those consumers pass on.
func (a *Attachment) wakeForwarders() {
	for s := range a.attachedConsumers {
		if s.options.Forwards {
			s.handler.Wake()
		}
	}
}

// voidGroups makes every consumer start afresh, because the offsets that it knows may have been given to other messages.
func (a *Attachment) voidGroups() {
	for s := range a.attachedConsumers {
		for _, g := range s.groups {
			g.replace(0)
		}
	}
}

// followDomain applies the domain's settings to the consumers: whether it is exclusive, and its ack timeout.
func (a *Attachment) followDomain() {
	for s := range a.attachedConsumers {
		s.followInterest()
		s.timeOutAcks(a.host.Now())
	}
}

// closed follows the server's end of the channel. A path that was live is replaced at once, and one that never was after a pause.
func (a *Attachment) closed(reason *model.Error) {
	switch {
	case model.Final(reason):
		a.End(FromModel(reason))
	case a.channel.live:
		a.pathLost(reason.Text, 0)
		a.Open()
	default:
		a.closeChannel()
		a.outage.lastAnswer = reason.Text
		a.outage.reopenAt = a.alarm.set(a.host.Now() + a.outage.backoff.NextFrom(a.host.Random()))
	}
}

const (
	// PathPatience is how long a server may leave a client without any path before the client tries another server.
	PathPatience = 3 * time.Second
	// idleMargin allows for the primary having lost this client before the client knew.
	idleMargin = 10 * time.Second
)

// outage is what an attachment knows while it has no path. It is zero while the path is live.
type outage struct {
	// lastHeard is when the last path was last heard from.
	lastHeard time.Duration
	// lapseAt is when the path will have been silent for the client's timeout, and the broker gives its messages to others.
	lapseAt time.Duration

	backoff  link.Backoff
	reopenAt time.Duration

	// waitingOn is the link that has given no path since waitingSince, over however many attempts.
	waitingOn    Link
	waitingSince time.Duration
	// lastAnswer is the reason that this link last gave, if it gave one.
	lastAnswer string
}

// LastAnswer is what the server last said when it could give no path. It is empty while the path is live.
func (a *Attachment) LastAnswer() string { return a.outage.lastAnswer }

// StuckOn is the link that has given no path for longer than PathPatience, or nil.
func (a *Attachment) StuckOn() Link {
	if a.host.Now()-a.outage.waitingSince > PathPatience {
		return a.outage.waitingOn
	}
	return nil
}

// LinkLost says that a link has ended, after so long a silence.
func (a *Attachment) LinkLost(l Link, reason string, silence time.Duration) {
	if a.channel.link == l {
		a.pathLost(reason, silence)
	}
}

func (a *Attachment) pathLost(reason string, silence time.Duration) {
	wasLive := a.channel.live
	a.closeChannel()
	if !wasLive {
		return
	}
	a.outage.lastHeard = a.host.Now() - silence
	for _, p := range a.producers {
		p.pathLost(reason)
	}
	for s := range a.subscriptions {
		s.pathLost(reason)
	}
	a.wakeForwarders()
	if silence >= a.timeout {
		a.dropHoldings()
	} else {
		a.outage.lapseAt = a.alarm.set(a.outage.lastHeard + a.timeout)
	}
}

// dropHoldings takes every message from the consumers, because the broker has given them to others, or soon will.
func (a *Attachment) dropHoldings() {
	for s := range a.attachedConsumers {
		s.dropHoldings()
	}
}

// mayHaveIdled reports whether the path has been down for so long that the queue may have been deleted as unused.
// Nobody meant its users to end then, so they go on with a new queue of the same name.
func (a *Attachment) mayHaveIdled() bool {
	life := a.queue.Domain.IdleDelete
	return life > 0 && !model.IsReplyQueue(a.name) && a.host.Now()-a.outage.lastHeard+idleMargin >= life
}
