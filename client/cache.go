package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	defaultCacheEntries = 10_000
	// invalidationTopic keeps an invalidation in a state queue apart from the entries that users have put.
	invalidationTopic = "ramify.invalidate"
)

// CacheOptions tunes a Cache.
type CacheOptions struct {
	_ extensible

	// MaxEntries is about how many values are kept; 0 means 10,000. Those that are least likely to be wanted again make room.
	MaxEntries int
	// MaxAge, unless it is 0, drops a value so long after it was loaded. It bounds the harm of a writer that dies before its Invalidate.
	MaxAge time.Duration
}

// Cache keeps values that are loaded from elsewhere, such as a database, and never serves one whose invalidation has returned.
// A writer first changes the database, and then calls Invalidate, or puts a message with the key and calls [Producer.WaitApplied].
//
// It follows a stream or a state queue as a coherent subscriber, which the caches of one client and queue share.
// A message drops the value of its key. A message without a key, or a gap, drops all.
// While the cache is not live, every Get loads. When it comes back it catches up, and keeps its contents.
// Once it has ended, it is empty and every Get loads: see Err.
type Cache[V any] struct {
	_     extensible
	group *cacheGroup
	// ended is nil until the cache has ended for good.
	ended atomic.Pointer[error]
	load  func(ctx context.Context, key string) (V, error)
	// producer is nil if the token may not put, and mayNotPut then says so.
	producer  *driver.Producer
	mayNotPut error

	// mu is held for every change of values and loads, so that a load cannot store its result after an invalidation has passed.
	// The library applies a change before its call returns, and its own goroutines only remove values.
	mu     sync.Mutex
	values *otter.Cache[string, V]
	// loads has those under way that are attached: a Get may join them, and their results are kept.
	loads map[string]*sharedLoad[V]
}

// NewCache makes an empty cache that follows a stream or a state queue, and makes the queue if it is new. It blocks until
// the cache has its place, or until ctx ends, which gives ErrUnreachable. The token needs the right to put only for Invalidate.
//
// load fetches the present value of a key. It must see all that was written before it was called, so it may not read a replica
// that lags. Goroutines call it at the same time, also for one key.
func NewCache[V any](ctx context.Context, c *Client, queue string, load func(ctx context.Context, key string) (V, error), options CacheOptions) (*Cache[V], error) {
	if load == nil || options.MaxEntries < 0 || options.MaxAge < 0 {
		return nil, leaf.Refusal(model.CodeInvalid, "a cache needs a function that loads, and its MaxEntries and MaxAge may not be negative")
	}
	if !c.conn.HasAllTopics(queue) {
		return nil, leaf.Refusal(model.CodeForbidden, "the token is granted only some topics of %s, so a cache would miss invalidations: it needs the grant %[1]s", queue)
	}
	cache := &Cache[V]{load: load, loads: map[string]*sharedLoad[V]{}}
	storage := otter.Options[string, V]{MaximumSize: cmp.Or(options.MaxEntries, defaultCacheEntries)}
	if options.MaxAge > 0 {
		storage.ExpiryCalculator = otter.ExpiryWriting[string, V](options.MaxAge)
	}
	cache.values = otter.Must(&storage)
	// With NoFlush, each Invalidate hears only of its own put's failure.
	cache.producer, cache.mayNotPut = c.conn.Producer(ctx, queue, driver.ProducerOptions{NoFlush: true})
	err := cache.mayNotPut
	if err == nil || errors.Is(err, ErrForbidden) {
		cache.group, err = c.caches.join(ctx, c, queue, cache)
	}
	if err != nil {
		cache.end(err)
		return nil, err
	}
	return cache, nil
}

// end empties the cache for good. The first reason stays.
func (c *Cache[V]) end(reason error) {
	if !c.ended.CompareAndSwap(nil, &reason) {
		return
	}
	c.drop("")
	c.values.StopAllGoroutines()
	if c.producer != nil {
		_ = c.producer.Close() // With NoFlush it waits for nothing, and so cannot fail.
	}
}

// drop forgets a key's value and detaches its load. The empty key stands for all.
func (c *Cache[V]) drop(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key == "" {
		clear(c.loads)
		c.values.InvalidateAll()
	} else {
		delete(c.loads, key)
		c.values.Invalidate(key)
	}
}

func (c *Cache[V]) detachLoads() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.loads)
}

// Get returns a key's value, and loads it if the cache does not have it. An error of load is returned as it is, and is not kept.
//
// Callers that wait together share one load, whose context has the values of the first caller's. If ctx ends first, Get returns
// its error, and the load goes on for the others; it is cancelled when nobody waits. If load panics, so does each Get that waits.
// An invalidation, a gap or a lapsed lease detaches a load: those who wait still get its result, but it is not kept, and nobody joins it.
//
// While the cache is not live, and for a key that is too long for a message, Get simply calls load with ctx.
func (c *Cache[V]) Get(ctx context.Context, key string) (V, error) {
	// Live comes first. It vouches for every invalidation that has returned, and so for any value or load that is found after it.
	if !c.Live() || len(key) > wire.MaxKeyBytes {
		return c.load(ctx, key)
	}
	if value, found := c.values.GetIfPresent(key); found {
		return value, nil
	}
	return c.loadTogether(ctx, key)
}

// Invalidate drops a key's value from every cache of the queue, or all values if the key is empty. It blocks until no cache
// anywhere can serve the old value. A cache that is stalled or lost delays it once, by about 2 s at most.
// After an error other caches may still serve that value, and it is safe to call again.
//
// In a stream it puts a message with the key. In a state queue it deletes the key under the topic ramify.invalidate,
// which leaves your entries as they are.
func (c *Cache[V]) Invalidate(ctx context.Context, key string) error {
	c.drop(key)
	if err := cmp.Or(c.Err(), c.mayNotPut); err != nil {
		return err
	}
	m := driver.Message{Key: key}
	if c.producer.Mode() == model.State {
		m.Topic, m.Delete = invalidationTopic, true
	}
	if _, err := c.producer.Put(ctx, &m); err != nil {
		return err
	}
	return c.producer.WaitApplied(ctx)
}

// Live reports whether Get uses the cache: it has a lease, and so has applied every invalidation that has returned.
func (c *Cache[V]) Live() bool { return c.group.follower.subscriber.Live() && c.ended.Load() == nil }

// Len is about how many values the cache has.
func (c *Cache[V]) Len() int { return c.values.EstimatedSize() }

// Err is nil until the cache has ended for good. Then it is ErrClosed, or a refusal such as ErrNotFound for a queue that was removed.
// From then on every Get loads, and Invalidate returns this error.
func (c *Cache[V]) Err() error {
	if reason := c.ended.Load(); reason != nil {
		return *reason
	}
	return nil
}

// Close ends the cache. It does not block, and writers stop waiting for the cache at once.
func (c *Cache[V]) Close() error {
	c.end(ErrClosed)
	c.group.leave(c)
	return nil
}
