package driver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// One request takes at most so many replies, and has at most so many bytes of them that its caller has not read.
	maxReplies          = 1 << 17
	maxUnreadReplyBytes = 2 * wire.MaxBodyBytes
)

// removalPatience bounds the removal of a reply queue. It is short, since the broker deletes one that is left behind.
const removalPatience = 2 * time.Second

// inbox gives a connection its reply queue: one at the first request, and another if the broker deletes that.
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
	if _, err := q.consumer.open(ctx, in.conn, q.name, secret, &leaf.ConsumerOptions{}, time.Time{}, &q.consumer); err != nil {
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

// replyQueue hands the messages of a reply queue to the requests that wait for them.
type replyQueue struct {
	name, secret string
	consumer     Consumer
	// dispatched is closed when dispatch has ended.
	dispatched chan struct{}

	mu sync.Mutex
	// err is final.
	err        error
	lastNumber uint64
	requests   map[string]*awaitedReplies
}

// awaitedReplies is a request that is not over. Its queue's mutex guards it.
type awaitedReplies struct {
	queue           *replyQueue
	number, address string
	changed         chan struct{}

	// marks has those of the replies that have come, so that one which is repeated is dropped.
	marks       map[string]struct{}
	unread      []unreadReply
	unreadBytes int
	err         error
}

type unreadReply struct {
	Message
	size int
}

// abandon closes the consumer without waiting.
func (q *replyQueue) abandon() { _ = q.consumer.attachment.closeUser(&q.consumer, 0) }

// dispatch runs until the consumer ends, and then fails the requests.
func (q *replyQueue) dispatch() {
	defer close(q.dispatched)
	ended := leaf.ErrClosed
	for d, err := range Messages(context.Background(), &q.consumer, func(into *Delivery, from Delivery) { *into = from }) {
		if err != nil {
			ended = err
			break
		}
		q.deliver(d.Message, max(len(d.holding.Encoded), len(d.Body)))
		d.Ack()
	}
	// A queue that has lost its consumer is deleted once nothing is attached to it.
	q.abandon()
	if errors.Is(ended, leaf.ErrNotFound) {
		ended = errors.New("the queue for replies has been deleted, as it is when its client is cut off for 30 s")
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = leaf.Unknown(ended, "no reply can come: %v", ended)
	for _, r := range q.requests {
		r.fail(q.err)
	}
}

func (q *replyQueue) deliver(reply Message, size int) {
	if reply.ReplyTo == nil {
		return
	}
	number, mark, _ := strings.Cut(reply.ReplyTo.text, " ")
	reply.ReplyTo = nil
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.requests[number]
	if r == nil {
		return
	}
	switch _, repeated := r.marks[mark]; {
	case repeated:
	case len(r.marks) == maxReplies:
		r.fail(leaf.Unknown(nil, "the request has had %d replies, which is the limit", maxReplies))
	case len(r.unread) > 0 && r.unreadBytes+size > maxUnreadReplyBytes:
		r.fail(leaf.Unknown(nil, "the request has %d MiB of replies that were not read, which is the limit", maxUnreadReplyBytes>>20))
	default:
		r.marks[mark] = struct{}{}
		r.unread = append(r.unread, unreadReply{reply, size})
		r.unreadBytes += size
		r.wake()
	}
}

func (q *replyQueue) expect() *awaitedReplies {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lastNumber++
	number := strconv.FormatUint(q.lastNumber, 10)
	r := &awaitedReplies{queue: q, number: number, address: q.name + " " + number,
		changed: make(chan struct{}, 1), marks: map[string]struct{}{}, err: q.err}
	q.requests[number] = r
	return r
}

func (r *awaitedReplies) wake() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// fail ends the request. The replies that have come can still be read.
func (r *awaitedReplies) fail(reason error) {
	r.err = reason
	delete(r.queue.requests, r.number)
	r.wake()
}

func (r *awaitedReplies) end() {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	delete(r.queue.requests, r.number)
}

func (r *awaitedReplies) next(ctx context.Context) (Message, error) {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	for len(r.unread) == 0 {
		if r.err != nil {
			return Message{}, r.err
		}
		if err := ctx.Err(); err != nil {
			return Message{}, leaf.Unknown(err, "the request was put, and the wait for a reply has ended: %v", err)
		}
		r.queue.mu.Unlock()
		select {
		case <-r.changed:
		case <-ctx.Done():
		}
		r.queue.mu.Lock()
	}
	reply := r.unread[0]
	r.unread[0] = unreadReply{}
	r.unread = r.unread[1:]
	r.unreadBytes -= reply.size
	return reply.Message, nil
}
