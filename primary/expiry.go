package primary

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// overdueAtOnce bounds the messages with a time of their own that one flush finds too old.
const overdueAtOnce = 1024

// expire withdraws the messages that are too old, and logs their expiry. It does not wait for the partition's sweep,
// so nothing is delivered after its time, not even a message that comes back while its expiry is being committed.
// It reports false if there are too many to withdraw. Nothing may then be delivered until the expiry is applied.
func (p *pool) expire() (mayDeliver bool) {
	if len(p.routes.list) == 0 {
		return true
	}
	partition := p.queue.partition
	op, found := partition.state.Overdue(p.queue.state, p.state, p.ofDead(), partition.time, partition.batches.packs(p.queue.Budget()))
	if !found {
		return true
	}
	waited := p.waiting.Len()
	times := p.state.Restarted()
	if p.ofDead() {
		times = p.state.Died()
	}
	p.withdrawBelow(op.Through, times.Members())
	overdue := times.Before(op.Before, overdueAtOnce)
	p.withdraw(overdue)
	p.queue.Budget().Spend(work.Items(4 * len(overdue)))
	// What has been withdrawn must be in an operation, since the domain's settings may change before the next.
	if p.waiting.Len() < waited || p.expiryRound <= partition.rounds.applied {
		p.log(op)
		p.expiryRound = p.queue.round
	}
	return overdue.Len() < overdueAtOnce
}

func (p *pool) ofDead() bool { return p.members == &p.state.Dead }

// withdrawBelow stops the messages below an offset from waiting, but for some.
func (p *pool) withdrawBelow(end uint64, spared *offsets.Set) {
	if p.waiting.Empty() || p.waiting.Min() >= end {
		return
	}
	// One range is removed, however many runs the messages in it are.
	below := wire.Ranges{{First: p.waiting.Min(), End: end}}
	if spared.Empty() || spared.Min() >= end {
		p.waiting.Remove(below)
		p.routes.unassign(below)
		return
	}
	var gone offsets.Set
	gone.CopyFrom(&p.waiting)
	gone.Remove(wire.Ranges{{First: end, End: max(gone.Max()+1, end)}})
	gone.TakeAll(spared)
	if p.waiting.TakeAll(&gone) > 0 {
		p.routes.unassignAll(&gone)
	}
}
