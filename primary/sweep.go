package primary

import (
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

const (
	sweepEvery = time.Second
	// thoroughEvery spaces the sweeps that also look for old message IDs, and for packs to merge.
	thoroughEvery = time.Minute
	// replyQueueLife is how long a reply queue waits for an owner that has gone without a word.
	replyQueueLife = 30 * time.Second
	// choresInRound bounds the operations that a sweep adds before it waits for their round.
	choresInRound = 1024
	// trimEvery leaves the copies time to free the history that was dropped for a full disk, before more is dropped.
	trimEvery = time.Second
	// trimParts divides a partition's history into the amounts that are dropped at a time.
	trimParts = 16
)

// sweeper passes over the partition's queues, open or not, and logs what time has done to them: messages that have expired or come due,
// history that is too old, and queues that are idle. A sweep may take many turns.
type sweeper struct {
	partition                    *Partition
	next, nextThorough, nextTrim time.Time
	// restUntil is the earliest that a sweep could find anything, unless wake is called before.
	restUntil time.Time
	// round has the sweeper's last operations. It waits for that round, so that it does not log them twice.
	round uint64
	// pass is the sweep that is under way, or nil.
	pass *sweepPass
	// idleSince has the queues that could be deleted. A new term starts their wait again.
	idleSince map[model.QueueID]time.Time
	// retiring has the idle queues whose deletion is being committed.
	retiring map[model.QueueID]bool
}

type sweepPass struct {
	thorough bool
	next     model.QueueID
	// reading is set while the sweep waits for a pack to be read, since only that has the times of its messages.
	reading      bool
	smallBatches int
}

// wake says that something has changed, so the next sweep must not be skipped.
func (s *sweeper) wake() { s.restUntil = time.Time{} }

// used starts a queue's wait for deletion again. The next sweep might not see the use, which may be over by then.
func (s *sweeper) used(id model.QueueID) { delete(s.idleSince, id) }

func (s *sweeper) forget(id model.QueueID) {
	delete(s.idleSince, id)
	delete(s.retiring, id)
}

func (s *sweeper) begin() {
	p := s.partition
	s.pass = &sweepPass{thorough: !p.now.Before(s.nextThorough)}
	s.next = p.now.Add(sweepEvery)
	if s.pass.thorough {
		s.nextThorough = p.now.Add(thoroughEvery)
		p.batches.free()
		clear(p.packer.packedTo)
		clear(p.expirer.oldest)
	}
	s.restUntil = s.nextThorough
}

// flush begins a sweep if one is due, and goes on with it as far as the budget allows.
func (s *sweeper) flush(budget *work.Budget) (unfinished bool) {
	p := s.partition
	if s.round > p.rounds.applied {
		return false
	}
	if s.pass == nil && !p.now.Before(s.next) && !p.now.Before(s.restUntil) {
		s.begin()
	}
	pass := s.pass
	if pass == nil || pass.reading {
		return false
	}
	opsBefore := len(p.rounds.next)
	for i, q := range p.state.QueuesFrom(pass.next) {
		added := len(p.rounds.next) - opsBefore
		if i > 0 && (pass.reading || budget.Spent() || added >= choresInRound) {
			return !pass.reading && added == 0
		}
		pass.next = q.ID + 1
		pass.smallBatches += q.SmallBatches()
		s.visit(q, pass)
		budget.Spend(q.ChoresWork())
	}
	if !pass.reading {
		s.pass = nil
		p.packer.setSmallBatches(pass.smallBatches)
	}
	return false
}

func (s *sweeper) visit(q *replica.Queue, pass *sweepPass) {
	if q.Ages() || q.Busy() {
		s.wake()
	}
	if due := s.partition.scheduler.advance(q); !due.IsZero() && due.Before(s.restUntil) {
		s.restUntil = due
	}
	s.partition.packer.consider(q)
	s.partition.expirer.consider(q)
	if s.idleTooLong(q) {
		s.retiring[q.ID] = true
		s.round = s.partition.rounds.add(replica.Op{Kind: replica.OpRetire, Queue: q.ID})
	}
	pass.reading = s.addChores(q, pass.thorough, func() {
		pass.reading = false
		s.addChores(q, pass.thorough, nil)
	})
}

// addChores logs the operations that are due for a queue. If some packs must be read first, it logs none,
// reports that it is waiting, and calls wake when they are in memory.
func (s *sweeper) addChores(q *replica.Queue, thorough bool, wake func()) (waiting bool) {
	if q.Busy() {
		return false
	}
	p := s.partition
	var ops []replica.Op
	waiting = p.WithPacks(wake, func(packs replica.Packs) { ops = p.state.Chores(q, p.time, thorough, packs) })
	if waiting {
		return true
	}
	for _, op := range ops {
		s.round = p.rounds.add(op)
	}
	return false
}

// idleTooLong reports whether a queue should be deleted. It also keeps the time since which the queue has been idle.
func (s *sweeper) idleTooLong(q *replica.Queue) bool {
	p := s.partition
	life := q.Domain.IdleDelete
	if model.IsReplyQueue(q.Name) {
		life = replyQueueLife
	}
	if root := p.roots[q.ID]; life == 0 || !q.Disposable() || root != nil && root.inUse() {
		s.used(q.ID)
		return false
	}
	since, idle := s.idleSince[q.ID]
	if !idle {
		since = p.now
		s.idleSince[q.ID] = since
	}
	if due := since.Add(life); due.Before(s.restUntil) {
		s.restUntil = due
	}
	return idle && p.now.Sub(since) >= life
}

// makeRoom drops the oldest history while the disk of a copy is full. Each queue gives up the same share of its own.
func (s *sweeper) makeRoom() {
	p := s.partition
	if p.level < model.Level2 || p.now.Before(s.nextTrim) || !p.shortOfDisk() {
		return
	}
	s.nextTrim = p.now.Add(trimEvery)
	all := p.state.HistoryBytes()
	share := float64(max(all/trimParts, p.sizes.TrimBytes)) / float64(max(all, 1))
	for _, q := range p.state.Queues() {
		if q.HistoryBytes() > 0 && !q.Busy() {
			bytes := int64(math.Ceil(min(share, 1) * float64(q.HistoryBytes())))
			p.rounds.add(replica.Op{Kind: replica.OpTrim, Queue: q.ID, OpRecord: replica.OpRecord{Bytes: bytes}})
		}
	}
}
