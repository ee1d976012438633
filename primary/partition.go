// Package primary is the root of the trees of one partition's queues: it admits puts, chooses consumers,
// and logs their verdicts. It exists for one term of leadership, and rebuilds all that it knows from
// the replicated state and from what its children report.
//
// It is a part of the broker and no API for other programs.
package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// Log is the partition's log, seen from its leader.
type Log interface {
	// Propose appends an entry. Entries are applied in the order of these calls, or the leadership ends.
	Propose(entry []byte)
	// Entry returns an applied entry that is in memory.
	Entry(index uint64) (term uint64, data []byte, ok bool)
	// Await reads entries into memory, and then calls wake.
	Await(indexes []uint64, wake func())
	// Process reads applied entries and gives them, by index, to process, outside the loop. Those that are gone are left out.
	// Then it calls done, in the loop. An error of process stops the copy.
	Process(indexes []uint64, process func(entries map[uint64][]byte) error, done func())
	// WhenStillLeading calls done, in order, when it is known whether this was still the leader at the call.
	WhenStillLeading(done func(leading bool))
	// SyncedByAll is the last entry that every voting copy has on its disk.
	SyncedByAll() uint64
}

// Host is what the primary's loop knows of the nodes that have the partition's copies.
type Host interface {
	// PutRefusal says why no put can be stored now, or is nil.
	PutRefusal() *model.Error
	// MakingRoom reports whether a disk is full and history is giving way on it. Puts wait meanwhile.
	MakingRoom() bool
	Date() Date
}

// Sizes has the sizes of a primary's steps. Only tests, which want to meet many of them, use others than DefaultSizes.
type Sizes struct {
	// Step is the allowance of one entry, for operations on many messages.
	Step int
	// A queue's small batches are packed when it has PackFrom of them, as far as they are older than PackAfter.
	PackFrom  int
	PackAfter time.Duration
	// TrimBytes is the least history that gives way at a time. Less than a segment may free nothing.
	TrimBytes int64
}

// DefaultSizes pack nothing that consumers are about to settle.
var DefaultSizes = Sizes{Step: replica.DefaultStepSize, PackFrom: 4096, PackAfter: time.Second, TrimBytes: 32 << 20}

// Config is what a primary needs.
type Config struct {
	Log  Log
	Host Host
	// State must have every entry of the terms before this one.
	State *replica.State
	// Book outlives the term.
	Book  tally.Book
	Sizes Sizes
}

// Partition is the primary of a partition.
type Partition struct {
	log   Log
	host  Host
	state *replica.State
	book  tally.Book
	sizes Sizes

	// since is when the term began, and now is the present turn, in steady time. time is that turn by the partition's clock.
	since, now, time time.Time
	clock            clock
	// level is the state's, or the higher one that has been proposed.
	level  model.Level
	closed bool

	// roots has the open queues, and queues those of them that store messages.
	roots  map[model.QueueID]root
	queues map[model.QueueID]*storedQueue
	// cutOffUntil ends the wait for the subscribers of broadcasts that were closed within this term, and will open again.
	cutOffUntil time.Time

	puts
	rounds
	settings settings
	opened   openedBatches
	sweeper  sweeper
	packer   packer
}

// New starts a term.
func New(now time.Time, config Config) *Partition {
	p := &Partition{log: config.Log, host: config.Host, state: config.State, book: config.Book, sizes: config.Sizes,
		since: now, clock: startClock(now, config.State, config.Host.Date()), level: config.State.Level(), sweeper: newSweeper(now),
		roots: map[model.QueueID]root{}, queues: map[model.QueueID]*storedQueue{}}
	p.Begin(now)
	for _, q := range p.state.Queues() {
		p.noteIfBusy(q)
	}
	return p
}

// Begin starts a turn.
func (p *Partition) Begin(now time.Time) { p.now, p.time = now, p.clock.at(now) }

// State is for reading, until the next turn.
func (p *Partition) State() *replica.State { return p.state }

