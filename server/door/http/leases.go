package httpdoor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
)

// domainsDelay, as the wait of a release, stands for the delay that the domain sets.
const domainsDelay = -1

// lease is a delivery that a caller has, and has not settled.
type lease struct {
	id       string
	delivery *driver.Delivery
	handout  *handout
	length   time.Duration
	// timer is nil until the answer has been written, since the time that writing takes is not the worker's.
	timer *time.Timer
	ends  time.Time
}

// handout is what the leases of one answer share.
type handout struct {
	poller *poller
	// unsettled counts the leases, and the request itself while it runs. The last of them ends the tenure, if hasTenure.
	unsettled int
	hasTenure bool
}

func (h *handout) settleOne() {
	h.unsettled--
	if h.unsettled == 0 && h.hasTenure {
		<-h.poller.tenure
	}
}

func (t *pollerTable) checkRoomForLease(token *door.Token) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.roomForLease(token)
}

// roomForLease returns why no lease can be granted to a token now, or nil. It is called under the mutex.
func (t *pollerTable) roomForLease(token *door.Token) error {
	most := min(t.limits.Leases, int(t.memory.Limit()/leaseParts/leaseBytes))
	if len(t.leases)+t.reservedLeases >= most {
		return door.Refuse(door.CodeLimit, "the leases here have reached the limit of %d messages: settle some, or use another proxy", most)
	}
	if t.userLeases[token.Owner()] >= maxUserLeases {
		return door.Refuse(door.CodeLimit, "an end user may have %d leases at one server: settle some", maxUserLeases)
	}
	if t.stopping.Err() != nil {
		return door.ErrStopping
	}
	return nil
}

// countUserLeases does nothing unless the token is an end user's. It is called under the mutex.
func (t *pollerTable) countUserLeases(token *door.Token, change int) {
	if !token.IsEndUser() {
		return
	}
	owner := token.Owner()
	t.userLeases[owner] += change
	if t.userLeases[owner] == 0 {
		delete(t.userLeases, owner)
	}
}

// reservation is the room that one poll has taken: for its leases, and for their messages until the answer is written.
// The room is taken before a message is decoded, since a small one may expand to a large one.
type reservation struct {
	table   *pollerTable
	token   *door.Token
	ctx     context.Context
	account *budget.Account
	blocks  []*budget.Block
	leases  int
	refusal error
}

// admit takes the room for one message. After one refusal it refuses all, or a message would overtake the one before it.
func (r *reservation) admit(size, growth int) bool {
	if r.refusal == nil {
		r.refusal = r.takeMemory(size, growth)
	}
	t := r.table
	t.mu.Lock()
	defer t.mu.Unlock()
	r.refusal = cmp.Or(r.refusal, t.roomForLease(r.token))
	if r.refusal != nil {
		return false
	}
	r.leases++
	t.reservedLeases++
	t.countUserLeases(r.token, 1)
	return true
}

// takeMemory always takes a message that grows little, since that is in memory already.
// Of the others, only the first message of an answer waits for room.
func (r *reservation) takeMemory(size, growth int) error {
	t := r.table
	block := budget.NewBlock(size + growth)
	switch {
	case growth <= size:
		r.account.Hold(block)
	case len(r.blocks) == 0:
		ctx, cancel := context.WithTimeout(r.ctx, t.limits.Patience)
		defer cancel()
		if r.account.Await(ctx, block) != nil {
			return errNoMemory(t.memory)
		}
	case !r.account.TryHold(block):
		return errNoMemory(t.memory)
	}
	r.blocks = append(r.blocks, block)
	return nil
}

func (r *reservation) release() {
	for _, block := range r.blocks {
		r.account.Drop(block)
	}
}

// grant makes a lease of each delivery. It gives them back instead if the gateway has stopped or the poller has been dropped
// meanwhile, as when its token ended. It is called under the mutex.
func (t *pollerTable) grant(h *handout, deliveries []*driver.Delivery, length time.Duration) (leases []*lease, err error) {
	if t.stopping.Err() != nil || h.poller.dropped {
		for _, d := range deliveries {
			d.Return()
		}
		return nil, cmp.Or(h.poller.ended, leaf.ErrClosed)
	}
	for _, d := range deliveries {
		l := &lease{id: rand.Text(), delivery: d, handout: h, length: length}
		t.leases[l.id] = l
		leases = append(leases, l)
		h.unsettled++
		h.poller.leases++
		t.countUserLeases(h.poller.key.token, 1)
		t.leaseRecords.Add(leaseBytes)
	}
	return leases, nil
}

// handedOut starts the leases of an answer, or gives their messages back at no cost if it did not get through.
func (t *pollerTable) handedOut(leases []*lease, arrived bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range leases {
		switch {
		case t.leases[l.id] != l:
		case arrived:
			t.startLease(l)
		default:
			l.delivery.Return()
			t.endLease(l)
		}
	}
}

// startLease lets a lease run for its whole length from now. It is called under the mutex.
func (t *pollerTable) startLease(l *lease) {
	l.ends = time.Now().Add(l.length)
	if l.timer != nil {
		l.timer.Reset(l.length)
		return
	}
	l.timer = time.AfterFunc(l.length, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.leases[l.id] == l && !time.Now().Before(l.ends) {
			l.delivery.Release(domainsDelay, fmt.Sprintf("its lease of %v ran out", l.length))
			t.endLease(l)
		}
	})
}

// endLease forgets a lease. Its verdict must be given first, since this may close the poller. It is called under the mutex.
func (t *pollerTable) endLease(l *lease) {
	if l.timer != nil {
		l.timer.Stop()
	}
	delete(t.leases, l.id)
	p := l.handout.poller
	p.leases--
	t.countUserLeases(p.key.token, -1)
	t.leaseRecords.Release(leaseBytes)
	l.handout.settleOne()
	t.review(p)
}
