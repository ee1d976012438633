package driver

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// attachment is a leaf.Attachment that goroutines can share and wait on. It ends when its last user leaves.
type attachment struct {
	conn *Conn
	name string
	// born is the moment from which the core's time counts.
	born time.Time

	// mu guards the rest, and the state of all the attachment's users.
	mu    sync.Mutex
	core  *leaf.Attachment
	timer *time.Timer
	// waiters has those who wait for a report to be confirmed. The report 0 stands for the queue becoming known.
	waiters []waiter
	// users counts all who have joined. closers has those of them that the connection's Close must close.
	users   int
	closers map[closer]struct{}
	// feeds is nil until the first Listen.
	feeds        interface{ broadcast(*wire.Deliver) }
	multiplexers int
}

type waiter struct {
	seq  uint64
	done chan struct{}
}

// purpose is what a queue is opened for.
type purpose bool

const toPut, toGet purpose = true, false

// checkGrant returns a queue's whole name, if the grants allow the purpose. The secret is that of the connection's own reply queue.
func (c *Conn) checkGrant(queue, secret string, use purpose) (name string, err error) {
	name, _, err = model.ParseQueueName(queue)
	if err != nil {
		return "", leaf.FromModel(err)
	}
	if c.config.Grants == nil {
		return name, nil
	}
	refused := c.config.Grants.RefusePut(name)
	if use == toGet {
		refused = c.config.Grants.RefuseGet(name, secret)
	}
	if refused != nil {
		return "", leaf.FromModel(refused)
	}
	return name, nil
}

// attach joins a queue's attachment, waits until the queue is known, and calls open with the mutex held.
// If open succeeds, what it has made is a user of the attachment, and must leave in the end.
func attach[User any](ctx context.Context, c *Conn, queue, secret string, use purpose, open func(*attachment) (*User, error)) (*User, error) {
	name, err := c.checkGrant(queue, secret, use)
	if err != nil {
		return nil, err
	}
	a, err := c.lockAttachment(name, secret)
	if err != nil {
		return nil, err
	}
	defer a.mu.Unlock()
	a.users++
	a.core.Open()
	if a.core.Queue().ID == 0 {
		a.wait(ctx, 0)
	}
	var user *User
	switch {
	case a.core.Err() != nil:
		err = a.core.Err()
	case a.core.Queue().ID == 0:
		err = a.notReached(ctx)
	default:
		user, err = open(a)
	}
	if err != nil {
		a.leave()
		return nil, err
	}
	return user, nil
}

// lockAttachment returns a queue's attachment, with its mutex held. It makes one if there is none.
func (c *Conn) lockAttachment(name, secret string) (*attachment, error) {
	for {
		c.mu.Lock()
		a, err := c.attachments[name], c.err
		if a == nil && err == nil {
			a = newAttachment(c, name, secret)
			c.attachments[name] = a
		}
		c.mu.Unlock()
		if err != nil {
			return nil, err
		}
		a.mu.Lock()
		if a.core.Err() == nil {
			return a, nil
		}
		// It has ended just now, and so is no longer in the table.
		a.mu.Unlock()
	}
}

func newAttachment(c *Conn, name, secret string) *attachment {
	a := &attachment{conn: c, name: name, born: time.Now(), closers: map[closer]struct{}{}}
	a.core = leaf.New((*host)(a), name, secret, c.timeout())
	return a
}

func (a *attachment) leave() {
	a.users--
	if a.users == 0 {
		a.core.End(leaf.ErrClosed)
	}
}

func (a *attachment) handle(frame wire.ChannelFrame) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.core.Handle(frame)
}

// await reports whether a report was confirmed before ctx or the attachment ended. It releases the mutex meanwhile.
func (a *attachment) await(ctx context.Context, seq uint64) bool {
	if a.core.Confirmed() < seq && a.core.Err() == nil {
		a.core.Expect(seq)
		a.wait(ctx, seq)
	}
	return a.core.Confirmed() >= seq
}

func (a *attachment) wait(ctx context.Context, seq uint64) {
	at := slices.IndexFunc(a.waiters, func(w waiter) bool { return w.seq == seq })
	if at < 0 {
		at = len(a.waiters)
		a.waiters = append(a.waiters, waiter{seq, make(chan struct{})})
	}
	done := a.waiters[at].done
	a.mu.Unlock()
	defer a.mu.Lock()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// notReached is the error for a wait for the primary that ctx has ended.
func (a *attachment) notReached(ctx context.Context) error {
	if outage := a.conn.Outage(); outage != nil {
		return leaf.Unreachable(ctx.Err(), "the primary of %s cannot be reached: %v", a.name, outage)
	}
	said := a.core.LastAnswer()
	if said != "" {
		said = " (the server last said: " + said + ")"
	}
	return leaf.Unreachable(ctx.Err(), "the primary of %s cannot be reached; a majority of its copies may be down%s: %v", a.name, said, leaf.InPlainWords(ctx.Err()))
}
