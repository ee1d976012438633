package client

import (
	"context"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// attachment is the client's one way to a queue, shared by all its producers, consumers and subscribers there.
// It outlives its channels: when a path breaks it opens a new one, and reports and resends everything on that.
// Its mutex guards those users too.
type attachment struct {
	client *Client
	name   string
	// secret is set for the client's own reply queue.
	secret string
	// known is closed when queue or err is set.
	known chan struct{}

	mu    sync.Mutex
	users int
	err   error
	queue wire.Queue

	// link is nil while no channel is open or opening.
	link    *link.Link
	channel wire.Channel
	live    bool
	backoff link.Backoff
	// waitingOn is the link that has given no path since waitingSince, over however many attempts.
	waitingOn    *link.Link
	waitingSince time.Time
	// lapse runs out when the path has been down for the client's timeout.
	lapse *time.Timer
	// lostAt is when the last path was last heard.
	lostAt time.Time

	// These belong to one channel.
	gate  *link.PutGate[sentBatch]
	shelf wire.Shelf

	producers map[*Producer]struct{}
	feeds     map[wire.Interest]*feed
	reporter  reporter
}

// attach returns a queue's attachment once the queue has been open, with one more user.
func (c *Client) attach(ctx context.Context, queue string, purpose use) (*attachment, error) {
	name, _, err := wire.ParseQueueName(queue)
	if err != nil {
		return nil, publicError(err)
	}
	if err := c.checkGrant(name, purpose); err != nil {
		return nil, err
	}
	var a *attachment
	for joined := false; !joined; joined = a.join() {
		if a, err = c.attachment(name); err != nil {
			return nil, err
		}
	}
	select {
	case <-a.known:
	case <-ctx.Done():
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if err = a.err; err == nil && a.queue.ID == 0 {
		err = a.notReached(ctx)
	}
	if err != nil {
		a.leave()
		return nil, err
	}
	return a, nil
}

func (a *attachment) notReached(ctx context.Context) error {
	return unreachable(ctx.Err(), "the primary of %s cannot be reached; a majority of its copies may be down: %v", a.name, ctx.Err())
}

func (c *Client) attachment(name string) (*attachment, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil && c.attachments[name] == nil {
		c.attachments[name] = &attachment{client: c, name: name, secret: c.inbox.secretOf(name), known: make(chan struct{})}
	}
	return c.attachments[name], c.err
}

// join reports false if the attachment ended just before.
func (a *attachment) join() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil {
		return false
	}
	a.users++
	a.open()
	return true
}

func (a *attachment) leave() {
	if a.users--; a.users == 0 {
		a.fail(ErrClosed)
	}
}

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
	if a.link = c.link; a.link != nil {
		c.lastChannel++
		a.channel, c.channels[c.lastChannel] = c.lastChannel, a
	}
	c.mu.Unlock()
	if a.link != nil {
		if a.waitingOn != a.link {
			a.waitingOn, a.waitingSince = a.link, time.Now()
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
	a.link, a.channel, a.live, a.gate, a.shelf = nil, 0, false, nil, wire.Shelf{}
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
		}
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

func (a *attachment) deliver(d *wire.Deliver) error {
	if err := a.shelf.Complete(d); err != nil {
		return err
	}
	if a.queue.Domain.Mode == wire.Broadcast {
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

// idleMargin allows for the primary having lost this client before the client knew.
const idleMargin = 10 * time.Second

// mayHaveIdled reports whether the path has been down for so long that the queue may have been deleted as unused.
// Nobody meant its users to end then, so they go on with a new one.
func (a *attachment) mayHaveIdled() bool {
	life := a.queue.Domain.IdleDelete
	return life > 0 && !wire.IsReplyQueue(a.name) && time.Since(a.lostAt)+idleMargin >= life
}

func (a *attachment) opened(queue wire.Queue) {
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

func (a *attachment) removed() {
	a.fail(refusal(wire.CodeNotFound, "queue %s has been removed", a.name))
}

func (a *attachment) closed(reason *wire.Error) {
	switch {
	case wire.Final(reason):
		a.fail(publicError(reason))
	case a.live:
		a.pathLost(reason.Text, 0)
		a.open()
	default:
		a.closeChannel()
		time.AfterFunc(a.backoff.Next(), a.reopen)
	}
}

func (a *attachment) linkLost(l *link.Link, reason string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.link == l {
		a.pathLost(reason, l.Silence())
	}
}

func (a *attachment) pathLost(reason string, silence time.Duration) {
	wasLive := a.live
	if a.closeChannel(); !wasLive {
		return
	}
	a.lostAt = time.Now().Add(-silence)
	for p := range a.producers {
		p.pathLost(reason)
	}
	for _, feed := range a.feeds {
		feed.pathLost(reason)
	}
	a.loseLines(reason)
	if silence >= a.client.timeout {
		a.dropHoldings()
		return
	}
	var lapse *time.Timer
	lapse = time.AfterFunc(a.client.timeout-silence, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.lapse == lapse {
			a.dropHoldings()
		}
	})
	a.lapse = lapse
}

func (a *attachment) stopLapse() {
	if a.lapse != nil {
		a.lapse.Stop()
		a.lapse = nil
	}
}

// dropHoldings is for when the broker has given this client's messages to others, or soon will.
func (a *attachment) dropHoldings() {
	for _, s := range a.consumers() {
		s.dropHoldings()
	}
}

func (a *attachment) consumers() (all []*Consumer) {
	for _, g := range a.reporter.groups {
		if own, ok := g.(*consumerGroup); ok && own == own.consumer.current() {
			all = append(all, own.consumer)
		}
	}
	return all
}

// check ends the puts that are too old. It returns whether the path is live, or the link that has long kept it waiting.
func (a *attachment) check(now time.Time) (live bool, stuckOn *link.Link) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for p := range a.producers {
		p.expire(now)
	}
	if !a.live && now.Sub(a.waitingSince) > pathPatience {
		return false, a.waitingOn
	}
	return a.live, nil
}

// fail ends the attachment and all its users.
func (a *attachment) fail(reason error) {
	if a.err != nil {
		return
	}
	if a.err = reason; a.queue.ID == 0 {
		close(a.known)
	}
	a.closeChannel()
	a.stopLapse()
	a.client.mu.Lock()
	delete(a.client.attachments, a.name)
	a.client.mu.Unlock()
	for p := range a.producers {
		p.fail(reason)
	}
	a.reporter.fail(reason)
}
