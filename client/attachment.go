package client

import (
	"context"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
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
	queue model.Queue

	// link is nil while no channel is open or opening.
	link    *link.Link
	channel wire.Channel
	live    bool
	backoff link.Backoff
	// waitingOn is the link that has given no path since waitingSince, over however many attempts.
	waitingOn    *link.Link
	waitingSince time.Time
	// putOff is what that link last gave as its reason, if it gave one.
	putOff string
	// lapse runs out when the path has been down for the client's timeout.
	lapse *time.Timer
	// lostAt is when the last path was last heard.
	lostAt time.Time

	// These belong to one channel.
	gate       *link.PutGate[sentBatch]
	batchCache wire.BatchCache
	// putsStopped says that puts wait for the next channel, since the server is about to close this one.
	putsStopped bool

	producers map[*Producer]struct{}
	feeds     map[wire.Interest]*feed
	reporter  reporter
}

// attach returns a queue's attachment once the queue has been open, with one more user.
func (c *Client) attach(ctx context.Context, queue string, purpose use) (*attachment, error) {
	name, _, err := model.ParseQueueName(queue)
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
	err = a.err
	if err == nil && a.queue.ID == 0 {
		err = a.notReached(ctx)
	}
	if err != nil {
		a.leave()
		return nil, err
	}
	return a, nil
}

func (a *attachment) notReached(ctx context.Context) error {
	if outage := a.client.Outage(); outage != nil {
		return unreachable(ctx.Err(), "the primary of %s cannot be reached: %v", a.name, outage)
	}
	said := ""
	if a.waitingOn != nil && a.putOff != "" {
		said = " (the server last said: " + a.putOff + ")"
	}
	return unreachable(ctx.Err(), "the primary of %s cannot be reached; a majority of its copies may be down%s: %v", a.name, said, inPlainWords(ctx.Err()))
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
	a.users--
	if a.users == 0 {
		a.fail(ErrClosed)
	}
}

func (a *attachment) removed() {
	a.fail(refusal(model.CodeNotFound, "queue %s has been removed", a.name))
}

func (a *attachment) consumers() (all []*Consumer) {
	for _, g := range a.reporter.groups {
		if own, ok := g.(*consumerGroup); ok && own == own.consumer.current() {
			all = append(all, own.consumer)
		}
	}
	return all
}

// fail ends the attachment and all its users.
func (a *attachment) fail(reason error) {
	if a.err != nil {
		return
	}
	a.err = reason
	if a.queue.ID == 0 {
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

// use is what a queue is opened for.
type use bool

const toPut, toGet use = true, false

// checkGrant spares the broker a request that it would refuse, and the user a queue made for nothing.
func (c *Client) checkGrant(queue string, purpose use) error {
	if c.token.Role != auth.RoleClient {
		return nil
	}
	grants := model.Grants{Put: c.token.Put, Get: c.token.Get}
	refused := grants.RefusePut(queue)
	if purpose == toGet {
		refused = grants.RefuseGet(queue, c.inbox.secretOf(queue))
	}
	if refused != nil {
		return publicError(refused)
	}
	return nil
}
