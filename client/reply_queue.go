package client

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// One request takes at most so many replies, and has at most so many bytes of them that its caller has not read.
	maxReplies          = 1 << 17
	maxUnreadReplyBytes = 2 * wire.MaxBodyBytes
	// removalPatience is short, since the broker deletes a reply queue that is left behind.
	removalPatience = 2 * time.Second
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

// replyQueue hands the messages of a reply queue to the requests that wait for them.
type replyQueue struct {
	name, secret string
	consumer     *Consumer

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

	marks       map[string]struct{}
	unread      []unreadReply
	unreadBytes int
	err         error
}

type unreadReply struct {
	Message
	size int
}

// mayMake reports whether opening a queue may make it.
func (in *inbox) mayMake(queue string) bool {
	return !wire.IsReplyQueue(queue) || in.secretOf(queue) != ""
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
		return unreachable(ctx.Err(), "the queue for replies was not made in time: %v", ctx.Err())
	}
	if in.present.Load() != gone {
		return nil
	}
	secret := rand.Text()
	q := &replyQueue{name: wire.ReplyQueueOf(secret), secret: secret, requests: map[string]*awaitedReplies{}}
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
	if q.consumer.attachment.abandonUser(q.consumer.beginClosing); live {
		ctx, cancel := context.WithTimeout(ctx, removalPatience)
		defer cancel()
		_, _ = call[struct{}](ctx, in.client, wire.MethodReplyQueueRm, wire.OwnReplyQueue{Name: q.name, Secret: q.secret})
	}
}

func (q *replyQueue) dispatch() {
	ended := ErrClosed
	for d, err := range q.consumer.Messages(context.Background()) {
		if err != nil {
			ended = err
			break
		}
		q.deliver(d.Message, max(len(d.encoded), len(d.Body)))
		d.Ack()
	}
	// A queue that has lost its consumer is deleted once nothing is attached to it.
	q.consumer.attachment.abandonUser(q.consumer.beginClosing)
	if errors.Is(ended, ErrNotFound) {
		ended = errors.New("the queue for replies has been deleted, as it is when its client is cut off for 30 s")
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = unknown(ended, "no reply can come: %v", ended)
	for _, r := range q.requests {
		r.fail(q.err)
	}
}

func (q *replyQueue) deliver(reply Message, size int) {
	if reply.route == nil {
		return
	}
	number, mark, _ := strings.Cut(reply.route.text, " ")
	reply.route = nil
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.requests[number]
	if r == nil {
		return
	}
	switch _, repeated := r.marks[mark]; {
	case repeated:
	case len(r.marks) == maxReplies:
		r.fail(unknown(nil, "the request has had %d replies, which is the limit", maxReplies))
	case len(r.unread) > 0 && r.unreadBytes+size > maxUnreadReplyBytes:
		r.fail(unknown(nil, "the request has %d MiB of replies that were not read, which is the limit", maxUnreadReplyBytes>>20))
	default:
		r.marks[mark], r.unread, r.unreadBytes = struct{}{}, append(r.unread, unreadReply{reply, size}), r.unreadBytes+size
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

// fail leaves the replies that have come to be read.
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
			return Message{}, unknown(err, "the request was put, and the wait for a reply has ended: %v", err)
		}
		r.queue.mu.Unlock()
		select {
		case <-r.changed:
		case <-ctx.Done():
		}
		r.queue.mu.Lock()
	}
	reply := r.unread[0]
	r.unread[0], r.unread, r.unreadBytes = unreadReply{}, r.unread[1:], r.unreadBytes-reply.size
	return reply.Message, nil
}
