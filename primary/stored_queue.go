package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// linger keeps a queue's place in its backlog, and its wait for lost consumers, after its last child has gone.
const linger = 30 * time.Second

// storedQueue is the root of a priority or fan-out queue.
type storedQueue struct {
	routing.Slot
	partition *Partition
	id        model.QueueID
	// state is nil until the queue's declaration is applied, and its pending operations from before it was opened:
	// they may be verdicts of a former term, which a consumer would otherwise claim and give again.
	state *replica.Queue
	// declared is the queue as it was opened.
	declared model.Queue
	// version is that of the settings which the apps and the children have been given.
	version uint64
	router  *routing.Router
	// round is the last one that has an operation of this queue. A report is confirmed when it is applied.
	round uint64

	// apps is in the order of state.Apps.
	apps       []*app
	appsByID   map[replica.AppID]*app
	lanes      map[*routing.Class]*lane
	selectors  selectors
	candidates []candidate
	// reads has those that wait for the disk. The first is under way.
	reads []read

	// The apps take turns. unvisited counts those, from nextApp on, that have had none since something last happened.
	nextApp, unvisited int
	// due is when an app next needs a turn without that, or the zero time.
	due       time.Time
	idleSince time.Time
}

func newStoredQueue(p *Partition, queue model.Queue, slot routing.Slot) *storedQueue {
	q := &storedQueue{Slot: slot, partition: p, id: queue.ID, declared: queue, lanes: map[*routing.Class]*lane{}}
	q.router, q.selectors.queue = routing.NewRoot(q), q
	if state := p.state.Queue(queue.ID); state == nil || state.Predates(&queue.Domain) {
		q.add(replica.Op{Kind: replica.OpDeclare, Declared: &queue})
	}
	q.reshape()
	return q
}

func (q *storedQueue) Router() *routing.Router { return q.router }

func (q *storedQueue) domain() *model.Domain {
	if q.state == nil || q.state.Predates(&q.declared.Domain) {
		return &q.declared.Domain
	}
	return &q.state.Domain
}

// Wake gives every app a turn.
func (q *storedQueue) Wake() {
	q.unvisited = len(q.apps)
	q.Slot.Wake()
}

// revisit is Wake for an app that has work left.
func (q *storedQueue) revisit() { q.unvisited = len(q.apps) }

func (q *storedQueue) Attached(c *routing.Child) {
	if !model.IsReplyQueue(q.declared.Name) {
		q.partition.used(q.id)
	}
	if q.state != nil {
		c.Send(&wire.Opened{Channel: c.Channel(), Queue: q.state.Queue})
	}
}

func (q *storedQueue) add(op replica.Op) {
	op.Queue = q.id
	q.round = q.partition.add(op)
}

// applied follows an operation on an app's messages.
func (q *storedQueue) applied(op replica.Op) {
	q.Wake()
	if a := q.appsByID[op.App]; a != nil && a.generation == a.state.Generation {
		a.applied(op)
	}
}

func (q *storedQueue) reshape() {
	fresh, state := q.state == nil, q.partition.state.Queue(q.id)
	if fresh && (state == nil || state.Busy()) {
		return
	}
	q.state = state
	q.followApps()
	q.Wake()
	if !fresh && q.version == q.state.Domain.Version {
		return
	}
	q.version = q.state.Domain.Version
	for _, a := range q.apps {
		a.configure()
		if !q.state.Domain.Allows(a.state.Name) {
			a.refuseAll(wire.Refusal{Error: q.notAllowed(a.state.Name)})
		}
		if a.letters != nil {
			a.letters.unsort()
		}
	}
	for _, c := range q.router.Children() {
		q.Attached(c)
	}
}

func (q *storedQueue) Flush(now time.Time) time.Time {
	q.partition.sweeper.stir()
	if q.state == nil {
		q.reshape()
	}
	// The end of each step wakes it.
	if q.state != nil && q.state.Busy() {
		return time.Time{}
	}
	q.admitCandidates()
	for class := range q.router.Changed {
		if l := q.lanes[class]; l != nil {
			l.app.laneChanged(l)
		}
	}
	unscanned := q.selectors.scan()
	q.visitApps(now)
	if unscanned || q.unvisited > 0 {
		q.Resume()
	}
	q.router.Send(now)
	// A report that changes nothing needs a round too, since a deposed primary sees nothing in an ack of its successor's message.
	if q.router.NeedsBarrier() && q.round <= q.partition.proposedRound {
		q.add(replica.Op{Kind: replica.OpBarrier})
	}
	q.router.Await(q.round)
	q.router.Pass(q.partition.appliedRound)

	switch {
	case len(q.router.Children()) > 0 || q.round > q.partition.appliedRound:
		q.idleSince = time.Time{}
		return routing.Sooner(q.due, q.router.Tidy(now))
	case q.idleSince.IsZero():
		q.idleSince = now
	case now.Sub(q.idleSince) >= linger:
		q.Close(nil)
		return time.Time{}
	}
	return routing.Sooner(q.due, q.idleSince.Add(linger))
}

// visitApps gives each app at most one turn, and goes on where the budget ended the last time.
func (q *storedQueue) visitApps(now time.Time) {
	if !q.due.IsZero() && !now.Before(q.due) {
		q.due = time.Time{}
		q.revisit()
	}
	for visits := 0; visits < len(q.apps) && q.unvisited > 0 && (visits == 0 || !q.Budget().Spent()); visits++ {
		q.nextApp %= len(q.apps)
		a := q.apps[q.nextApp]
		q.nextApp, q.unvisited = q.nextApp+1, q.unvisited-1
		for side := range a.sides {
			q.due = routing.Sooner(q.due, side.flush(now))
		}
	}
}

func (q *storedQueue) Close(reason *model.Error) {
	q.router.Close(reason)
	q.Leave()
}
