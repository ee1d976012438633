package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

// broadcastQueue is the root of a queue that stores nothing. It gives all subscribers one order.
// No commit tells it that it has been deposed, so its receipts and its confirms wait for a quorum check.
type broadcastQueue struct {
	routing.Slot
	partition     *Partition
	queue         model.Queue
	router        *routing.Router
	traffic       *tally.Traffic
	subscriptions map[*routing.Class]*subscription
	// everything has the subscriptions without a filter, and filtered the others.
	everything []*subscription
	filtered   filter.Index[*subscription]

	subjects [wire.SubjectKinds]subjectTable
	// isNew says that no earlier primary has had the queue, so no subscriber is on its way from one.
	isNew bool
	// strandedUntil ends the wait for the subscribers of a lost hop. The queue stays open until then, to remember it.
	strandedUntil time.Time

	// producers has the last sequence number of each producer, since a put that was given up on an old path may still
	// arrive after later ones, and must not go out. When the map is full it becomes olderProducers.
	producers, olderProducers map[wire.ProducerID]broadcaster
	// puts has those that await their receipts, in order. Of these, the first decided have an outcome,
	// and the first sent have also gone out, if they ever will.
	puts          []*broadcastPut
	sent, decided int
	// matching is the work on the next put to go out, or nil.
	matching    *matching
	lastBarrier uint64
}

// subscription is a class of subscribers.
type subscription struct {
	class *routing.Class
	// subject is nil unless the class wants exactly one subject, and so is in a subjectTable.
	subject *wire.Subject
	// found is the messages of the present batch that match.
	found wire.Ranges
}

// matching is the progress of testing one put's messages against the filters, which may take several turns.
type matching struct {
	parcel wire.Parcel
	// next is the first message that is not finished. matched counts the subscribers of each.
	next    uint64
	matched []int
	// reached has the subscriptions that have found something.
	reached []*subscription
}

func newBroadcastQueue(p *Partition, queue model.Queue, slot routing.Slot) *broadcastQueue {
	p.sweeper.used(queue.ID)
	state := p.state.Queue(queue.ID)
	if state == nil || state.Predates(&queue.Domain) {
		p.rounds.add(replica.Op{Kind: replica.OpDeclare, Queue: queue.ID, Declared: new(queue)})
	} else {
		queue.Domain = state.Domain
	}
	q := &broadcastQueue{Slot: slot, partition: p, queue: queue, traffic: p.book.Of(queue.Domain.Name), isNew: state == nil,
		subscriptions: map[*routing.Class]*subscription{}, producers: map[wire.ProducerID]broadcaster{}}
	q.router = routing.NewRoot(q)
	return q
}

func (q *broadcastQueue) domain() *model.Domain { return &q.queue.Domain }

// inUse is always true, since a broadcast queue closes with its last child.
func (q *broadcastQueue) inUse() bool { return true }

func (q *broadcastQueue) reconfigure() {
	domain := q.partition.state.Queue(q.queue.ID).Domain
	if domain.Version <= q.queue.Domain.Version {
		return
	}
	q.queue.Domain = domain
	for _, c := range q.router.Children() {
		q.Attached(c)
	}
}

func (q *broadcastQueue) Router() *routing.Router { return q.router }

func (q *broadcastQueue) Attached(c *routing.Child) {
	c.Send(&wire.Opened{Channel: c.Channel(), Queue: q.queue})
}

func (q *broadcastQueue) ClassAdded(class *routing.Class) {
	interest := class.Interest
	q.Budget().Spend(admissionWork(interest))
	compiled, err := filter.Compile(interest.Topic, interest.Filter)
	if interest.App != "" || interest.AppFilter != "" || interest.Priority != 0 {
		err = model.Errorf(model.CodeInvalid, "%s is a broadcast queue, and has no apps or priorities: leave them out", q.queue.Name)
	}
	if err != nil {
		class.Refuse(model.AsError(err))
		return
	}
	a := &subscription{class: class, subject: subjectOf(interest)}
	q.subscriptions[class] = a
	if a.subject != nil {
		q.subjects[a.subject.Kind].add(a.subject.Name, class)
	}
	if compiled.MatchesAll() {
		q.everything = append(q.everything, a)
	} else {
		q.filtered.Add(a, compiled)
	}
}

