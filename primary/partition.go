// Package primary is the root of the trees of one partition's queues: it admits puts, chooses consumers,
// and logs their verdicts. It exists for one term of leadership, and rebuilds all that it knows from
// the replicated state and from what its children report. It does no I/O and reads no clock.
//
// The rules of delivery are in testdata/transcripts, as inputs and the frames that follow. In the code, start with
// [Partition], which the loop drives. It has a storedQueue, a streamQueue or a broadcastQueue for each open queue. A storedQueue has
// an app for each of its apps, and app.flush shows the way of a message from the log to a consumer.
//
// It is a part of the broker and no API for other programs.
package primary

import (
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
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
	// FullDisk names a node whose disk has no room for puts, if there is one.
	FullDisk() (node string, full bool)
	// MakingRoom reports whether a disk is full, and history is being dropped to make room on it. Puts wait meanwhile.
	MakingRoom() bool
	Date() Date
	Founding() model.Founding
}

// Sizes has the sizes of a primary's steps. Tests make them small, to meet many. All others use DefaultSizes.
type Sizes struct {
	// Step is the allowance of one entry, for operations on many messages.
	Step int
	// A queue's small batches are packed when it has PackFrom of them, as far as they are older than PackAfter.
	PackFrom  int
	PackAfter time.Duration
	// TrimBytes is the least history that is dropped at a time for a full disk. Less than a segment may free nothing.
	TrimBytes int64
}

// DefaultSizes has the sizes for production. They leave consumers time to settle a batch before it is packed.
var DefaultSizes = Sizes{Step: replica.DefaultStepSize, PackFrom: 4096, PackAfter: time.Second, TrimBytes: 32 << 20}

// Config is what a primary needs.
type Config struct {
	Log  Log
	Host Host
	// State must have every entry of the terms before this one.
	State *replica.State
	// Book has the traffic counters, which outlive the term.
	Book  tally.Book
	Sizes Sizes
	// Caches has what the loop keeps of its streams and state queues, which also outlives the term.
	Caches *stream.Caches
}

// Partition is the primary of a partition.
type Partition struct {
	log    Log
	host   Host
	state  *replica.State
	book   tally.Book
	sizes  Sizes
	caches *stream.Caches

	// since is when the term began and now is when the present turn did, by the loop's steady clock.
	since, now time.Time
	// time is now by the partition's clock.
	time  time.Time
	clock clock
	// level is the state's, or the higher one that has been proposed.
	level  model.Level
	closed bool

	// roots has the open queues, and queues those of them that have apps.
	roots  map[model.QueueID]root
	queues map[model.QueueID]*storedQueue
	// cutOffUntil ends the wait for the subscribers of broadcasts that were closed within this term, and will open again.
	cutOffUntil time.Time
	// leasesHeldUntil is when the last lease ends that an earlier primary, or a root that has closed, may have granted.
	leasesHeldUntil time.Time
	// noLeasesUntil has the queues that are about to be removed.
	noLeasesUntil map[model.QueueID]time.Time

	puts      puts
	rounds    rounds
	settings  settings
	batches   openedBatches
	sweeper   sweeper
	packer    packer
	expirer   expirer
	scheduler scheduler
	pins      []pin
	putRates  putRates
}

// New starts a term.
func New(now time.Time, config Config) *Partition {
	p := &Partition{log: config.Log, host: config.Host, state: config.State, book: config.Book, sizes: config.Sizes,
		caches: config.Caches, leasesHeldUntil: now.Add(wire.LeaseHold), noLeasesUntil: map[model.QueueID]time.Time{},
		since: now, clock: startClock(now, config.State, config.Host.Date()), level: config.State.Level(),
		roots: map[model.QueueID]root{}, queues: map[model.QueueID]*storedQueue{}}
	p.puts = puts{partition: p, withheld: withheldReceipts{byQueue: map[model.QueueID][]withheld{}}}
	p.rounds = rounds{partition: p, isBusy: map[*replica.Queue]bool{}}
	p.settings = settings{partition: p, domains: map[string]*model.Domain{}}
	p.batches = openedBatches{log: p.log}
	p.sweeper = sweeper{partition: p, next: now.Add(sweepEvery), nextThorough: now.Add(thoroughEvery),
		idleSince: map[model.QueueID]time.Time{}, retiring: map[model.QueueID]bool{}}
	p.packer = packer{partition: p, packedTo: map[model.QueueID]uint64{}}
	p.expirer = expirer{partition: p, oldest: map[model.QueueID]int64{}}
	p.scheduler = scheduler{partition: p, committing: map[model.QueueID]bool{}}
	p.Begin(now)
	for _, q := range p.state.Queues() {
		p.rounds.noteIfBusy(q)
	}
	return p
}