// Raise takes the partition to the cluster's level.
func (p *Partition) Raise(level model.Level) {
	if level.Number() > p.level.Number() {
		p.level = level
		p.add(replica.Op{Kind: replica.OpLevel, OpRecord: replica.OpRecord{Level: level, StepSize: p.sizes.Step}})
	}
}

// root is the primary's hop of one queue.
type root interface {
	routing.Hop
	inUse() bool
	domain() *model.Domain
	// reshape follows what an entry has done to the queue's settings or its list of apps.
	reshape()
}

// rootSlot takes a queue out of its partition's tables when it ends.
type rootSlot struct {
	routing.Slot
	partition *Partition
	id        model.QueueID
}

func (s rootSlot) Leave() {
	delete(s.partition.roots, s.id)
	delete(s.partition.queues, s.id)
	s.partition.sweeper.stir()
	s.Slot.Leave()
}

// Deleting reports whether a queue has been deleted, or is about to be. It must not be opened.
func (p *Partition) Deleting(id model.QueueID) bool {
	return p.state.Deleted(id) || p.sweeper.retiring[id]
}

// Open makes the root of a queue's tree.
func (p *Partition) Open(queue model.Queue, slot routing.Slot) routing.Hop {
	slot = rootSlot{slot, p, queue.ID}
	queue.Domain = *p.settings.latest(&queue.Domain)
	// A broadcast queue is in the state only so that it is found when it is idle.
	if queue.Domain.Mode == model.Broadcast {
		p.roots[queue.ID] = newBroadcastQueue(p, queue, slot)
	} else {
		p.queues[queue.ID] = newStoredQueue(p, queue, slot)
		p.roots[queue.ID] = p.queues[queue.ID]
	}
	return p.roots[queue.ID]
}

// Applied takes the result of each entry of this term, and returns about what that has cost.
func (p *Partition) Applied(applied replica.Applied) work.Units {
	p.sweeper.stir()
	p.count(&applied)
	switch {
	case applied.Receipt != nil:
		p.answerPut(applied)
		return work.Microsecond
	case applied.Packed:
		p.packer.unapplied--
		return 0
	}
	p.unapplied--
	if p.unapplied == 0 {
		p.endRound()
	}
	cost := p.follow(applied.Ops)
	p.answerSubmitted()
	return cost
}

// follow brings the open queues up to date with an entry's operations.
func (p *Partition) follow(ops []replica.Op) (cost work.Units) {
	var reshaped []model.QueueID
	for _, op := range ops {
		switch root := p.roots[op.Queue]; {
		case root == nil:
		case p.state.Deleted(op.Queue):
			root.Close(model.Errorf(model.CodeNotFound, "the queue has been removed"))
		case reshapes(op.Kind):
			reshaped = append(reshaped, op.Queue)
		case p.queues[op.Queue] != nil:
			p.queues[op.Queue].applied(op)
			cost += work.Microsecond + work.Items(4*(len(op.Offsets)+len(op.Dead)))
		}
	}
	slices.Sort(reshaped)
	for _, id := range slices.Compact(reshaped) {
		p.roots[id].reshape()
		cost += work.Items(len(p.state.Queue(id).Apps) + len(p.roots[id].Router().Children()))
	}
	return cost
}

func reshapes(kind replica.OpKind) bool {
	return kind == replica.OpDeclare || kind == replica.OpRegister || kind == replica.OpUnregister || kind == replica.OpSeek
}

// Flush does the partition's own chores, and proposes the next round. It comes after the flushes of the queues.
// It reports whether the budget has left work for the next turn.
func (p *Partition) Flush(budget *work.Budget) (unfinished bool) {
	p.checkDate()
	p.withheld.release(p)
	unfinished = p.proposeWaitingPuts(budget)
	unfinished = p.configureMore(budget) || unfinished
	unfinished = p.sweep(budget) || unfinished
	unfinished = p.pack(budget) || unfinished
	p.makeRoom()
	p.proposeRound()
	p.opened.trim()
	return unfinished
}

// Close ends the term. The puts in flight may yet be stored by the next primary, which their resends will find out.
func (p *Partition) Close() {
	p.closed = true
	p.cancelPuts()
	p.answerSubmitted()
	p.answerConfigured()
}
