package httpdoor

import (
	"context"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
)

// wants is the fields of a get that say who is asking.
type wants struct {
	App, AppFilter, Topic, Filter string
	Priority                      int
	Dead                          bool
	// Consumer tells apart workers that are alike in all else.
	Consumer string
}

type pollerKey struct {
	token *door.Token
	queue string
	wants
}

// poller is the one consumer that the broker sees for all gets with one key. It outlasts them, which keeps their priority.
type poller struct {
	key pollerKey
	// releaseToken ends its own use of the token, which goes on between requests.
	releaseToken func()
	// opened is closed when consumer or err is set.
	opened   chan struct{}
	consumer *driver.Poller
	err      error
	// tenure is a lock for a domain in which only one worker may be active. It is held while an answer's leases are out.
	tenure chan struct{}
	// since is when its worker first polled, under this key or an earlier one.
	since time.Time
	// closed is closed when it has been dropped, and the broker knows.
	closed chan struct{}

	// The table's mutex guards the rest.

	// successor is a newer poller that this one keeps from getting messages. It is nil if this one has had a get since.
	successor *poller
	// The poller is dropped when it has no requests and no leases, and its last request was longer ago than lingerOf says.
	requests, leases int
	lastRequest      time.Time
	linger           *time.Timer
	// forgetToken stops the watch for the end of its token.
	forgetToken func() bool
	dropped     bool
	// ended is why the consumer had ended before it was dropped, or nil. Once closed, the consumer no longer tells.
	ended error
}

// pollerTable has a gateway's pollers and their leases. leases.go and succession.go have more of its methods.
type pollerTable struct {
	// stopping is the gateway's.
	stopping context.Context
	limits   Limits
	memory   *budget.Budget
	// leaseRecords is charged for each lease.
	leaseRecords *budget.Account
	// closing counts the pollers that are being closed in the background.
	closing sync.WaitGroup

	// mu guards the rest, and all pollers and leases. Nothing waits for the network under it.
	mu      sync.Mutex
	pollers map[pollerKey]*poller
	leases  map[string]*lease
	// reservedLeases are about to be granted.
	reservedLeases int
	// userLeases counts the leases of each end user that has any, reserved ones too, by its Owner.
	userLeases map[string]int
}

// join returns the key's poller with one more request, which leave takes away.
func (t *pollerTable) join(key pollerKey) (*poller, error) {
	for {
		p, isNew, err := t.find(key)
		if err != nil {
			return nil, err
		}
		if isNew {
			t.open(p)
		}
		<-p.opened
		if p.err == nil && (isNew || p.consumer.Err() == nil) {
			return p, nil
		}
		// One that was kicked between polls, or whose queue was removed, is replaced.
		t.lockAndDrop(p)
		if p.err != nil {
			return nil, p.err
		}
	}
}

func (t *pollerTable) find(key pollerKey) (p *poller, isNew bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p = t.pollers[key]
	switch {
	case t.stopping.Err() != nil:
		return nil, false, door.ErrStopping
	case p != nil:
		p.requests++
		p.successor = nil
		return p, false, nil
	case len(t.pollers) >= key.token.PartOf(t.limits.Pollers):
		return nil, false, door.Refuse(door.CodeLimit, "there are %d pollers here, which is the limit: use another proxy", len(t.pollers))
	}
	if err := key.token.TakeSubscription(); err != nil {
		return nil, false, err
	}
	p = &poller{key: key, releaseToken: key.token.Keep(), requests: 1, since: t.seniority(key),
		opened: make(chan struct{}), tenure: make(chan struct{}, 1), closed: make(chan struct{})}
	p.forgetToken = context.AfterFunc(key.token.Context(), func() { t.lockAndDrop(p) })
	t.pollers[key] = p
	return p, true, nil
}

func (t *pollerTable) open(p *poller) {
	defer close(p.opened)
	ctx, cancel := context.WithTimeout(t.stopping, t.limits.Patience)
	defer cancel()
	key := p.key
	defer context.AfterFunc(key.token.Context(), cancel)()
	options := leaf.ConsumerOptions{App: key.App, AppFilter: key.AppFilter, Topic: key.Topic, Filter: key.Filter,
		Priority: key.Priority, Dead: key.Dead, Window: pollerWindow}
	consumer, err := key.token.Poller(ctx, key.queue, options, p.since)
	t.mu.Lock()
	p.consumer, p.err = consumer, err
	t.mu.Unlock()
	// Only a poller whose token has the grant, and which the broker has admitted, may replace another.
	if err != nil {
		return
	}
	// Even a get that does not wait must find the messages of those that go at once.
	for _, old := range t.succeed(p) {
		select {
		case <-old.closed:
		case <-ctx.Done():
		}
	}
}

func (t *pollerTable) leave(p *poller) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p.requests--
	p.lastRequest = time.Now()
	t.review(p)
}

// review drops a poller whose time is up, or else sets the timer for the next review. It also drops one that was kicked,
// whose leases would otherwise keep their room and their tenure until they ran out. It is called under the mutex.
func (t *pollerTable) review(p *poller) {
	left := t.lingerOf(p) - time.Since(p.lastRequest)
	if p.leases > 0 {
		left = reviewEvery
	}
	switch {
	case p.dropped || p.requests > 0 && p.leases == 0:
	case left <= 0 || p.consumer.Err() != nil:
		t.drop(p)
	case p.linger != nil:
		p.linger.Reset(left)
	default:
		p.linger = time.AfterFunc(left, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			t.review(p)
		})
	}
}

func (t *pollerTable) lockAndDrop(p *poller) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(p)
}

// drop ends a poller's leases and closes its consumer, which gives their messages back at no cost. It is called under the mutex.
func (t *pollerTable) drop(p *poller) {
	if p.dropped {
		return
	}
	p.dropped = true
	p.successor = nil
	p.forgetToken()
	p.key.token.FreeSubscription()
	p.releaseToken()
	if p.consumer != nil {
		p.ended = p.consumer.Err()
	}
	delete(t.pollers, p.key)
	if p.leases > 0 {
		for _, l := range t.leases {
			if l.handout.poller == p {
				t.endLease(l)
			}
		}
	}
	t.closing.Go(func() {
		<-p.opened
		if p.consumer != nil {
			p.consumer.Close()
		}
		close(p.closed)
	})
}

// close drops every poller, and waits for their consumers to close. The gateway has stopped, so no new one is made.
func (t *pollerTable) close() {
	t.mu.Lock()
	for _, l := range t.leases {
		t.endLease(l)
	}
	for _, p := range t.pollers {
		t.drop(p)
	}
	t.mu.Unlock()
	t.closing.Wait()
}

// awaitTenure lets workers that cannot be told apart be active one at a time. It reports false if the wait ends first.
func (p *poller) awaitTenure(ctx context.Context, wait time.Duration) bool {
	select {
	case p.tenure <- struct{}{}:
		return true
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	select {
	case p.tenure <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
