package routing

import (
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
)

// reservationLife is how long room is kept for a batch that is not given to anybody, as when its consumer has left.
const reservationLife = time.Second

// reservation is the room that a router has taken for a large batch while that is read from disk.
// Without it, every queue that waits for room would read its batch when there is room for one.
type reservation struct {
	account *budget.Account
	block   *budget.Block
	// ends is the zero time until Tidy has seen the reservation.
	ends time.Time
}

// Reserve takes memory for a batch that is about to be read from disk for the group, and reports whether there is enough.
// If not, the group has no room until its hop is woken. The reservation ends with the router's next Give.
func (g *Group) Reserve(size int) bool {
	r := &g.Class.router.reserved
	c := g.Child
	if size <= budget.Small || r.block != nil || c.Branch.Memory == nil {
		return true
	}
	block := budget.NewBlock(size)
	if !c.admits(block) {
		return false
	}
	// The memory has an account of its own, so that a slow disk does not count against the link.
	r.account = c.Branch.Memory.Sibling()
	r.block = block
	r.account.Hold(block)
	return true
}

func (r *reservation) end() {
	if r.block != nil {
		r.account.Drop(r.block)
		*r = reservation{}
	}
}

// expire ends a reservation that has not been used in time. It returns when to call it again, or the zero time.
func (r *reservation) expire(now time.Time) time.Time {
	switch {
	case r.block == nil:
	case r.ends.IsZero():
		r.ends = now.Add(reservationLife)
	case !now.Before(r.ends):
		r.end()
	}
	return r.ends
}
