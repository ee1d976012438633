package primary

import (
	"maps"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// streamQueue is the root of a stream or a state queue. It takes puts, and is the source of a stream.Hop, which serves the readers.
type streamQueue struct {
	routing.Slot
	partition *Partition
	router    *routing.Router
	// opened is what the children are told. state and hop are nil until the queue's declaration and its pending operations are applied.
	opened wire.Opened
	state  *replica.Queue
	hop    *stream.Hop
	// undeclared says that the queue's declaration has yet to be proposed, which takes a partition of level 3.
	undeclared bool
	// noWaitUntil is when the leases have run out that an earlier root of the queue may have granted.
	noWaitUntil time.Time
}

func newStreamQueue(p *Partition, queue model.Queue, slot routing.Slot) *streamQueue {
	q := &streamQueue{Slot: slot, partition: p, opened: wire.Opened{Queue: queue}}
	q.router = routing.NewRoot(q)
	state := p.state.Queue(queue.ID)
	if state != nil {
		q.noWaitUntil = p.leasesHeldUntil
	}
	q.undeclared = state == nil || state.Predates(&queue.Domain)
	q.reconfigure()
	return q
}

func (q *streamQueue) Router() *routing.Router { return q.router }

// Stream is the hop that serves the readers, or nil while the queue is not open.
func (q *streamQueue) Stream() *stream.Hop { return q.hop }

func (q *streamQueue) domain() *model.Domain { return &q.opened.Queue.Domain }

// inUse is always true, since the queue closes soon after its last child has gone.
func (q *streamQueue) inUse() bool { return true }

// reconfigure opens the queue when it can, and tells the children of new settings.
func (q *streamQueue) reconfigure() {
	p := q.partition
	if q.undeclared && p.level >= model.Level3 {
		q.undeclared = false
		p.rounds.add(replica.Op{Kind: replica.OpDeclare, Queue: q.opened.Queue.ID, Declared: new(q.opened.Queue)})
	}
	state := p.state.Queue(q.opened.Queue.ID)
	if q.hop == nil && (state == nil || state.Busy()) || q.hop != nil && state.Domain.Version == q.domain().Version {
		return
	}
	q.opened.Queue.Domain = state.Domain
	if q.hop == nil {
		q.state = state
		q.opened = wire.Opened{Queue: state.Queue, Founding: p.host.Founding(), Head: state.Next}
		q.hop = stream.NewHop(q.Slot, q.router, (*logSource)(q), p.caches, &q.opened)
		q.hop.Advance(state.Next, state.Floor())
	}
	for _, c := range q.router.Children() {
		q.Attached(c)
	}
}

func (q *streamQueue) Attached(c *routing.Child) {
	q.partition.sweeper.used(q.opened.Queue.ID)
	if q.hop != nil {
		opened := q.opened
		opened.Channel = c.Channel()
		c.Send(&opened)
	}
}

// The loop takes no report on such a queue, so it has no class and gets no verdict.
func (q *streamQueue) ClassAdded(*routing.Class)                            {}
func (q *streamQueue) ClassRemoved(*routing.Class)                          {}
func (q *streamQueue) Settled(*routing.Group, wire.Settlement, wire.Ranges) {}

func (q *streamQueue) Put(_ time.Time, put *wire.Put, ticket routing.Ticket) error {
	return q.partition.puts.check(q.state, put, ticket)
}

// stored gives the readers what an entry has added. Each sees every message, even one that the same entry has replaced.
func (q *streamQueue) stored(applied *replica.Applied) {
	if q.hop == nil || applied.Stored.Len() == 0 {
		return
	}
	if q.hop.Idle() {
		q.hop.Advance(q.state.Next, q.state.Floor())
		return
	}
	span := stream.NewSpan(applied.Stored, wire.Ranges{applied.Stored}, applied.Messages, []wire.StoredAt{{End: applied.Stored.End, Date: applied.Date}})
	span.Floor = q.state.Floor()
	q.hop.Append(span)
}

// followOp ends the root at a purge. Its children open new channels, and learn from the new generation that their places are void.
func (q *streamQueue) followOp() {
	if q.hop != nil && q.state.Generation != q.opened.Queue.Generation {
		q.Close(model.Errorf(model.CodeUnavailable, "the queue has been purged"))
	} else {
		q.Wake()
	}
}

func (q *streamQueue) Flush(now time.Time) (due time.Time) {
	q.reconfigure()
	heldUntil := q.noWaitUntil
	if q.hop != nil {
		due = q.hop.Flush(now)
		if now.Before(q.noWaitUntil) {
			due = routing.Sooner(due, q.noWaitUntil)
		} else {
			through, rises := q.hop.Applied()
			q.hop.Complete(through)
			due = routing.Sooner(due, rises)
		}
		heldUntil = q.hop.HeldUntil()
	}
	switch {
	case len(q.router.Children()) > 0:
		return due
	case now.Before(heldUntil):
		// It stays to remember the leases, so that the partition's other queues need not wait for them.
		return heldUntil
	}
	q.Close(nil)
	return time.Time{}
}

func (q *streamQueue) Close(reason *model.Error) {
	if p := q.partition; q.hop != nil {
		if until := q.hop.HeldUntil(); until.After(p.leasesHeldUntil) {
			p.leasesHeldUntil = until
		}
		q.hop.Close()
	}
	q.router.Close(reason)
	q.Leave()
}

// logSource is a root in its role as its hop's stream.Source.
type logSource streamQueue

func (q *logSource) Confirm(bool) {
	q.partition.log.WhenStillLeading(func(leading bool) {
		if leading {
			q.hop.Advance(q.state.Next, q.state.Floor())
			q.hop.Confirmed(!q.partition.now.Before(q.partition.noLeasesUntil[q.opened.Queue.ID]))
		}
	})
}

func (q *logSource) Load(wanted wire.Range, _ bool) {
	loaded := func(span *wire.Span, asOf uint64) { q.hop.Loaded(wanted.First, span, asOf) }
	if !stream.LoadFromLog(ownCopy{q.partition.log, q.partition.state}, &q.opened.Queue, wanted, loaded) {
		loaded(nil, 0)
	}
}

// ownCopy is the primary's log and state as a stream.Copy.
type ownCopy struct {
	Log
	state *replica.State
}

func (c ownCopy) State() *replica.State { return c.state }

// leasePause is how long EndLeases lasts. A removal that is cut short thus leaves no trace.
const leasePause = 15 * time.Second

// EndLeases stops granting a queue's leases for a while, and returns how long it takes those that exist to run out.
// It comes before the queue's removal, since the writers of a new queue with the same name would not wait for them.
func (p *Partition) EndLeases(id model.QueueID) time.Duration {
	if p.state.Queue(id) == nil {
		return 0
	}
	maps.DeleteFunc(p.noLeasesUntil, func(_ model.QueueID, until time.Time) bool { return until.Before(p.now) })
	p.noLeasesUntil[id] = p.now.Add(leasePause)
	wait := p.leasesHeldUntil.Sub(p.now)
	if q, ok := p.roots[id].(*streamQueue); ok && q.hop != nil {
		wait = max(wait, q.hop.HeldUntil().Sub(p.now))
	}
	return max(wait, 0)
}
