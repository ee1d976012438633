package httpdoor

import (
	"cmp"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// A worker that changes its token, filter or priority gets a new poller, and has no way to close its old one.
// That would keep the messages from it for the whole linger. So an old poller that is in a new one's way goes early,
// provided that it holds nothing and is not used again.

// competesWith reports whether two pollers want the messages of one app.
func (k pollerKey) competesWith(other pollerKey) bool {
	return k.queue == other.queue && k.Dead == other.Dead && cmp.Or(k.App, model.DefaultApp) == cmp.Or(other.App, model.DefaultApp)
}

// isSameWorker reports whether two pollers of one app have the same consumer name. Their tokens may differ.
func (k pollerKey) isSameWorker(other pollerKey) bool {
	return k.Consumer != "" && k.Consumer == other.Consumer && k.competesWith(other)
}

// replaces reports whether an old poller keeps messages from a new one, and may have been left behind by the new one's worker.
// A worker with another name is a standby, which is meant to wait.
func (k pollerKey) replaces(old pollerKey, exclusive bool) bool {
	if old.Priority == k.Priority {
		return exclusive && k.Consumer == old.Consumer && k.competesWith(old)
	}
	return old.Priority > k.Priority && k.isSameWorker(old)
}

// seniority is when a key's worker first polled. It keeps a worker that has changed ahead of the standbys that came after it.
// It is called under the mutex.
func (t *pollerTable) seniority(key pollerKey) time.Time {
	since := time.Now()
	for _, old := range t.pollers {
		if key.isSameWorker(old.key) && old.since.Before(since) {
			since = old.since
		}
	}
	return since
}

// succeed makes a new poller the successor of those that it replaces, and returns those that it has dropped at once.
func (t *pollerTable) succeed(p *poller) (dropped []*poller) {
	exclusive := p.consumer.Exclusive()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, old := range t.pollers {
		if old == p || !p.key.replaces(old.key, exclusive) {
			continue
		}
		old.successor = p
		switch {
		case old.requests > 0 || old.leases > 0:
			// It is reviewed when those end.
		case p.key.isSameWorker(old.key) && p.key.Priority == old.key.Priority:
			t.drop(old)
			dropped = append(dropped, old)
		default:
			// This may be a live worker between two requests, which has Limits.Handover to show it.
			t.review(old)
		}
	}
	return dropped
}

// lingerOf is how long a poller that holds nothing keeps its place after its last request.
func (t *pollerTable) lingerOf(p *poller) time.Duration {
	if p.successor != nil && !p.successor.dropped {
		return min(t.limits.Handover, t.limits.Linger)
	}
	return t.limits.Linger
}
