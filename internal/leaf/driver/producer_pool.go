package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
)

const (
	// maxPooledProducers bounds the pool. Only producers that are on loan can exceed it.
	maxPooledProducers = 1024
	// pooledProducerLife is how long an unused one stays, and keeps its queue from being idle.
	pooledProducerLife = 10 * time.Second
)

// errQueueRemoved marks a put that was on its way when its queue went.
var errQueueRemoved = errors.New("the queue has been removed")

// PooledProducer is a producer on loan from its connection's pool. Its borrower calls Return, and not Close.
type PooledProducer struct {
	*Producer
	key poolKey

	// The pool's mutex guards the rest.
	borrowers int
	lastUsed  time.Time
}

// poolKey is what a producer must match to be lent.
type poolKey struct {
	queue   string
	options ProducerOptions
	// owner is nil for a producer with StopAtFailure, which anybody may have while nobody else does.
	owner any
}

// producerPool keeps producers between uses, since a partition remembers each new one for minutes.
// It serves a client's requests and replies, and all puts of a server's doors.
type producerPool struct {
	// mu is never held with another, so one busy queue holds up no other.
	mu sync.Mutex
	// lendable has the producers that may be lent now, and size counts them. One with StopAtFailure is missing while it is on loan.
	lendable map[poolKey][]*PooledProducer
	size     int
}

// Borrow returns a producer from the pool, or else opens a fresh one. Its options always have NoFlush.
//
// When the broker refuses a put, it also refuses those behind it in the same producer. So only borrowers that give the same
// owner, which must be comparable, share a producer and its batches. With StopAtFailure a borrower has it alone.
//
// A producer that is not fresh may have ended, as when its queue was removed. Return it then, and borrow another.
func (c *Conn) Borrow(ctx context.Context, owner any, queue string, options ProducerOptions) (p *PooledProducer, fresh bool, err error) {
	options.NoFlush = true
	key := poolKey{queue: queue, options: options}
	if !options.StopAtFailure {
		key.owner = owner
	}
	if p := c.producers.lend(key); p != nil {
		return p, false, nil
	}
	opened, err := c.Producer(ctx, queue, options)
	if err != nil {
		return nil, false, err
	}
	p = &PooledProducer{Producer: opened, key: key, borrowers: 1}
	if options.StopAtFailure {
		return p, true, nil
	}
	p, spare := c.producers.share(p)
	if spare != nil {
		spare.Abandon()
	}
	return p, p.Producer == opened, nil
}

// Return ends a loan, and does not block. A shared producer's puts that have no receipt yet go on while it stays in the pool.
func (p *PooledProducer) Return() {
	var usable bool
	if p.key.options.StopAtFailure {
		usable = p.Resume()
	} else {
		usable = p.Err() == nil
	}
	if spare := p.attachment.conn.producers.takeBack(p, usable); spare != nil {
		spare.Abandon()
	}
}

// lend returns nil if the pool has no such producer.
func (pool *producerPool) lend(key poolKey) *PooledProducer {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	alike := pool.lendable[key]
	if len(alike) == 0 {
		return nil
	}
	p := alike[len(alike)-1]
	p.borrowers++
	if key.options.StopAtFailure {
		pool.remove(p)
	}
	return p
}

// share adds a producer that has just been opened, unless another borrower was quicker. It returns the one to use, and any to close.
func (pool *producerPool) share(opened *PooledProducer) (p, spare *PooledProducer) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if alike := pool.lendable[opened.key]; len(alike) > 0 {
		alike[0].borrowers++
		return alike[0], opened
	}
	return opened, pool.add(opened)
}

// takeBack returns a producer to close, or nil.
func (pool *producerPool) takeBack(p *PooledProducer, usable bool) (spare *PooledProducer) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	p.borrowers--
	p.lastUsed = time.Now()
	switch {
	case !usable:
		pool.remove(p)
		return p
	case p.key.options.StopAtFailure:
		return pool.add(p)
	}
	return nil
}

// add lists a producer. If the pool is full, it takes out the one that has been unused for longest, and returns that.
func (pool *producerPool) add(p *PooledProducer) (oldest *PooledProducer) {
	if pool.size >= maxPooledProducers {
		for _, unused := range pool.unusedSince(time.Now()) {
			if oldest == nil || unused.lastUsed.Before(oldest.lastUsed) {
				oldest = unused
			}
		}
	}
	if oldest != nil {
		pool.remove(oldest)
	}
	pool.lendable[p.key] = append(pool.lendable[p.key], p)
	pool.size++
	return oldest
}

// remove does nothing if the producer is not listed.
func (pool *producerPool) remove(p *PooledProducer) {
	alike := pool.lendable[p.key]
	at := slices.Index(alike, p)
	if at < 0 {
		return
	}
	pool.size--
	pool.lendable[p.key] = slices.Delete(alike, at, at+1)
	if len(alike) == 1 {
		delete(pool.lendable, p.key)
	}
}

func (pool *producerPool) unusedSince(since time.Time) (unused []*PooledProducer) {
	for _, alike := range pool.lendable {
		for _, p := range alike {
			if p.borrowers == 0 && !p.lastUsed.After(since) {
				unused = append(unused, p)
			}
		}
	}
	return unused
}

// closeUnusedSince closes the producers that nobody has used since a time.
func (pool *producerPool) closeUnusedSince(since time.Time) {
	pool.mu.Lock()
	unused := pool.unusedSince(since)
	for _, p := range unused {
		pool.remove(p)
	}
	pool.mu.Unlock()
	for _, p := range unused {
		p.Abandon()
	}
}

// put puts a request or a reply through the pool.
func (c *Conn) put(ctx context.Context, queue string, m *Message) (Receipt, error) {
	for {
		p, fresh, err := c.Borrow(ctx, nil, queue, ProducerOptions{})
		if err != nil {
			return Receipt{}, err
		}
		receipt, err := p.Put(ctx, m)
		var ended error
		if err != nil {
			ended = p.ended()
		}
		p.Return()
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

// ended is Err, but prefers the end of the attachment, which is what tells that the queue has gone.
func (p *Producer) ended() error {
	p.attachment.mu.Lock()
	defer p.attachment.mu.Unlock()
	return cmp.Or(p.attachment.core.Err(), p.core.Err())
}
