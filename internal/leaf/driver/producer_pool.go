package driver

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
)

const (
	// maxPooledProducers bounds the pool. Only producers that a put is waiting on can exceed it.
	maxPooledProducers = 1024
	// pooledProducerLife is how long an unused one stays, and keeps its queue from being idle.
	pooledProducerLife = 10 * time.Second
)

// errQueueRemoved marks a put that was on its way when its queue went.
var errQueueRemoved = errors.New("the queue has been removed")

// producerPool has the producers for a connection's requests and replies, one for each queue that was lately put to.
type producerPool struct {
	conn *Conn

	// mu is never held with another.
	mu      sync.Mutex
	byQueue map[string]*pooledProducer
}

type pooledProducer struct {
	*Producer
	users    int
	lastUsed time.Time
}

func (pool *producerPool) put(ctx context.Context, queue string, m *Message) (Receipt, error) {
	for {
		p, fresh, err := pool.borrow(ctx, queue)
		if err != nil {
			return Receipt{}, err
		}
		receipt, err := p.Put(ctx, m)
		var ended error
		if err != nil {
			ended = p.ended()
		}
		pool.giveBack(queue, p, ended != nil)
		switch {
		case !errors.Is(ended, leaf.ErrNotFound):
			return receipt, err
		case errors.Is(err, leaf.ErrOutcomeUnknown):
			return receipt, leaf.NewError(err.Error(), err, errQueueRemoved)
		case fresh:
			return receipt, ended
		}
		// The queue was removed while its producer was in the pool, and the name may mean a new queue now.
	}
}

// borrow returns the queue's producer, and whether it had to be opened for this call.
func (pool *producerPool) borrow(ctx context.Context, queue string) (p *pooledProducer, fresh bool, err error) {
	pool.mu.Lock()
	p = pool.byQueue[queue]
	if p != nil {
		p.users++
	}
	pool.mu.Unlock()
	if p != nil {
		return p, false, nil
	}
	opened, err := pool.conn.Producer(ctx, queue, ProducerOptions{NoFlush: true})
	if err != nil {
		return nil, false, err
	}
	spare := opened
	pool.mu.Lock()
	p = pool.byQueue[queue]
	if p == nil {
		spare = pool.makeRoom()
		p = &pooledProducer{Producer: opened}
		pool.byQueue[queue] = p
	}
	p.users++
	pool.mu.Unlock()
	if spare != nil {
		spare.Abandon()
	}
	return p, p.Producer == opened, nil
}

// makeRoom takes out the producer that has been unused for longest, if the pool is full.
func (pool *producerPool) makeRoom() *Producer {
	if len(pool.byQueue) < maxPooledProducers {
		return nil
	}
	var oldest *pooledProducer
	for _, p := range pool.byQueue {
		if p.users == 0 && (oldest == nil || p.lastUsed.Before(oldest.lastUsed)) {
			oldest = p
		}
	}
	if oldest == nil {
		return nil
	}
	delete(pool.byQueue, oldest.attachment.name)
	return oldest.Producer
}

func (pool *producerPool) giveBack(queue string, p *pooledProducer, ended bool) {
	pool.mu.Lock()
	p.users--
	p.lastUsed = time.Now()
	if ended && pool.byQueue[queue] == p {
		delete(pool.byQueue, queue)
	}
	pool.mu.Unlock()
	if ended {
		p.Abandon()
	}
}

// closeUnusedSince closes the producers that nobody has used since a time.
func (pool *producerPool) closeUnusedSince(since time.Time) {
	var unused []*pooledProducer
	pool.mu.Lock()
	for queue, p := range pool.byQueue {
		if p.users == 0 && !p.lastUsed.After(since) {
			unused = append(unused, p)
			delete(pool.byQueue, queue)
		}
	}
	pool.mu.Unlock()
	for _, p := range unused {
		p.Abandon()
	}
}

// ended is Err, but prefers the end of the attachment, which is what tells that the queue has gone.
func (p *Producer) ended() error {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return cmp.Or(p.attachment.core.Err(), p.core.Err())
}
