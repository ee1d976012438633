// Package replica is the replicated state of one partition: its queues' offsets, what each app has not settled,
// attempts, and producers' sequences. Every copy applies the same entries and so holds the same state.
// The messages themselves stay in the log, and only the primary knows who holds which.
//
// Start with [State.Apply]. entry.go and op.go say what an entry can have, producer.go applies a put, stages.go applies
// the operations, and checkpoint.go has the layout of the whole state.
//
// Two words have a second meaning here. A state queue is a queue whose mode is state, and an entry of such a queue is
// a topic and a key. entries.go and entry_admission.go are about those, and not about the entries of the log.
//
// It is a part of the broker and no API for other programs.
package replica

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// State is one partition. Others may read its queues and apps, and only Apply changes them.
type State struct {
	queues map[model.QueueID]*Queue
	// order has the queues by ID.
	order []*Queue
	// level chooses the rules by which entries are applied. stepSize is 0 at level 1.
	level    model.Level
	stepSize int
	// now is the latest time of any entry, so that stored times never fall, whatever the primaries' clocks do.
	now   int64
	dates dates
	// trimmedAt is when history was last dropped before its retention had ended, or 0.
	trimmedAt int64
	// producers and ids are sums over the queues.
	producers, ids int
	// deleted has the IDs of former queues, which a late declaration must not bring back.
	deleted offsets.Set
	// retired has the names of the queues that were deleted for being idle, until the topology has forgotten them.
	retired map[model.QueueID]string
	// changes has the IDs of the operators' latest changes, oldest first, so that a repeat of one does nothing.
	changes []wire.ChangeID
	// freezing has the frozen copies that have yet to take some of the queues.
	freezing []*Frozen
}

// Applied is what an entry did.
type Applied struct {
	Index uint64
	// Receipt answers a put to Queue, and Stored is the offsets that it added.
	Receipt *wire.Receipt
	Queue   model.QueueID
	Stored  wire.Range
	// In a stream or a state queue, Messages has those messages end to end, and Date is when they were stored.
	Messages []byte
	Date     int64
	// Offered and Bytes are the size of the put, stored or not.
	Offered, Bytes int
	// Packed says that the entry was a pack of Queue, and Expiry that it had deletes for some of its entries, which Stored has.
	Packed, Expiry bool
	// Ops has the operations that may have changed something, each for one queue and at most one app, with the offsets
	// that it changed. An operation that takes several steps is listed again for each entry that goes on with it.
	Ops []Op
	// Work is about what the entry cost.
	Work work.Units
}

// NewState makes an empty partition.
func NewState() *State {
	return &State{queues: map[model.QueueID]*Queue{}, retired: map[model.QueueID]string{}}
}

// Level is the one whose rules the partition follows.
func (s *State) Level() model.Level { return s.level }

// TrimmedAt is when history was last dropped for a full disk, by the partition's clock. It is the zero time if none ever was.
func (s *State) TrimmedAt() time.Time {
	if s.trimmedAt == 0 {
		return time.Time{}
	}
	return time.Unix(0, s.trimmedAt)
}

// Queue finds a queue, or returns nil.
func (s *State) Queue(id model.QueueID) *Queue { return s.queues[id] }

// Deleted reports whether a queue has been deleted.
func (s *State) Deleted(id model.QueueID) bool { return s.deleted.Has(uint64(id)) }

// Queues lists the queues, oldest first. The list is valid until the next Apply.
func (s *State) Queues() []*Queue { return s.order }

// QueuesFrom is Queues from an ID on, for whoever goes through them in several turns.
func (s *State) QueuesFrom(id model.QueueID) []*Queue { return s.order[s.placeOf(id):] }

func (s *State) placeOf(id model.QueueID) int {
	return sort.Search(len(s.order), func(i int) bool { return s.order[i].ID >= id })
}

// toChange finds a queue that is about to be changed, or returns nil. Any frozen copy that lacks the queue takes it first.
func (s *State) toChange(id model.QueueID) *Queue {
	for _, frozen := range s.freezing {
		frozen.takeEarly(id)
	}
	return s.queues[id]
}

// Apply takes the next committed entry. It reads nothing but the entry and the state.
// An error means that the entry is not of this format, and then nothing has changed.
func (s *State) Apply(index uint64, data []byte) (applied Applied, err error) {
	e, err := decodeEntry(data)
	if err != nil {
		return Applied{}, fmt.Errorf("entry %d cannot be read: %w", index, err)
	}
	before := s.now
	s.now = max(s.now, e.time)
	switch e.kind {
	case entryPut:
		applied = s.put(index, e.put)
	case entryPack:
		applied = Applied{Packed: true, Queue: e.pack.Queue, Work: work.Items(len(e.pack.Counts) + len(e.pack.offsets))}
		if q := s.toChange(e.pack.Queue); q != nil {
			applied.Work += work.Items(q.applyPack(index, e.pack))
		}
	case entryExpiry:
		applied = s.expire(index, e.put, e.expired)
	case entryOps:
		applied = s.applyOps(e.ops, before)
	}
	applied.Index = index
	applied.Work += work.Microsecond
	return applied, nil
}

func (s *State) put(index uint64, put Put) (applied Applied) {
	if q := s.toChange(put.Queue); q == nil {
		applied = answer(wire.Refused, errQueueGone)
	} else {
		summarized := q.backlog.known
		applied = s.applyPut(index, q, put)
		if put.Marked {
			applied.Work += work.Items(timedCost * q.schedule.among(wire.Ranges{}.Append(applied.Stored)).Len())
		}
		s.describeStored(q, &put, &applied)
		if q.backlog.known != summarized {
			applied.Work += work.Units(len(q.Apps)) * 2 * work.Microsecond
		}
	}
	if put.Marked {
		applied.Work += work.Items(4 * put.Count)
	}
	if applied.Receipt.Time != 0 {
		applied.Receipt.Time = s.Date(applied.Receipt.Time)
	}
	applied.Queue = put.Queue
	applied.Offered, applied.Bytes = put.Count, len(put.Batch)
	return applied
}

