package client

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// inbox gives a client its reply queue: one at the first request, and another if the broker deletes that.
type inbox struct {
	client *Client
	// turn has a value while somebody makes a queue.
	turn chan struct{}
	// making is the one reply queue that opening may make. Any other is somebody's that must exist already.
	making  atomic.Pointer[replyQueue]
	present atomic.Pointer[replyQueue]
}

// mayMake reports whether opening a queue may make it.
func (in *inbox) mayMake(queue string) bool {
	return !model.IsReplyQueue(queue) || in.secretOf(queue) != ""
}

// secretOf is empty unless the queue is the reply queue that is being made.
func (in *inbox) secretOf(queue string) string {
	if q := in.making.Load(); q != nil && q.name == queue {
		return q.secret
	}
	return ""
}

// expect starts a request.
func (in *inbox) expect(ctx context.Context) (*awaitedReplies, error) {
	for {
		q := in.present.Load()
		if q != nil {
			// A client that is cut off may have lost its queue, and must not name it before it knows.
			exists, err := q.consumer.awaitPath(ctx)
			if err != nil {
				return nil, err
			}
			if exists {
				return q.expect(), nil
			}
		}
		if err := in.replace(ctx, q); err != nil {
			return nil, err
		}
	}
}

// awaitPath returns when the consumer is live, or has ended with its queue or by a kick.
func (s *Consumer) awaitPath(ctx context.Context) (exists bool, err error) {
	a := s.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.live && s.err == nil && !s.closing() {
		a.await(ctx, s.current().touch())
	}
	switch {
	case errors.Is(s.err, ErrNotFound), errors.Is(s.err, ErrKicked):
		return false, nil
	case s.err != nil:
		return false, s.err
	case s.closing():
		return false, ErrClosed
	case !a.live && ctx.Err() != nil:
		return false, a.notReached(ctx)
	}
	return true, nil
}

func (in *inbox) replace(ctx context.Context, gone *replyQueue) error {
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
	case <-ctx.Done():
		return unreachable(ctx.Err(), "the queue for replies was not made in time: %v", inPlainWords(ctx.Err()))
	}
	if in.present.Load() != gone {
		return nil
	}
	secret := rand.Text()
	q := &replyQueue{name: model.ReplyQueueOf(secret), secret: secret, dispatched: make(chan struct{}), requests: map[string]*awaitedReplies{}}
	in.making.Store(q)
	defer in.making.Store(nil)
	var err error
	if q.consumer, err = in.client.Consumer(ctx, q.name, ConsumerOptions{}); err != nil {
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
		_ = command(ctx, in.client, wire.MethodReplyQueueRm, wire.OwnReplyQueue{Name: q.name, Secret: q.secret})
	}
}
