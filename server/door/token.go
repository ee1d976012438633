package door

import (
	"container/list"
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// partingTime is how long the holder of a token that has ended may take over what was already on its way to it.
const partingTime = 2 * time.Second

// Token is a token that the server has accepted. All its users share one Token, at every door.
type Token struct {
	broker *Broker
	key    digest
	caller auth.Caller
	// user is nil unless the token is an end user's.
	user *user
	// life ends, with the reason as its cause, when the token is no longer good.
	life context.Context
	end  context.CancelCauseFunc

	// The Broker's mutex guards the rest. expiry is nil if the token never expires.
	expiry *time.Timer
	// holders counts the calls of Admit and Keep that are yet to be undone. While there are none, unused is its place in the Broker's list.
	holders int
	unused  *list.Element
}

// Context ends when the token expires or is revoked. The door must then close all that it has opened through the Token.
func (t *Token) Context() context.Context { return t.life }

// WhenEnded calls end when the token ends, unless forget is called first. It calls cut a little later, so that a holder
// who reads slowly or not at all cannot keep its connection. That may have closed by then.
func (t *Token) WhenEnded(end, cut func()) (forget func() bool) {
	return context.AfterFunc(t.life, func() {
		end()
		time.AfterFunc(partingTime, cut)
	})
}

// Err is why the token has ended, or nil.
func (t *Token) Err() error { return context.Cause(t.life) }

// Lasting returns the token in a form that never ends, for a connection that outlasts it while it fetches another.
// The door must watch the original, and only that may be kept or released.
func (t *Token) Lasting() *Token {
	return &Token{broker: t.broker, key: t.key, caller: t.caller, user: t.user, life: context.Background()}
}

// Borrow is how a door puts. It lends a producer, as [driver.Conn.Borrow] does, if the token may put to the queue.
// Only tokens with the same Owner have the producer meanwhile.
func (t *Token) Borrow(ctx context.Context, queue string, options driver.ProducerOptions) (p *driver.PooledProducer, fresh bool, err error) {
	conn, err := t.connectToPut(ctx, queue)
	if err != nil {
		return nil, false, err
	}
	return conn.Borrow(ctx, t.Owner(), queue, options)
}

// connectToPut checks the grant first, since opening a queue makes it if it is new.
func (t *Token) connectToPut(ctx context.Context, queue string) (*driver.Conn, error) {
	if err := t.CheckPut(queue); err != nil {
		return nil, err
	}
	return t.connectFor(ctx, queue)
}

// connectToGet, like connectToPut, checks the grant first, since opening a queue makes it if it is new.
func (t *Token) connectToGet(ctx context.Context, queue string) (*driver.Conn, error) {
	if err := t.CheckGet(queue); err != nil {
		return nil, err
	}
	return t.connectFor(ctx, queue)
}

// Poller is how a door consumes stored messages. It is [driver.Conn.Poller], if the token may consume from the queue.
func (t *Token) Poller(ctx context.Context, queue string, options leaf.ConsumerOptions, since time.Time) (*driver.Poller, error) {
	if err := t.CheckConsume(queue, ""); err != nil {
		return nil, err
	}
	conn, err := t.connectToGet(ctx, queue)
	if err != nil {
		return nil, err
	}
	return conn.Poller(ctx, queue, options, since)
}

// Listen is [driver.Conn.Listen], for the topics that the token is granted.
func (t *Token) Listen(ctx context.Context, queue string, options driver.ListenOptions) (driver.Subscriber[driver.Event], error) {
	if err := t.Narrow(queue, &options); err != nil {
		return nil, err
	}
	conn, err := t.connectToGet(ctx, queue)
	if err != nil {
		return nil, err
	}
	return conn.Listen(ctx, queue, options)
}

// Follower is [driver.Conn.Follower], if the token may read the queue. It may be shared as a multiplexer may.
func (t *Token) Follower(ctx context.Context, queue string, receiver driver.StreamReceiver) (*driver.Follower, error) {
	conn, err := t.connectToGet(ctx, queue)
	if err != nil {
		return nil, err
	}
	return conn.Follower(ctx, queue, receiver)
}

// Multiplexer is [driver.Conn.Multiplexer], if the token may read the queue. A door may share one multiplexer among the tokens
// that have each been allowed to open it.
func (t *Token) Multiplexer(ctx context.Context, queue string, receiver driver.Receiver) (*driver.Multiplexer, error) {
	// Whoever may use a stream may make its roster.
	conn, err := t.connectToGet(ctx, model.GrantingQueue(queue))
	if err != nil {
		return nil, err
	}
	return conn.Multiplexer(ctx, queue, receiver)
}

// Census is [driver.Multiplexer.Census], asked in the token's name. The node that answers checks the token itself.
func (t *Token) Census(ctx context.Context, multiplexer *driver.Multiplexer, method string, query wire.CensusQuery) (wire.Census, error) {
	return multiplexer.Census(ctx, method, t.caller.Token, query)
}
