package ws

import (
	"context"
	"errors"
	"sync"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/door"
)

// listener is a subscription to a broadcast, a stream or a state queue. It is the driver.Sink of its subscriber, in sink.go.
type listener struct {
	conn  *conn
	id    uint64
	queue string
	// topic and filter are what the client has asked for.
	topic, filter   string
	paced, coherent bool
	// whole refuses a token that is granted only some of the queue's topics.
	whole bool

	mu sync.Mutex
	// granted is what the token has made of the request.
	granted selection
	// opening is nil but while a subscriber is being opened. subscriber is nil until that has its place.
	opening    *opening
	subscriber *driver.PushSubscriber
	// from is where the next subscriber starts. It is zero while there is one.
	from   driver.From
	closed bool
	// mode is empty until the first subscriber has its place.
	mode model.Mode
	// live and next are what the client was last told: next is the offset of its cursor.
	live bool
	next uint64

	pacing pacing
	// lease is nil unless the listener is coherent.
	lease *lease
}

// selection is the messages that a listener gets.
type selection struct{ topic, filter, scope string }

type opening struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (c *conn) listen(r *request) error {
	r.need("id", "queue")
	l := &listener{conn: c, id: r.id, queue: r.text("queue"), topic: r.text("topic"), filter: r.text("filter"),
		coherent: r.flag("coherent"), paced: r.flag("paced"), whole: r.flag("whole"), from: r.from()}
	if l.coherent {
		l.paced, l.lease = true, new(lease)
	}
	if !c.checkUnused(r.id) {
		return nil
	}
	if err := r.check(); err != nil {
		return err
	}
	options, err := l.narrow(c.user.token)
	if err == nil {
		err = c.add(l)
	}
	if err == nil {
		l.open(c.user.token, options)
	}
	return err
}

func (l *listener) number() uint64 { return l.id }

func (l *listener) narrow(token *door.Token) (driver.ListenOptions, error) {
	options := driver.ListenOptions{Topic: l.topic, Filter: l.filter, Coherent: l.coherent}
	err := token.Narrow(l.queue, &options)
	if err == nil && l.whole && options.Scope != "" {
		err = door.Refuse(door.CodeForbidden, "the token is granted only some topics of %s, so a cache would miss invalidations: it needs the grant %[1]s", l.queue)
	}
	return options, err
}

// open begins to give the listener a subscriber.
func (l *listener) open(token *door.Token, options driver.ListenOptions) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	c := l.conn
	options.From = l.from
	l.granted = selection{options.Topic, options.Filter, options.Scope}
	ctx, cancel := context.WithTimeout(context.Background(), brokerPatience)
	o := &opening{cancel, make(chan struct{})}
	l.opening = o
	c.tasks.Go(func() {
		err := token.Push(ctx, l.queue, options, l)
		detached := errors.Is(ctx.Err(), context.Canceled)
		cancel()
		l.mu.Lock()
		l.opening = nil
		l.mu.Unlock()
		close(o.done)
		if err != nil && !detached {
			c.endSubscription(l, l.id, err)
		}
	})
}

// detach closes the subscriber, and keeps its place for the next one. Nothing is sent for it afterwards.
func (l *listener) detach() {
	l.mu.Lock()
	o := l.opening
	l.mu.Unlock()
	if o != nil {
		o.cancel()
		<-o.done
	}
	l.mu.Lock()
	subscriber, hold := l.subscriber, l.lease.end()
	l.subscriber = nil
	l.mu.Unlock()
	if subscriber == nil {
		return
	}
	at := subscriber.Close(hold)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mode.Followed() {
		l.from = driver.From{Cursor: new(l.cursorText(at))}
	}
}

// recheck moves the listener to a new subscriber if it is now granted other topics.
func (l *listener) recheck(token *door.Token) error {
	options, err := l.narrow(token)
	l.mu.Lock()
	// One that is being opened would fail if the old token ended meanwhile.
	same := l.granted == selection{options.Topic, options.Filter, options.Scope} && l.subscriber != nil
	l.mu.Unlock()
	if err != nil || same {
		return err
	}
	l.detach()
	l.Live(false, leaf.Cursor{})
	l.open(token, options)
	return nil
}

func (l *listener) close(_ ending, closed func(error)) {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.detach()
	if closed != nil {
		closed(nil)
	}
}

// tellCursor lets a client whose filter matches nothing learn how far it has come.
func (l *listener) tellCursor() {
	l.mu.Lock()
	subscriber, followed := l.subscriber, l.mode.Followed()
	l.mu.Unlock()
	if subscriber != nil && followed {
		subscriber.RepeatLive()
	}
}
