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
	// maxPooledProducers bounds the producers that have no owner. Only those that are on loan can exceed it.
	// An owner is a token at a door, and any number of those may be in use, so only pooledProducerLife bounds theirs.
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
	// lendable has the producers that may be lent now, and size counts those without an owner. One with StopAtFailure is missing while it is on loan.
	lendable map[poolKey][]*PooledProducer
	size     int
	// retired has the producers that unlock will close.
	retired []*PooledProducer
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
	p = c.producers.share(p)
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
	pool := &p.attachment.conn.producers
	pool.mu.Lock()
	defer pool.unlock()
	p.borrowers--
	p.lastUsed = time.Now()
	if !usable {
		pool.retire(p)
	} else if p.key.options.StopAtFailure {
		pool.add(p)
	}
}

// retire takes producers out of the pool for good.
func (pool *producerPool) retire(producers ...*PooledProducer) {
	for _, p := range producers {
		pool.remove(p)
	}
	pool.retired = append(pool.retired, producers...)
}

// unlock releases the mutex, and then closes the retired producers without waiting for their receipts.
func (pool *producerPool) unlock() {
	retired := pool.retired
	pool.retired = nil
	pool.mu.Unlock()
	for _, p := range retired {
		p.Abandon()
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

// share adds a producer that has just been opened, unless another borrower was quicker. It returns the one to use.
func (pool *producerPool) share(opened *PooledProducer) *PooledProducer {
	pool.mu.Lock()
	defer pool.unlock()
	if alike := pool.lendable[opened.key]; len(alike) > 0 {
		pool.retire(opened)
		alike[0].borrowers++
		return alike[0]
	}
	pool.add(opened)
	return opened
}

func (pool *producerPool) add(p *PooledProducer) {
	if p.key.owner == nil {
		pool.makeRoom()
		pool.size++
	}
	pool.lendable[p.key] = append(pool.lendable[p.key], p)
}

// makeRoom retires the producer without an owner that has been unused for longest, if the pool is full.
func (pool *producerPool) makeRoom() {
	if pool.size < maxPooledProducers {
		return
	}
	unused := slices.DeleteFunc(pool.unusedSince(time.Now()), func(p *PooledProducer) bool { return p.key.owner != nil })
	if len(unused) > 0 {
		pool.retire(slices.MinFunc(unused, func(a, b *PooledProducer) int { return a.lastUsed.Compare(b.lastUsed) }))
	}
}

// remove does nothing if the producer is not listed.
func (pool *producerPool) remove(p *PooledProducer) {
	alike := pool.lendable[p.key]
	at := slices.Index(alike, p)
	if at < 0 {
		return
	}
	if p.key.owner == nil {
		pool.size--
	}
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
	defer pool.unlock()
	pool.retire(pool.unusedSince(since)...)
}

// put puts a request or a reply through the pool.
func (c *Conn) put(ctx context.Context, owner any, queue string, m *Message) (Receipt, error) {
	for {
		p, fresh, err := c.Borrow(ctx, owner, queue, ProducerOptions{})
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
