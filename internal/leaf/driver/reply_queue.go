package driver

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// One request takes at most so many replies, and has at most so many bytes of them that its caller has not read.
	maxReplies          = 1 << 17
	maxUnreadReplyBytes = 2 * wire.MaxBodyBytes
)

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
	for d, err := range Messages(context.Background(), &q.consumer, assign[Delivery]) {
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