func (q *broadcastQueue) ClassRemoved(class *routing.Class) {
	if a := q.subscriptions[class]; a != nil {
		delete(q.subscriptions, class)
		q.filtered.Remove(a)
		q.everything = slices.DeleteFunc(q.everything, func(other *subscription) bool { return other == a })
		if a.subject != nil {
			q.subjects[a.subject.Kind].remove(a.subject.Name, class)
		}
	}
}

// Settled only notes the loss of a hop, since a subscriber holds nothing.
func (q *broadcastQueue) Settled(g *routing.Group, s wire.Settlement, _ wire.Ranges) {
	if a := q.subscriptions[g.Class]; s.Verdict == wire.Strand && a != nil && a.subject != nil {
		q.strandedUntil = q.partition.now.Add(returnGrace)
	}
}

// match tests more of a checked batch against the filters, and reports whether it has finished.
func (q *broadcastQueue) match(put *wire.Put) (done bool) {
	all := wire.Range{End: uint64(put.Count)}
	if q.matching == nil {
		parcel, _ := wire.NewParcel(wire.Ranges{all}, put.Batch)
		q.matching = &matching{parcel: parcel, matched: make([]int, put.Count)}
	}
	if q.filtered.Len() == 0 {
		return true
	}
	at := q.matching
	left := at.parcel.Messages(wire.Ranges{{First: at.next, End: all.End}})
	return q.filtered.MatchEach(left, q.Budget(), func(position uint64, subscriptions []*subscription) {
		for _, a := range subscriptions {
			if a.found == nil {
				at.reached = append(at.reached, a)
			}
			a.found = a.found.Add(position)
			at.matched[position] += a.class.Consumers
		}
		at.next = position + 1
	})
}

// broadcast sends the batch that has been matched, and returns the number of subscribers for each of its messages.
func (q *broadcastQueue) broadcast(now time.Time, date int64) []int {
	at := q.matching
	q.matching = nil
	all := wire.Ranges{{End: uint64(len(at.matched))}}
	source := &routing.Source{Time: date, Batch: all[0], Parcel: at.parcel}
	unfiltered, groups := 0, 0
	for _, a := range q.everything {
		a.class.Spread(source, all)
		unfiltered += a.class.Consumers
		groups += len(a.class.Groups())
	}
	for _, a := range at.reached {
		a.class.Spread(source, a.found)
		a.found = nil
		groups += len(a.class.Groups())
	}
	q.router.Send(now)
	q.Budget().Spend(work.Items(3 * (1 + groups)))
	for position := range at.matched {
		at.matched[position] += unfiltered
	}
	return at.matched
}

func (q *broadcastQueue) Flush(now time.Time) time.Time {
	// Changes of credit mean nothing to a broadcast, but the router keeps them until they are read.
	for range q.router.Changed {
	}
	q.sendDecided(now)
	if q.router.NeedsBarrier() {
		q.lastBarrier++
		barrier := q.lastBarrier
		q.router.Await(barrier)
		q.partition.log.WhenStillLeading(func(leading bool) {
			if leading {
				q.router.Pass(barrier)
			}
		})
	}
	if len(q.router.Children()) > 0 {
		return time.Time{}
	}
	if now.Before(q.strandedUntil) {
		return q.strandedUntil
	}
	q.Close(nil)
	return time.Time{}
}

func (q *broadcastQueue) Close(reason *model.Error) {
	if reason != nil && reason.Code == model.CodeUnavailable {
		q.partition.cutOffUntil = q.partition.now.Add(returnGrace)
	}
	for _, p := range q.puts {
		p.ticket.Cancel()
	}
	q.puts, q.sent, q.decided = nil, 0, 0
	q.router.Close(reason)
	q.Leave()
}
