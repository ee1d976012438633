package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// linger is how long a queue stays open after its last child has gone. It keeps its place in its backlog meanwhile,
// and goes on waiting for lost consumers.
const linger = 30 * time.Second

// storedQueue is the root of a priority or fan-out queue.
type storedQueue struct {
	routing.Slot
	partition *Partition
	id        model.QueueID
	// state is nil until the queue's declaration is applied, and all operations that were pending when it was opened.
	// Those may be verdicts from an earlier term, and a consumer could otherwise claim their messages and give them again.
	state *replica.Queue
	// declared is the queue as it was opened.
	declared model.Queue
	// version is that of the settings which the apps and the children have been given, and level the partition's level then.
	version uint64
	level   model.Level
	router  *routing.Router
	// round is the last one that has an operation of this queue. A report is confirmed when that round is applied.
	round uint64

	// apps is in the order of state.Apps.
	apps       []*app
	appsByID   map[replica.AppID]*app
	routes     map[*routing.Class]*route
	selectors  selectors
	candidates []candidate
	reads      diskReads

	// The apps are flushed in rotation. unvisited counts those, from nextApp on, that have not been since something last happened.
	nextApp, unvisited int
	// due is when an app next needs a flush even if nothing happens, or the zero time.
	due       time.Time
	idleSince time.Time
}

func newStoredQueue(p *Partition, queue model.Queue, slot routing.Slot) *storedQueue {
	q := &storedQueue{Slot: slot, partition: p, id: queue.ID, declared: queue, routes: map[*routing.Class]*route{}}
	q.router = routing.NewRoot(q)
	q.selectors.queue = q
	q.reads.queue = q
	if state := p.state.Queue(queue.ID); state == nil || state.Predates(&queue.Domain) {
		q.add(replica.Op{Kind: replica.OpDeclare, Declared: &queue})
	}
	q.reconfigure()
	return q
}

func (q *storedQueue) Router() *routing.Router { return q.router }

func (q *storedQueue) domain() *model.Domain {
	if q.state == nil || q.state.Predates(&q.declared.Domain) {
		return &q.declared.Domain
	}
	return &q.state.Domain
}

// inUse counts only the consumer of a reply queue, since that is its owner. For any other queue, every channel counts.
func (q *storedQueue) inUse() bool {
	return len(q.routes) > 0 || len(q.router.Children()) > 0 && !model.IsReplyQueue(q.declared.Name)
}

// oldestUnsettled is the lowest offset that an app has yet to settle, or the queue's next offset.
func (q *storedQueue) oldestUnsettled(state *replica.App) uint64 {
	if state.Unsettled().Empty() {
		return q.state.Next
	}
	return state.Unsettled().Min()
}

// Wake asks the loop for a Flush, which will visit every app.
func (q *storedQueue) Wake() {
	q.revisit()
	q.Slot.Wake()
}

// revisit has every app visited again. An app calls it when it leaves work undone.
func (q *storedQueue) revisit() { q.unvisited = len(q.apps) }

func (q *storedQueue) Attached(c *routing.Child) {
	if !model.IsReplyQueue(q.declared.Name) {
		q.partition.sweeper.used(q.id)
	}
	if q.state != nil {
		c.Send(&wire.Opened{Channel: c.Channel(), Queue: q.state.Queue, Level: q.level})
	}
}

func (q *storedQueue) add(op replica.Op) {
	op.Queue = q.id
	q.round = q.partition.rounds.add(op)
}

// applied follows an operation on an app's messages.
func (q *storedQueue) applied(op replica.Op) {
	q.Wake()
	if a := q.appsByID[op.App]; a != nil && a.generation == a.state.Generation {
		a.applied(op)
	}
}

func (q *storedQueue) reconfigure() {
	fresh := q.state == nil
	state := q.partition.state.Queue(q.id)
	if fresh && (state == nil || state.Busy()) {
		return
	}
	q.state = state
	q.followApps()
	q.Wake()
	if !fresh && q.version == q.state.Domain.Version && q.level == q.partition.state.Level() {
		return
	}
	q.version, q.level = q.state.Domain.Version, q.partition.state.Level()
	for _, a := range q.apps {
		a.configure()
		if !q.state.Domain.Allows(a.state.Name) {
			a.endConsumers(wire.Refusal{Error: q.notAllowed(a.state.Name)})
		}
	}
	for _, c := range q.router.Children() {
		q.Attached(c)
	}
}

// Flush delivers the messages that can go now, and confirms the reports whose round has been applied.
func (q *storedQueue) Flush(now time.Time) time.Time {
	q.partition.sweeper.wake()
	if q.state == nil || q.level != q.partition.state.Level() {
		q.reconfigure()
	}
	// Consumers must see an operation of many steps as one change. The end of each step wakes the queue.
	if q.state != nil && q.state.Busy() {
		return time.Time{}
	}
	q.admitCandidates()
	for class := range q.router.Changed {
		if r := q.routes[class]; r != nil {
			r.refresh()
		}
	}
	unscanned := q.selectors.scan()
	q.visitApps(now)
	if unscanned || q.unvisited > 0 {
		q.Resume()
	}
	q.router.Send(now)
	// Even a report that changes nothing is confirmed only after a round. A deposed primary would find nothing to do
	// for the ack of a message that its successor has stored, and must not confirm that ack.
	if q.router.NeedsBarrier() && q.round <= q.partition.rounds.proposed {
		q.add(replica.Op{Kind: replica.OpBarrier})
	}
	q.router.Await(q.round)
	q.router.Pass(q.partition.rounds.applied)
	due := routing.Sooner(q.due, q.partition.scheduler.advance(q.state))

	switch {
	case len(q.router.Children()) > 0 || q.round > q.partition.rounds.applied:
		q.idleSince = time.Time{}
		return routing.Sooner(due, q.router.Tidy(now))
	case q.idleSince.IsZero():
		q.idleSince = now
	case now.Sub(q.idleSince) >= linger:
		q.Close(nil)
		return time.Time{}
	}
	return routing.Sooner(due, q.idleSince.Add(linger))
}

// visitApps flushes each app at most once. It starts where the budget ran out the last time.
func (q *storedQueue) visitApps(now time.Time) {
	if !q.due.IsZero() && !now.Before(q.due) {
		q.due = time.Time{}
		q.revisit()
	}
	for visits := 0; visits < len(q.apps) && q.unvisited > 0 && (visits == 0 || !q.Budget().Spent()); visits++ {
		q.nextApp %= len(q.apps)
		a := q.apps[q.nextApp]
		q.nextApp++
		q.unvisited--
		q.due = routing.Sooner(q.due, a.flush(now))
		if a.dead != nil {
			q.due = routing.Sooner(q.due, a.dead.flush())
		}
	}
}

func (q *storedQueue) Close(reason *model.Error) {
	q.router.Close(reason)
	q.Leave()
}
