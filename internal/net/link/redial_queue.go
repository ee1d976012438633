package link

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
)

// maxRedials is how many of a process's diallers may be trying to get back to the same servers at once.
// It is enough to keep the processors busy, and few enough for each handshake to end long before its timeout.
const maxRedials = 128

// ErrRedialQueued says why a dialler has made no attempt yet.
var ErrRedialQueued = errors.New("waiting to reconnect, behind other clients of this process that lost the same servers")

// redialQueue lets the diallers that have lost the same servers try again in order of arrival, maxRedials at a time.
type redialQueue struct {
	slots chan struct{}
	// members counts those that hold a slot or wait for one. The mutex of redialQueues guards it.
	members int
}

// redialQueues keeps a queue only while it has members, so there are never more queues than diallers.
var redialQueues = struct {
	sync.Mutex
	byServers map[string]*redialQueue
}{byServers: map[string]*redialQueue{}}

func joinRedialQueue(servers string) (q *redialQueue, leave func()) {
	all := &redialQueues
	all.Lock()
	defer all.Unlock()
	q = all.byServers[servers]
	if q == nil {
		q = &redialQueue{slots: make(chan struct{}, maxRedials)}
		all.byServers[servers] = q
	}
	q.members++
	return q, func() {
		all.Lock()
		defer all.Unlock()
		q.members--
		if q.members == 0 {
			delete(all.byServers, servers)
		}
	}
}

// enter takes a slot, and reports false if ctx ends first. It calls queued if it has to wait.
func (q *redialQueue) enter(ctx context.Context, queued func()) bool {
	select {
	case q.slots <- struct{}{}:
		return true
	default:
		queued()
	}
	select {
	case q.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// Redial is Retry of Dial, for a dialler that has lost its link to the cluster with that fingerprint.
//
// When a server goes, all its clients in this process lose their links together. If thousands dialled at once, they
// would share the processors until each gave up, and run out of descriptors. So each needs a slot in a queue, for one
// attempt and the pause after it, which also keeps a crowd from spending the processors on a server that is still down.
// If the first attempt has to wait, again is told ErrRedialQueued, and its answer is ignored.
func (d *Dialer) Redial(ctx context.Context, fingerprint string, again func(error) bool) (*Link, error) {
	q, leave := joinRedialQueue(fingerprint + " " + strings.Join(slices.Sorted(slices.Values(d.Addrs())), " "))
	defer leave()
	freeSlot := func() {}
	defer func() { freeSlot() }()
	queued := func() { again(ErrRedialQueued) }
	return Retry(ctx, func(ctx context.Context) (*Link, error) {
		freeSlot()
		if !q.enter(ctx, queued) {
			return nil, ctx.Err()
		}
		freeSlot = sync.OnceFunc(func() { <-q.slots })
		// From now on, the last attempt's failure says more.
		queued = func() {}
		return d.Dial(ctx)
	}, again)
}