// describeStored adds what the readers of a stream or a state queue need to the result of a batch.
func (s *State) describeStored(q *Queue, put *Put, applied *Applied) {
	if q.Domain.Mode.Followed() && applied.Stored.Len() > 0 {
		applied.Messages, applied.Date = q.BatchAt(applied.Stored.First).storedOf(put), s.Date(s.now)
	}
	if q.entries != nil {
		applied.Work += work.Items(entryCost * applied.Stored.Len())
	}
}

// applyOps applies the operations of one entry. before is the partition's time before that entry.
func (s *State) applyOps(ops []Op, before int64) Applied {
	step := &step{now: s.now, size: s.stepSize, done: make([]Op, 0, len(ops))}
	var tidying work.Units
	for _, op := range ops {
		if op.Kind == OpBarrier || s.Made(op.Change) {
			continue
		}
		if op.Change != 0 {
			s.changes = append(s.changes[max(len(s.changes)+1-wire.RememberedChanges, 0):], op.Change)
		}
		step.level, step.ahead = s.level, s.ahead()
		switch op.Kind {
		case OpLevel:
			if op.Level > s.level {
				s.level, s.stepSize = op.Level, op.StepSize
			}
		case OpClock:
			s.dates = s.dates.corrected(before+1, op.Ahead)
		case OpConfigure:
			s.configureAll(op, step)
		case OpSweep:
			tidying += s.forgetOld(op.Queue, step)
			s.applyOp(op, step)
		default:
			s.applyOp(op, step)
		}
	}
	return Applied{Ops: step.done, Work: tidying + work.Items(step.spent) + work.Units(len(ops)+len(step.done))*work.Microsecond}
}

// Made reports whether an operation with that Change has been applied.
func (s *State) Made(change wire.ChangeID) bool {
	return change != 0 && slices.Contains(s.changes, change)
}

func (s *State) applyOp(op Op, step *step) {
	switch q := s.toChange(op.Queue); {
	case op.Kind == OpDelete:
		s.delete(op.Queue)
		step.report(op)
	case op.Kind == OpForget:
		delete(s.retired, op.Queue)
		step.report(op)
	case op.Kind == OpDeclare && op.Declared.Domain.Mode.Followed() && s.level < model.Level3:
		// No checkpoint of this level could hold the queue.
	case op.Kind >= OpExpireAged && s.level < model.Level5:
		// A checkpoint of this level has no room for their effects.
	case op.Kind == OpDeclare && q == nil && !s.Deleted(op.Queue):
		q = newQueue(*op.Declared)
		s.add(q)
		step.report(op)
		q.configure(q.Domain, step)
	case q == nil:
	case op.Kind == OpDeclare:
		step.report(op)
		if q.Predates(&op.Declared.Domain) {
			q.configure(op.Declared.Domain, step)
		}
	case op.Kind == OpRetire:
		if q.Disposable() {
			s.delete(op.Queue)
			s.retired[op.Queue] = q.Name
		}
		step.report(op)
	case op.Kind == OpStep:
		q.resume(step)
	default:
		if op.Kind == OpTrim && op.Bytes > 0 && q.history.bytes > 0 {
			s.trimmedAt = s.now
		}
		q.begin(op, step)
	}
}

func (s *State) configureAll(op Op, step *step) {
	for _, q := range s.order {
		if q.Predates(&op.Declared.Domain) {
			op.Queue = q.ID
			step.report(op)
			s.toChange(q.ID).configure(op.Declared.Domain, step)
		}
	}
}

// forgetOld drops the producers and message IDs that a queue need no longer remember. The limit on IDs bounds their work.
func (s *State) forgetOld(id model.QueueID, step *step) work.Units {
	q := s.toChange(id)
	if q == nil {
		return 0
	}
	ids := q.ids.forget(s.now - int64(q.Domain.Dedup))
	s.ids -= ids
	s.producers -= q.producers.forget(step)
	return work.Items(ids)
}

func (s *State) add(q *Queue) {
	s.queues[q.ID] = q
	s.order = slices.Insert(s.order, s.placeOf(q.ID), q)
	s.producers += q.producers.count
	s.ids += len(q.ids.order)
}

// Predates reports whether the queue has older settings of a domain.
func (q *Queue) Predates(domain *model.Domain) bool {
	return q.Domain.Name == domain.Name && q.Domain.Mode == domain.Mode && q.Domain.Version < domain.Version
}

func (s *State) delete(id model.QueueID) {
	s.deleted.Add(wire.RangesOf(uint64(id)))
	if q := s.queues[id]; q != nil {
		s.producers -= q.producers.count
		s.ids -= len(q.ids.order)
		s.order = slices.Delete(s.order, s.placeOf(id), s.placeOf(id)+1)
		delete(s.queues, id)
	}
}

// Retired lists, by ID and name, the queues that were deleted for being idle and that the topology may still know.
func (s *State) Retired() (queues []model.Queue) {
	for _, id := range slices.Sorted(maps.Keys(s.retired)) {
		queues = append(queues, model.Queue{ID: id, Name: s.retired[id]})
	}
	return queues
}

// Live lists, in order, the entries of the log that hold a kept message.
func (s *State) Live() (indexes []uint64) {
	for _, q := range s.order {
		for batch := range q.Batches(0) {
			indexes = append(indexes, batch.Index)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}
