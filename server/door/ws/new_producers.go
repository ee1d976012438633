package ws

import (
	"sync"
	"time"

	"github.com/ramify-mq/ramify/server/door"
)

// An end user may begin newProducerBurst producers at once, and then one in each newProducerEvery.
const (
	newProducerBurst = 100
	newProducerEvery = 5 * time.Second
)

var errTooManyNewProducers = door.Refuse(door.CodeLimit, `an end user may begin %d new producers at once, and then one in %v: keep a connection and its "producer" for more puts`,
	newProducerBurst, newProducerEvery)

// newProducers bounds the producers that each end user begins, over all its connections. A partition remembers every one for minutes,
// and takes no new ones from anybody once it has too many.
type newProducers struct {
	mu sync.Mutex
	// paidUntil moves on with each producer of an owner, and may run a burst ahead of the present. An owner is forgotten when that has passed.
	paidUntil map[string]time.Time
}

// admit counts one, or returns errTooManyNewProducers.
func (n *newProducers) admit(owner string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	paidUntil, known := n.paidUntil[owner]
	ahead := max(paidUntil.Sub(now), 0) + newProducerEvery
	if ahead > newProducerBurst*newProducerEvery {
		return errTooManyNewProducers
	}
	if n.paidUntil == nil {
		n.paidUntil = map[string]time.Time{}
	}
	n.paidUntil[owner] = now.Add(ahead)
	if !known {
		n.forgetWhenRested(owner, ahead)
	}
	return nil
}

func (n *newProducers) forgetWhenRested(owner string, after time.Duration) {
	time.AfterFunc(after, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if left := time.Until(n.paidUntil[owner]); left > 0 {
			n.forgetWhenRested(owner, left)
		} else {
			delete(n.paidUntil, owner)
		}
	})
}
