package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

const (
	sweepEvery = time.Second
	// thoroughEvery spaces the sweeps that look for old message IDs, and for packs to merge.
	thoroughEvery = time.Minute
	// replyQueueLife is how long a reply queue waits for an owner that has gone without a word.
	replyQueueLife = 30 * time.Second
	// choresInRound bounds the operations that a sweep adds before it waits for their round.
	choresInRound = 1024
)

// sweeper logs what time has done to the partition's queues, open or not. A sweep may take many turns.
type sweeper struct {
	next, nextThorough, nextTrim time.Time
	// restUntil is when a sweep can next find anything, unless an entry is applied or a queue is flushed or closed before.
	restUntil time.Time
	// round is that of its last operations, which no sweep repeats while they are on their way.
	round uint64
	// pass is the sweep that is under way, or nil.
	pass *sweepPass
	// idleSince has the queues that could be deleted. A new term starts their wait again.
	idleSince map[model.QueueID]time.Time
	retiring  map[model.QueueID]bool
}

type sweepPass struct {
	thorough bool
	next     model.QueueID
	// reading is set while it waits for the times in a pack.
	reading      bool
	smallBatches int
}

func newSweeper(now time.Time) sweeper {
	return sweeper{next: now.Add(sweepEvery), nextThorough: now.Add(thoroughEvery),
		idleSince: map[model.QueueID]time.Time{}, retiring: map[model.QueueID]bool{}}
}

func (s *sweeper) stir() { s.restUntil = time.Time{} }

func (s *sweeper) forget(id model.QueueID) {
	delete(s.idleSince, id)
	delete(s.retiring, id)
}

// used starts a queue's wait for deletion again, since it may be idle again before the next sweep.
func (p *Partition) used(id model.QueueID) { delete(p.sweeper.idleSince, id) }

func (p *Partition) beginSweep() {
	s := &p.sweeper
	s.pass, s.next = &sweepPass{thorough: !p.now.Before(s.nextThorough)}, p.now.Add(sweepEvery)
	if s.pass.thorough {
		s.nextThorough = p.now.Add(thoroughEvery)
		p.opened = openedBatches{}
		clear(p.packer.packedTo)
	}
	s.restUntil = s.nextThorough
}

func (p *Partition) sweep(budget *work.Budget) (unfinished bool) {
	s := &p.sweeper
	if s.round > p.appliedRound {
		return false
	}
	if s.pass == nil && !p.now.Before(s.next) && !p.now.Before(s.restUntil) {
		p.beginSweep()
	}
	pass, opsBefore := s.pass, len(p.ops)
	if pass == nil || pass.reading {
		return false
	}
	for i, q := range p.state.QueuesFrom(pass.next) {
		if i > 0 && (pass.reading || budget.Spent() || len(p.ops)-opsBefore >= choresInRound) {
			return !pass.reading && len(p.ops) == opsBefore
		}
		pass.next, pass.smallBatches = q.ID+1, pass.smallBatches+q.SmallBatches()
		p.sweepQueue(q, pass)
		budget.Spend(q.ChoresWork())
	}
	if !pass.reading {
		p.endSweep()
	}
	return false
}

func (p *Partition) endSweep() {
	before := p.packFrom()
	p.packer.small, p.sweeper.pass = p.sweeper.pass.smallBatches, nil
	if p.packFrom() < before {
		p.sweeper.stir()
	}
}

func (p *Partition) sweepQueue(q *replica.Queue, pass *sweepPass) {
	s := &p.sweeper
	if q.Ages() || q.Busy() {
		s.stir()
	}
	p.considerPacking(q)
	if p.idleTooLong(q) {
		s.retiring[q.ID] = true
		s.round = p.add(replica.Op{Kind: replica.OpRetire, Queue: q.ID})
	}
	pass.reading = p.addChores(q, pass.thorough, func() {
		pass.reading = false
		p.addChores(q, pass.thorough, nil)
	})
}

// addChores adds none if it reports that it will call wake when some packs have been read.
func (p *Partition) addChores(q *replica.Queue, thorough bool, wake func()) (waiting bool) {
	if q.Busy() {
		return false
	}
	var ops []replica.Op
	if p.WithPacks(wake, func(packs replica.Packs) { ops = q.Chores(nil, p.time, thorough, packs) }) {
		return true
	}
	for _, op := range ops {
		p.sweeper.round = p.add(op)
	}
	return false
}

func (p *Partition) idleTooLong(q *replica.Queue) bool {
	life := q.Domain.IdleDelete
	if model.IsReplyQueue(q.Name) {
		life = replyQueueLife
	}
	if root := p.roots[q.ID]; life == 0 || !q.Disposable() || root != nil && root.inUse() {
		p.used(q.ID)
		return false
	}
	since, idle := p.sweeper.idleSince[q.ID]
	if !idle {
		since, p.sweeper.idleSince[q.ID] = p.now, p.now
	}
	if due := since.Add(life); due.Before(p.sweeper.restUntil) {
		p.sweeper.restUntil = due
	}
	return idle && p.now.Sub(since) >= life
}

// inUse is for a reply queue whether its owner is there.
func (q *storedQueue) inUse() bool {
	return len(q.lanes) > 0 || len(q.router.Children()) > 0 && !model.IsReplyQueue(q.declared.Name)
}

// inUse is always true, since a broadcast queue closes with its last child.
func (q *broadcastQueue) inUse() bool { return true }