// Begin starts a turn.
func (p *Partition) Begin(now time.Time) { p.now, p.time = now, p.clock.at(now) }

// State is the replicated state. The caller may read it until the next turn, and must not change it.
func (p *Partition) State() *replica.State { return p.state }

// Raise takes the partition to the cluster's level.
func (p *Partition) Raise(level model.Level) {
	if level.Number() > p.level.Number() {
		p.level = level
		p.rounds.add(replica.Op{Kind: replica.OpLevel, OpRecord: replica.OpRecord{Level: level, StepSize: p.sizes.Step}})
		// A stream or a state queue may be waiting for this level.
		p.wakeAll()
	}
}

func (p *Partition) wakeAll() {
	for _, id := range slices.Sorted(maps.Keys(p.roots)) {
		p.roots[id].Wake()
	}
}

// root is the primary's hop of one queue.
type root interface {
	routing.Hop
	// inUse reports whether the queue's children keep it from being deleted as idle.
	inUse() bool
	domain() *model.Domain
	// reconfigure follows what an entry has done to the queue's settings or its list of apps.
	reconfigure()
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
	s.partition.sweeper.wake()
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
	switch mode := queue.Domain.Mode; {
	case mode == model.Broadcast:
		// A broadcast queue is in the state only so that it is found when it is idle.
		p.roots[queue.ID] = newBroadcastQueue(p, queue, slot)
	case mode.Followed():
		p.roots[queue.ID] = newStreamQueue(p, queue, slot)
	default:
		p.queues[queue.ID] = newStoredQueue(p, queue, slot)
		p.roots[queue.ID] = p.queues[queue.ID]
	}
	return p.roots[queue.ID]
}

// Applied takes the result of each entry of this term, and returns about what that has cost.
func (p *Partition) Applied(applied replica.Applied) work.Units {
	p.sweeper.wake()
	p.count(&applied)
	if q, ok := p.roots[applied.Queue].(*streamQueue); ok {
		q.stored(&applied)
	}
	switch {
	case applied.Receipt != nil:
		p.puts.applied(applied)
		return work.Microsecond
	case applied.Packed:
		p.packer.unapplied--
		return 0
	case applied.Expiry:
		p.expirer.unapplied--
		return 0
	}
	p.rounds.entryApplied()
	cost := p.follow(applied.Ops)
	p.rounds.answerSubmitted()
	return cost
}

// follow brings the open queues up to date with an entry's operations.
func (p *Partition) follow(ops []replica.Op) (cost work.Units) {
	var reconfigured []model.QueueID
	for _, op := range ops {
		switch root := p.roots[op.Queue]; {
		case root == nil:
		case p.state.Deleted(op.Queue):
			root.Close(model.Errorf(model.CodeNotFound, "the queue has been removed"))
		case reconfigures(op.Kind):
			reconfigured = append(reconfigured, op.Queue)
		case root.domain().Mode.Followed():
			root.(*streamQueue).followOp()
		case p.queues[op.Queue] != nil:
			p.queues[op.Queue].applied(op)
			cost += work.Microsecond + work.Items(4*(len(op.Offsets)+len(op.Dead)+len(op.Undelayed)))
		}
	}
	slices.Sort(reconfigured)
	for _, id := range slices.Compact(reconfigured) {
		if root := p.roots[id]; root != nil {
			root.reconfigure()
			cost += work.Items(len(p.state.Queue(id).Apps) + len(root.Router().Children()))
		}
	}
	return cost
}

func reconfigures(kind replica.OpKind) bool {
	return kind == replica.OpDeclare || kind == replica.OpRegister || kind == replica.OpUnregister || kind == replica.OpSeek
}

// Flush does the partition's own chores, and proposes the next round. It comes after the flushes of the queues.
// It reports whether the budget has left work for the next turn.
func (p *Partition) Flush(budget *work.Budget) (unfinished bool) {
	p.checkDate()
	unfinished = p.puts.flush(budget)
	unfinished = p.settings.flush(budget) || unfinished
	unfinished = p.sweeper.flush(budget) || unfinished
	unfinished = p.expirer.flush(budget) || unfinished
	unfinished = p.packer.flush(budget) || unfinished
	p.sweeper.makeRoom()
	p.rounds.propose()
	p.batches.endTurn()
	return unfinished
}

func (p *Partition) shortOfDisk() bool {
	_, full := p.host.FullDisk()
	return full || p.host.MakingRoom()
}

// Close ends the term. The next primary may yet store the puts in flight, and their producers learn that when they resend.
func (p *Partition) Close() {
	p.closed = true
	p.puts.cancel()
	p.rounds.answerSubmitted()
	p.settings.answerWaiting()
}
