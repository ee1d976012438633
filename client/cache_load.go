package client

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"
)

// overdueAfter is the age from which a load that a caller gives up on may be hung. The next Get then starts another,
// since a steady flow of callers would otherwise keep the hung one from ever being cancelled.
const overdueAfter = time.Second

// sharedLoad is one call of a cache's load function. It has a goroutine of its own, so that any of its callers may give up.
type sharedLoad[V any] struct {
	began  time.Time
	cancel context.CancelFunc
	// The cache's mutex guards waiting and overdue.
	waiting int
	overdue bool

	// done is closed when the rest is set. If the function did not return, err is what to panic with.
	done     chan struct{}
	value    V
	err      error
	returned bool
}

// loadTogether waits for the key's load, and starts one if there is none to join.
func (c *Cache[V]) loadTogether(ctx context.Context, key string) (none V, _ error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	c.mu.Lock()
	// A load may have ended since the caller looked.
	if value, found := c.values.GetIfPresent(key); found {
		c.mu.Unlock()
		return value, nil
	}
	l := c.loads[key]
	if l == nil || l.overdue {
		l = c.startLoad(ctx, key)
	}
	l.waiting++
	c.mu.Unlock()

	select {
	case <-ctx.Done():
		c.giveUp(key, l)
		return none, ctx.Err()
	case <-l.done:
	}
	if !l.returned {
		panic(l.err)
	}
	return l.value, l.err
}

// startLoad is called with the mutex held.
func (c *Cache[V]) startLoad(ctx context.Context, key string) *sharedLoad[V] {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	l := &sharedLoad[V]{began: time.Now(), cancel: cancel, done: make(chan struct{})}
	c.loads[key] = l
	go func() {
		defer func() {
			if !l.returned {
				l.err = fmt.Errorf("the load of %.100q did not return: %v\n\n%s", key, recover(), debug.Stack())
			}
			c.finishLoad(key, l)
		}()
		l.value, l.err = c.load(ctx, key)
		l.returned = true
	}()
	return l
}

// finishLoad keeps the result of a load that is still attached, and wakes those who wait for it.
func (c *Cache[V]) finishLoad(key string, l *sharedLoad[V]) {
	defer close(l.done)
	l.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loads[key] != l {
		return
	}
	delete(c.loads, key)
	if l.err == nil && c.Live() {
		c.values.Set(key, l.value)
	}
}

func (c *Cache[V]) giveUp(key string, l *sharedLoad[V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.waiting--
	l.overdue = time.Since(l.began) > overdueAfter
	if l.waiting > 0 {
		return
	}
	l.cancel()
	if c.loads[key] == l {
		delete(c.loads, key)
	}
}
