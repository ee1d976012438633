package driver

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/topic"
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
	// mayPut and putTopics are what the connection's own token may put, and scope stands for what it may get.
	mayPut    bool
	putTopics topic.Set
	scope     string
	// endedByToken counts the new tokens that have ended the subscribers of a stream or a state queue.
	endedByToken int
	// waiters has a channel for each report whose confirmation somebody waits for. The report 0 stands for the queue becoming known.
	waiters map[uint64]chan struct{}
	// users counts all who have joined. closers has those of them that the connection's Close must close.
	users   int
	closers map[closer]struct{}
	// feeds is nil until the first Listen.
	feeds        interface{ broadcast(*wire.Deliver) }
	multiplexers int
	pushGroups   map[wire.Interest]*pushGroup
	// streamFeeds takes the place of feeds for a stream or a state queue. afterFrame is what they must do when the core has handled a frame.
	streamFeeds interface{ endSpan() }
	afterFrame  []func()
}

// purpose is what a queue is opened for.
type purpose uint8

const (
	toPut purpose = iota
	toGet
	toConsume
)

// checkGrant returns a queue's whole name, if the grants allow the purpose. The secret is that of the connection's own reply queue.
func (c *Conn) checkGrant(queue, secret string, use purpose) (name string, err error) {
	name, _, err = model.ParseQueueName(queue)
	grants := c.grants.Load()
	if err != nil || grants == nil {
		return name, leaf.FromModel(err)
	}
	var refused *model.Error
	switch use {
	case toPut:
		_, refused = grants.PutTopics(name)
	case toGet:
		_, refused = grants.GetTopics(name, secret)
	case toConsume:
		refused = grants.RefuseConsume(name, secret)
	}
	if refused != nil {
		return "", leaf.FromModel(refused)
	}
	return name, nil
}

// HasAllTopics reports false if the connection's own token is granted only some topics of the queue with that whole name.
func (c *Conn) HasAllTopics(name string) bool {
	grants := c.grants.Load()
	if grants == nil {
		return true
	}
	granted, _ := grants.GetTopics(name, "")
	return granted.IsAll()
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
	a := &attachment{conn: c, name: name, born: time.Now(), waiters: map[uint64]chan struct{}{}, closers: map[closer]struct{}{}}
	a.setGrants(c.grants.Load())
	a.core = leaf.New(a, name, secret, c.timeout())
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
	err := a.core.Handle(frame)
	if a.streamFeeds != nil {
		a.streamFeeds.endSpan()
		for _, do := range a.afterFrame {
			do()
		}
		a.afterFrame = nil
	}
	return err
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
	if a.waiters[seq] == nil {
		a.waiters[seq] = make(chan struct{})
	}
	a.awaitUnlocked(ctx, a.waiters[seq])
}

// awaitUnlocked is awaitDone, and releases the mutex meanwhile.
func (a *attachment) awaitUnlocked(ctx context.Context, done <-chan struct{}) bool {
	a.mu.Unlock()
	defer a.mu.Lock()
	return awaitDone(ctx, done)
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

// closePatience bounds a Close that cannot reach the primary.
const closePatience = 10 * time.Second

// closer is a user of an attachment. It closes in two steps, so that a connection can wait for all its users at once.
type closer interface {
	// beginClosing is called with the attachment's mutex held, and may be called again.
	beginClosing() awaitClose
}

// awaitClose waits until a close that has begun is confirmed. It is called without the attachment's mutex.
type awaitClose func(context.Context) error

// shared lets any number of goroutines wait for one close, and gives them all its result.
// They wait on a channel, because a wait on a sync.Once would stop the clock of a test that runs under testing/synctest.
func shared(await awaitClose) awaitClose {
	var begun atomic.Bool
	var err error
	done := make(chan struct{})
	return func(ctx context.Context) error {
		if !begun.Swap(true) {
			err = await(ctx)
			close(done)
		}
		<-done
		return err
	}
}

// beginClosingAll starts to close every user, and returns what waits for each.
func (a *attachment) beginClosingAll() (waits []awaitClose) {
	for user := range a.closers {
		// A consumer that the primary has refused has nothing more to wait for, and keeps that refusal as its error.
		if s, ok := user.(*Consumer); ok && !s.core.Attached() {
			continue
		}
		waits = append(waits, user.beginClosing())
	}
	return waits
}

// closeUser closes one user of the attachment, and waits so long for the primary to confirm what it has said.
func (a *attachment) closeUser(user closer, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	a.mu.Lock()
	wait := user.beginClosing()
	a.mu.Unlock()
	return wait(ctx)
}

// remove ends a user's share in the attachment.
func (a *attachment) remove(user closer) {
	delete(a.closers, user)
	a.leave()
}

// The rest makes an attachment its core's leaf.Host. The core calls these methods with the mutex held.

func (a *attachment) Now() time.Duration { return time.Since(a.born) }

func (a *attachment) Random() uint64 { return rand.Uint64() }

func (a *attachment) WakeAt(at time.Duration) {
	if a.timer != nil {
		a.timer.Reset(at - a.Now())
		return
	}
	a.timer = time.AfterFunc(at-a.Now(), func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.core.Tick()
	})
}

func (a *attachment) NewChannel() (leaf.Link, wire.Channel) {
	c := a.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil || c.renewing {
		return nil, 0
	}
	c.lastChannel++
	c.channels[c.lastChannel] = a
	return c.link, c.lastChannel
}

func (a *attachment) ChannelClosed(channel wire.Channel) {
	a.conn.mu.Lock()
	defer a.conn.mu.Unlock()
	delete(a.conn.channels, channel)
}

func (a *attachment) Changed() {
	ended := a.core.Err() != nil
	for seq, done := range a.waiters {
		if ended || seq <= a.core.Confirmed() {
			close(done)
			delete(a.waiters, seq)
		}
	}
	if !ended {
		return
	}
	if a.timer != nil {
		a.timer.Stop()
	}
	a.conn.mu.Lock()
	defer a.conn.mu.Unlock()
	delete(a.conn.attachments, a.name)
}

func (a *attachment) Broadcast(d *wire.Deliver) {
	if a.multiplexers > 0 {
		a.multiplex(d)
	}
	if len(a.pushGroups) > 0 {
		a.push(d)
	}
	if a.feeds != nil {
		a.feeds.broadcast(d)
	}
}
