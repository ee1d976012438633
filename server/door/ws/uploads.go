package ws

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door"
	"golang.org/x/sync/semaphore"
)

const (
	// freeBytes of a frame need no room, so that large puts cannot keep a worker from settling.
	freeBytes = 16 << 10
	// usualUpload has room for the largest batch that a library makes of small messages.
	usualUpload = 1<<20 + frameSlack
	// uploadParts divides the memory budget into the size of each pool.
	uploadParts = 12
	// uploadPause is how long a frame that has room may pause while others wait for it.
	uploadPause = time.Second
)

// uploads is the room for frames that are still arriving. No credit holds their senders back, so a frame waits its turn, unread,
// until there is room for all of it. Each kind has a pool of its own, so that frames which are never finished hold up only their like.
type uploads struct {
	ofEndUsers, usual, large pool
	// account is charged for what the frames have taken of their room.
	account *budget.Account
}

type pool struct {
	// size bounds the pool, unless it has only one frame.
	size    int64
	room    *semaphore.Weighted
	waiting atomic.Int32
}

func (all *uploads) open(memory *budget.Budget) {
	all.account = memory.Account(budget.Receiving)
	for _, p := range []*pool{&all.ofEndUsers, &all.usual, &all.large} {
		p.size = max(memory.Limit()/uploadParts, usualUpload)
		p.room = semaphore.NewWeighted(p.size)
	}
}

// upload is the room that one frame has. It is zero for a frame within freeBytes.
type upload struct {
	pool *pool
	// room is how large the frame may grow, and charged how large it is.
	room, charged int
}

// reserve blocks until the frame may grow to need, and gives it room for up to whole.
func (u *upload) reserve(c *conn, need, whole int) error {
	if need <= max(u.room, freeBytes) {
		return nil
	}
	all := &c.door.uploads
	p := &all.large
	switch {
	case c.user.allowance == &endUserAllowance:
		p = &all.ofEndUsers
	case whole <= usualUpload:
		p = &all.usual
	}
	if weight := min(int64(whole), p.size); !p.room.TryAcquire(weight) {
		p.waiting.Add(1)
		defer p.waiting.Add(-1)
		if err := c.awaitMemory(func(ctx context.Context) bool { return p.room.Acquire(ctx, weight) == nil }); err != nil {
			return err
		}
	}
	u.releaseRoom()
	u.pool, u.room = p, whole
	return nil
}

// grow follows the frame into a larger buffer.
func (u *upload) grow(all *uploads, size int) {
	if u.pool != nil {
		all.account.Add(size - u.charged)
		u.charged = size
	}
}

// inDemand reports whether other frames wait for the room.
func (u *upload) inDemand() bool { return u.pool != nil && u.pool.waiting.Load() > 0 }

func (u *upload) releaseRoom() {
	if p := u.pool; p != nil {
		p.room.Release(min(int64(u.room), p.size))
	}
}

func (u *upload) end(all *uploads) {
	u.releaseRoom()
	all.account.Release(u.charged)
	*u = upload{}
}

var errNoMemory = door.Refuse(door.CodeLimit, "the server has no memory for the frame: try again, or raise --memory")

// awaitMemory is a wait of the reader's that lasts for the door's patience at most.
func (c *conn) awaitMemory(wait func(context.Context) bool) (err error) {
	ctx, cancel := context.WithTimeout(c.life, c.door.Patience)
	defer cancel()
	c.awaitWithoutReading(func() {
		if !wait(ctx) {
			err = errNoMemory
		}
	})
	return err
}

// chargeTo counts a frame that has arrived against the budget, until it has been acted on. It waits for room.
func (r *request) chargeTo(c *conn) error {
	if r.charge.Size() > 0 || r.charge.Resize(r.size) {
		return nil
	}
	return c.awaitMemory(func(ctx context.Context) bool { return r.charge.Await(ctx, r.size, 0) })
}
