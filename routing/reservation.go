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

// Reserve comes before a batch is read from disk for the group, and reports whether there is memory to send it.
// If not, the group has no room until its hop is woken. The reservation ends with the router's next Give.
func (g *Group) Reserve(size int) bool {
	r, c := &g.Class.router.reserved, g.Child
	if size <= budget.Small || r.block != nil || c.Branch.Memory == nil {
		return true
	}
	block := budget.NewBlock(size)
	if !c.admits(block) {
		return false
	}
	// The link is not to blame for the time that the disk takes.
	r.account, r.block = c.Branch.Memory.Sibling(), block
	r.account.Hold(block)
	return true
}

func (r *reservation) end() {
	if r.block != nil {
		r.account.Drop(r.block)
		*r = reservation{}
	}
}

// expire returns when to call it again, or the zero time.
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
