package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/replica"
)

// stepsInRound bounds the busy queues that get a step in one round.
const stepsInRound = 64

// rounds is how operations go into the log: one round at a time, so that all which arrive while one is being committed
// share the next. A round is one entry unless it is very large, and unapplied counts those of the proposed one.
type rounds struct {
	ops, proposed               []replica.Op
	proposedRound, appliedRound uint64
	unapplied                   int
	submitted                   []submission
	// busy has the queues with pending operations, in the order in which they get their steps. isBusy has the same.
	busy   []*replica.Queue
	isBusy map[*replica.Queue]bool
}

// add queues an operation, and returns the round that it will be in.
func (p *Partition) add(op replica.Op) (round uint64) {
	p.ops = append(p.ops, op)
	return p.proposedRound + 1
}

func (p *Partition) proposeRound() {
	if p.appliedRound != p.proposedRound {
		return
	}
	// Steps come last, so that they take only the allowance that the others leave.
	p.addSteps()
	if len(p.ops) == 0 {
		return
	}
	for i, op := range p.ops {
		if op.Kind == replica.OpDeclare {
			declared := *op.Declared
			declared.Domain = *p.settings.latest(&declared.Domain)
			p.ops[i].Declared = &declared
		}
	}
	for rest := p.ops; len(rest) > 0; p.unapplied++ {
		var entry []byte
		entry, rest = replica.EncodeOps(p.time, rest)
		p.log.Propose(entry)
	}
	p.proposed, p.ops, p.proposedRound = p.ops, nil, p.proposedRound+1
}

func (p *Partition) noteIfBusy(q *replica.Queue) {
	if q == nil || !q.Busy() || p.isBusy[q] {
		return
	}
	if p.isBusy == nil {
		p.isBusy = map[*replica.Queue]bool{}
	}
	p.busy, p.isBusy[q] = append(p.busy, q), true
}

func (p *Partition) addSteps() {
	if len(p.busy) == 0 {
		return
	}
	p.busy = slices.DeleteFunc(p.busy, func(q *replica.Queue) bool {
		finished := !q.Busy() || p.state.Deleted(q.ID)
		if finished {
			delete(p.isBusy, q)
		}
		return finished
	})
	for _, q := range p.busy[:min(len(p.busy), stepsInRound)] {
		p.add(replica.Op{Kind: replica.OpStep, Queue: q.ID})
	}
	// The first gets most of the allowance, so they take turns at that.
	if len(p.busy) > 1 {
		p.busy = append(p.busy[1:], p.busy[0])
	}
}

func (p *Partition) endRound() {
	p.appliedRound++
	for _, op := range p.proposed {
		state := p.state.Queue(op.Queue)
		p.noteIfBusy(state)
		// A queue waits also for an operation that changes nothing.
		if q := p.queues[op.Queue]; q != nil {
			q.Wake()
		}
		switch op.Kind {
		case replica.OpRetire, replica.OpDelete:
			p.sweeper.forget(op.Queue)
		case replica.OpDeclare:
			// Newer settings may have come while it was on its way.
			p.redeclareIfOld(state)
		}
	}
	p.proposed = nil
}

// submission is an operator's operation that waits for its round, and then until finished reports that its steps are over.
type submission struct {
	round    uint64
	finished func() bool
	done     func(applied bool)
}

// Submit logs an operation, and calls done when it is applied, with all its steps. If the term ends first, it may yet be.
func (p *Partition) Submit(op replica.Op, done func(applied bool)) {
	p.submit(op, done, func() bool {
		q := p.state.Queue(op.Queue)
		return q == nil || !q.Busy()
	})
}

func (p *Partition) submit(op replica.Op, done func(applied bool), finished func() bool) {
	if p.closed {
		done(false)
		return
	}
	p.submitted = append(p.submitted, submission{p.add(op), finished, done})
}

func (p *Partition) answerSubmitted() {
	waiting := p.submitted
	p.submitted = nil
	for _, s := range waiting {
		if p.closed || s.round <= p.appliedRound && s.finished() {
			s.done(!p.closed)
		} else {
			p.submitted = append(p.submitted, s)
		}
	}
}
