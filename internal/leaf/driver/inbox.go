package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// removalPatience bounds the removal of a reply queue. It is short, since the broker deletes one that is left behind.
const removalPatience = 2 * time.Second

// inbox gives a connection its reply queue: one at the first request, and another if the broker deletes that.
// It serves only requests and their replies. Consumers take their messages in take.go.
type inbox struct {
	conn *Conn
	// making has a value while somebody makes a queue. It is a lock that a context can give up waiting for.
	making  chan struct{}
	present atomic.Pointer[replyQueue]
}

// expect starts a request.
func (in *inbox) expect(ctx context.Context) (*awaitedReplies, error) {
	for {
		q := in.present.Load()
		if q != nil {
			// A client that is cut off may have lost its queue, and must not name it in a request before it knows.
			err := q.consumer.awaitPath(ctx)
			if err == nil {
				return q.expect(), nil
			}
			if !errors.Is(err, leaf.ErrNotFound) && !errors.Is(err, leaf.ErrKicked) {
				return nil, err
			}
		}
		if err := in.replace(ctx, q); err != nil {
			return nil, err
		}
	}
}

// awaitPath waits until the consumer is live, and returns an error if it has ended or ctx ends.
func (s *Consumer) awaitPath(ctx context.Context) error {
	a := s.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.core.Live() && s.core.Err() == nil {
		a.await(ctx, s.core.Announce().Seq)
	}
	if err := cmp.Or(s.core.Failure(), s.core.Err()); err != nil {
		return err
	}
	if !a.core.Live() && ctx.Err() != nil {
		return a.notReached(ctx)
	}
	return nil
}

// replace makes a reply queue in place of one that has gone, or of none, unless another request has just done so.
func (in *inbox) replace(ctx context.Context, gone *replyQueue) error {
	select {
	case in.making <- struct{}{}:
		defer func() { <-in.making }()
	case <-ctx.Done():
		return leaf.Unreachable(ctx.Err(), "the queue for replies was not made in time: %v", leaf.InPlainWords(ctx.Err()))
	}
	if in.present.Load() != gone {
		return nil
	}
	secret := rand.Text()
	q := &replyQueue{name: model.ReplyQueueOf(secret), secret: secret, dispatched: make(chan struct{}), requests: map[string]*awaitedReplies{}}
	if _, err := q.consumer.open(ctx, in.conn, q.name, secret, leaf.ConsumerOptions{}, time.Time{}, (*consumerHandler)(&q.consumer)); err != nil {
		return err
	}
	in.present.Store(q)
	go q.dispatch()
	return nil
}

// close ends the requests, and removes the queue if the cluster can be reached.
func (in *inbox) close(ctx context.Context) {
	q := in.present.Load()
	if q == nil {
		return
	}
	live := q.consumer.Live()
	q.abandon()
	<-q.dispatched
	if live {
		ctx, cancel := context.WithTimeout(ctx, removalPatience)
		defer cancel()
		_, _ = Call[struct{}](ctx, in.conn, wire.MethodReplyQueueRm, wire.OwnReplyQueue{Name: q.name, Secret: q.secret})
	}
}
