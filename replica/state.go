// Package replica is the replicated state of one partition: its queues' offsets, what each app has not settled,
// attempts, and producers' sequences. Every copy applies the same entries and so holds the same state.
// The messages themselves stay in the log; who holds which is the primary's to know.
//
// It is a part of the broker and no API for other programs.
package replica

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// State is one partition. Others may read its queues and apps, and only Apply changes them.
type State struct {
	queues map[wire.QueueID]*Queue
	// now is the latest time of any entry, so that stored times never fall, whatever the primaries' clocks do.
	now       int64
	producers int
	// deleted has the IDs of former queues, which a late declaration must not bring back.
	deleted offsets.Set
}

// Applied is what an entry did.
type Applied struct {
	Index uint64
	// Receipt answers a put to Queue, and Stored is the offsets that it added.
	Receipt *wire.Receipt
	Queue   wire.QueueID
	Stored  wire.Range
	// Ops have only those of their offsets that were unsettled.
	Ops []Op
}

// NewState makes an empty partition.
func NewState() *State { return &State{queues: map[wire.QueueID]*Queue{}} }

// Queue finds a queue, or returns nil.
func (s *State) Queue(id wire.QueueID) *Queue { return s.queues[id] }

// Deleted reports whether a queue has been deleted.
func (s *State) Deleted(id wire.QueueID) bool { return s.deleted.Has(uint64(id)) }

// Queues lists the queues, oldest first.
func (s *State) Queues() []*Queue {
	queues := make([]*Queue, 0, len(s.queues))
	for _, id := range slices.Sorted(maps.Keys(s.queues)) {
		queues = append(queues, s.queues[id])
	}
	return queues
}

// Apply takes the next committed entry. It reads nothing but the entry and the state.
// An error means that the entry is not of this format, and then nothing has changed.
func (s *State) Apply(index uint64, entry []byte) (Applied, error) {
	d := wire.NewDecoder(entry)
	kind, stamp := d.Uint(), d.Int()
	var put Put
	var ops []Op
	if kind == entryPut {
		put = decodePut(d)
	} else {
		d.Require(kind == entryOps)
		ops = wire.DecodeList(d, func() Op { return decodeOp(d) })
	}
	if err := d.Err(); err != nil {
		return Applied{}, fmt.Errorf("entry %d cannot be read: %w", index, err)
	}
	s.now = max(s.now, stamp)
	if kind == entryPut {
		applied := s.applyPut(index, put)
		applied.Index, applied.Queue = index, put.Queue
		return applied, nil
	}
	for i := range ops {
		s.applyOp(&ops[i])
	}
	return Applied{Index: index, Ops: ops}, nil
}

func (s *State) applyOp(op *Op) {
	q := s.queues[op.Queue]
	switch {
	case op.Kind == OpSweep:
		for _, q := range s.queues {
			q.trimHistory(s.now)
			s.producers -= q.forgetProducers(s.now)
		}
	case op.Kind == OpDelete:
		if s.deleted.Add(wire.RangesOf(uint64(op.Queue))); q != nil {
			s.producers -= len(q.producers)
			delete(s.queues, op.Queue)
		}
	case s.Deleted(op.Queue):
	case op.Kind == OpDeclare && q == nil:
		s.queues[op.Queue] = newQueue(*op.Declared)
	case op.Kind == OpDeclare && op.Declared.Domain.Version > q.Domain.Version:
		q.Domain = op.Declared.Domain
	case q == nil:
	case op.Kind == OpPurge && op.App == 0:
		q.purge(op.Through)
	case op.Kind == OpRegister:
		q.register(op.Name, op.Filter)
	default:
		if app := q.App(op.App); app != nil {
			q.applyToApp(app, op, s.now)
		}
	}
}

// NeedsSweep reports whether OpSweep would drop anything.
func (s *State) NeedsSweep(now time.Time) bool {
	for _, q := range s.queues {
		if q.historyToDrop(now.UnixNano(), 0) >= 0 {
			return true
		}
		for _, p := range q.producers {
			if p.forgettable(now.UnixNano()) {
				return true
			}
		}
	}
	return false
}

// Live lists, in order, the entries of the log that hold a kept message.
func (s *State) Live() (indexes []uint64) {
	for _, q := range s.queues {
		for batch := range q.Batches(0) {
			indexes = append(indexes, batch.Index)
		}
	}
	slices.Sort(indexes)
	return indexes
}

// NextGeneration is for a state that may lack entries which were confirmed, and so may give their offsets out again.
func (s *State) NextGeneration() {
	for _, q := range s.queues {
		q.Generation++
	}
}
