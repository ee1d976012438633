package proxy

import (
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// creditParts bounds the credit of one class to that fraction of the memory budget, however large its consumers' windows are.
const creditParts = 8

var errNoMemory = model.Errorf(model.CodeUnavailable, "a node or proxy on the way was sent more than its --memory has room for")

// throttle keeps a relay's stored messages within the process's budget. A relay must pass on what it is sent, in order,
// so it acts earlier: it leaves in the log what it could read from there, and it withholds credit from its parent.
type throttle struct {
	budget     *budget.Budget
	batchCache *budget.Account
	// size is that of the latest batch, and so the best guess for the next. It is 0 before the first.
	size int
	// waiting says that this batch is in the log, and has not been passed on for lack of room.
	waiting bool
	// reserved is the room for that batch. It is charged to sending from the end of the wait until the batch has been read.
	reserved *budget.Block
	sending  *budget.Account
}

func (t *throttle) close() {
	t.chargeCache(0)
	t.endWaiting()
}

func (t *throttle) endWaiting() {
	t.sending.Drop(t.reserved)
	t.reserved = nil
	t.waiting = false
}

func (t *throttle) chargeCache(bytes int) {
	if more := bytes - int(t.batchCache.Holding()); more > 0 {
		t.batchCache.Add(more)
	} else {
		t.batchCache.Release(-more)
	}
}

// admits reports whether to pass a batch on now.
func (t *throttle) admits(source *routing.Source, fromLog bool) bool {
	if source.Index == 0 {
		return true
	}
	t.endWaiting()
	t.size = source.Parcel.Memory()
	t.waiting = fromLog && !t.hasRoom()
	return !t.waiting
}

// beforeRead makes the read of a large entry wait until there is room for it.
func (t *throttle) beforeRead(size int) {
	if size > budget.Small && t.reserved == nil {
		t.size = size
		t.waiting = true
	}
}

// stillWaits reports whether a batch must go on waiting for room. If there is room now, it reserves it,
// so that many relays do not all read their entries when there is room for only one.
func (t *throttle) stillWaits() bool {
	if !t.waiting {
		return false
	}
	block := budget.NewBlock(t.size)
	if t.sending.TryHold(block) {
		t.reserved = block
		t.waiting = false
	}
	return t.waiting
}

func (t *throttle) hasRoom() bool {
	if t.size == 0 {
		return !t.overrun()
	}
	return t.budget.Admits(budget.Sending, t.size)
}

// overrun reports whether unsent frames alone have taken the whole budget, large ones among them.
func (t *throttle) overrun() bool {
	return t.budget.Used(budget.Sending) >= t.budget.Limit() && !t.budget.Admits(budget.Sending, budget.Small+1)
}

// overrunBy reports whether the relay must end, and so give a delivery back. The least credit allows a message of any size,
// so many queues together can be sent more than there is room for before any of them has withheld its own.
func (t *throttle) overrunBy(d *wire.Deliver) bool {
	return d.Index != 0 && d.Parcel.Size(d.Carried) > budget.Small && t.overrun()
}

// throttle withholds the relay's credit, or gives it again. It returns when to call it again, or the zero time.
func (r *Relay) throttle(now time.Time) time.Time {
	d := &r.demand
	withheld := r.queue.Domain.Mode != model.Broadcast && !r.memory.hasRoom()
	if withheld != d.withheld {
		d.withheld = withheld
		for _, id := range slices.Sorted(maps.Keys(d.byID)) {
			d.update(d.byID[id])
		}
	}
	if withheld {
		return now.Add(budget.RetryEvery)
	}
	return time.Time{}
}
