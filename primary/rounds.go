package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/replica"
)

// stepsInRound bounds the busy queues that get a step in one round.
const stepsInRound = 64

// rounds puts operations into the log. One round is in flight at a time, and all the operations that arrive
// while it is being committed share the next. A round is one entry, unless it is very large.
type rounds struct {
	partition *Partition
	// next gathers the operations of the next round, and inFlight has those of the round that is being committed.
	next, inFlight []replica.Op
	// proposed and applied are the numbers of the last rounds that were.
	proposed, applied uint64
	// unapplied counts the entries of the round in flight that have yet to be applied.
	unapplied int
	submitted []submission
	// busy has the queues with pending operations, in the order in which they get their steps. isBusy has the same queues.
	busy   []*replica.Queue
	isBusy map[*replica.Queue]bool
}

// add queues an operation, and returns the round that it will be in.
func (r *rounds) add(op replica.Op) (round uint64) {
	r.next = append(r.next, op)
	return r.proposed + 1
}

// propose logs the next round, unless one is in flight or there is nothing to log.
func (r *rounds) propose() {
	if r.applied != r.proposed {
		return
	}
	// Steps come last, so that they take only the allowance that the other operations leave.
	r.addSteps()
	if len(r.next) == 0 {
		return
	}
	p := r.partition
	for i, op := range r.next {
		if op.Kind == replica.OpDeclare {
			declared := *op.Declared
			declared.Domain = *p.settings.latest(&declared.Domain)
			r.next[i].Declared = &declared
		}
	}
	for rest := r.next; len(rest) > 0; {
		var entry []byte
		entry, rest = replica.EncodeOps(p.time, rest)
		p.log.Propose(entry)
		r.unapplied++
	}
	r.inFlight, r.next = r.next, nil
	r.proposed++
}

func (r *rounds) noteIfBusy(q *replica.Queue) {
	if q != nil && q.Busy() && !r.isBusy[q] {
		r.busy = append(r.busy, q)
		r.isBusy[q] = true
	}
}

func (r *rounds) addSteps() {
	r.busy = slices.DeleteFunc(r.busy, func(q *replica.Queue) bool {
		finished := !q.Busy() || r.partition.state.Deleted(q.ID)
		if finished {
			delete(r.isBusy, q)
		}
		return finished
	})
	for _, q := range r.busy[:min(len(r.busy), stepsInRound)] {
		r.add(replica.Op{Kind: replica.OpStep, Queue: q.ID})
	}
	// The first queue gets most of the allowance, so the list is rotated.
	if len(r.busy) > 1 {
		r.busy = append(r.busy[1:], r.busy[0])
	}
}

// entryApplied counts an entry of the round in flight, and ends the round if that was its last.
func (r *rounds) entryApplied() {
	r.unapplied--
	if r.unapplied > 0 {
		return
	}
	r.applied++
	p := r.partition
	for _, op := range r.inFlight {
		state := p.state.Queue(op.Queue)
		r.noteIfBusy(state)
		// A queue may be waiting for the round even if its operation has changed nothing.
		if q := p.roots[op.Queue]; q != nil {
			q.Wake()
		}
		switch op.Kind {
		case replica.OpRetire, replica.OpDelete:
			p.sweeper.forget(op.Queue)
		case replica.OpDue:
			p.scheduler.applied(op.Queue)
		case replica.OpLevel:
			// The open queues tell their producers of it.
			p.wakeAll()
		case replica.OpDeclare:
			// Newer settings may have come while it was in flight.
			p.settings.redeclareIfOld(state)
		}
	}
	r.inFlight = nil
}

// submission is an operator's operation. It waits for its round, and then until finished reports that its steps are over.
type submission struct {
	round    uint64
	finished func() bool
	done     func(applied bool)
}

// Submit logs an operation, and calls done(true) when it is applied, with all its steps.
// If the term ends first it calls done(false), and the operation may yet be applied.
func (p *Partition) Submit(op replica.Op, done func(applied bool)) {
	p.rounds.submit(op, done, func() bool {
		q := p.state.Queue(op.Queue)
		return q == nil || !q.Busy()
	})
}

func (r *rounds) submit(op replica.Op, done func(applied bool), finished func() bool) {
	if r.partition.closed {
		done(false)
		return
	}
	round := r.add(op)
	r.submitted = append(r.submitted, submission{round, finished, done})
}

func (r *rounds) answerSubmitted() {
	p := r.partition
	waiting := r.submitted
	r.submitted = nil
	for _, s := range waiting {
		if p.closed || s.round <= r.applied && s.finished() {
			s.done(!p.closed)
		} else {
			r.submitted = append(r.submitted, s)
		}
	}
}
