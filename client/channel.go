package client

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

func (a *attachment) reopen() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open()
}

func (a *attachment) open() {
	if a.link != nil || a.err != nil {
		return
	}
	c := a.client
	c.mu.Lock()
	a.link = c.link
	if a.link != nil {
		c.lastChannel++
		a.channel, c.channels[c.lastChannel] = c.lastChannel, a
	}
	c.mu.Unlock()
	if a.link != nil {
		if a.waitingOn != a.link {
			a.waitingOn, a.waitingSince, a.putOff = a.link, time.Now(), ""
		}
		a.link.Send(&wire.Open{Channel: a.channel, Queue: a.name, Secret: a.secret, Again: a.queue.ID != 0 && !a.mayHaveIdled() || !c.inbox.mayMake(a.name)})
	}
}

func (a *attachment) closeChannel() {
	if a.link == nil {
		return
	}
	a.link.Send(&wire.Close{Channel: a.channel})
	a.client.mu.Lock()
	delete(a.client.channels, a.channel)
	a.client.mu.Unlock()
	a.link, a.channel, a.live, a.gate, a.batchCache = nil, 0, false, nil, wire.BatchCache{}
	a.putsStopped = false
}

func (a *attachment) handle(frame wire.ChannelFrame) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if frame.On() != a.channel {
		return nil
	}
	switch f := frame.(type) {
	case *wire.Opened:
		a.opened(f.Queue)
		return nil
	case *wire.Closed:
		a.closed(f.Error)
		return nil
	}
	if !a.live {
		return wire.ErrMalformed
	}
	switch f := frame.(type) {
	case *wire.Grant:
		a.gate.Grant()
	case *wire.Receipt:
		if sent, ok := a.gate.Receipt(f); ok {
			sent.producer.answered(sent, f)
			a.answerStop()
		}
	case *wire.StopPuts:
		a.putsStopped = true
		a.answerStop()
	case *wire.Deliver:
		return a.deliver(f)
	case *wire.Recall:
		if g, ok := a.reporter.groups[f.Group].(*consumerGroup); ok {
			g.recall(f.Offsets)
		}
	case *wire.Confirm:
		a.confirmed(f)
	case *wire.Gap:
		for _, feed := range a.feeds {
			feed.announce(Gap{Reason: f.Reason, Live: feed.live.Load()}, true)
		}
		a.loseLines(f.Reason)
	}
	return nil
}

// answerStop tells a server that has asked for it when the last receipt has come.
func (a *attachment) answerStop() {
	if a.putsStopped && a.gate.Idle() {
		a.link.Send(&wire.PutsStopped{Channel: a.channel})
	}
}

func (a *attachment) deliver(d *wire.Deliver) error {
	if err := a.batchCache.Complete(d); err != nil {
		return err
	}
	if a.queue.Domain.Mode == model.Broadcast {
		a.broadcast(d)
		return nil
	}
	for _, target := range d.Targets {
		if g, ok := a.reporter.groups[target.Group].(*consumerGroup); ok {
			g.deliver(d, target)
		}
	}
	return nil
}

func (a *attachment) opened(queue model.Queue) {
	switch {
	case a.live:
		a.queue.Domain = queue.Domain
		a.followDomain()
		a.reportNow()
		return
	case a.queue.ID == 0:
		close(a.known)
	case a.queue.ID != queue.ID && !a.mayHaveIdled():
		a.removed()
		return
	case a.queue.ID != queue.ID:
		for p := range a.producers {
			p.giveUp(p.outbox.everSent(), unknown(nil, "%s was deleted while this client was cut off", a.name))
		}
		a.voidGroups()
	case a.queue.Generation != queue.Generation:
		a.voidGroups()
	}
	a.queue = queue
	a.followDomain()
	a.live, a.backoff, a.waitingOn = true, link.Backoff{}, nil
	a.gate = link.NewPutGate[sentBatch](a.link, a.channel)
	a.stopLapse()
	a.reportAfresh()
	for p := range a.producers {
		p.sendAgain()
	}
}

// voidGroups is for when the queue's offsets may have been given out again.
func (a *attachment) voidGroups() {
	for _, s := range a.consumers() {
		for _, g := range s.groups {
			g.replace(0)
		}
	}
}

func (a *attachment) followDomain() {
	for _, s := range a.consumers() {
		s.followInterest()
		s.timeOutAcks()
	}
}

func (a *attachment) closed(reason *model.Error) {
	switch {
	case model.Final(reason):
		a.fail(publicError(reason))
	case a.live:
		a.pathLost(reason.Text, 0)
		a.open()
	default:
		a.putOff = reason.Text
		a.closeChannel()
		time.AfterFunc(a.backoff.Next(), a.reopen)
	}
}
