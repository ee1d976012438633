package replica

import (
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Streams and state queues have no apps, so few operations mean anything to them. A stream's batches are all history,
// which ends with its retention and never for a full disk. entries.go has the rest of a state queue.

// These take the place of stagesOf, and are as much a part of the storage format.
var (
	streamStages = [opKinds][]stage{
		OpSweep: {(*Queue).trim},
		OpTrim:  {(*Queue).trim},
		OpPurge: {(*Queue).beginPurge, (*Queue).purgeBatches},
	}
	stateStages = [opKinds][]stage{
		OpSweep: {(*Queue).discardDeletes},
		OpTrim:  {(*Queue).discardDeletes},
		OpPurge: {(*Queue).beginPurge, (*Queue).purgeEntries},
	}
)

func (q *Queue) stages(kind OpKind) []stage {
	switch q.Domain.Mode {
	case model.Stream:
		return streamStages[kind]
	case model.State:
		return stateStages[kind]
	}
	return stagesOf[kind]
}

// Floor is the offset below which a stream has discarded its messages, or a state queue may have discarded a delete. It never falls within a generation.
func (q *Queue) Floor() uint64 {
	if q.entries != nil {
		return q.entries.floor
	}
	return q.FirstKept(0)
}

// beginPurge starts the queue's next generation, which voids every cursor. If nothing has been stored since
// the purge was asked for, it also empties a state queue, which is far quicker than going through its entries.
func (q *Queue) beginPurge(op *Op, s *step) bool {
	q.Generation++
	s.report(*op)
	if q.entries != nil && q.Next <= op.Through {
		floor := q.entries.floor
		q.entries, q.batches = newEntries(), batchList{}
		q.entries.floor = floor
		q.Messages, q.Bytes, q.smallBatches, q.backlogBound, q.backlogBytes = 0, 0, 0, 0, 0
	}
	return true
}

// purgeBatches drops a stream's messages below a purge's Through. A pack that also has later ones stays, and hides the others.
func (q *Queue) purgeBatches(op *Op, s *step) (done bool) {
	for b := q.BatchAt(0); b != nil && b.Offset < op.Through; b = q.BatchAt(0) {
		if b.Offsets().End > op.Through {
			q.history.purged.Add(wire.Ranges{{First: b.Offset, End: op.Through}})
			break
		}
		if s.over() {
			return false
		}
		q.drop(b.Offsets())
		s.spend(1)
	}
	return true
}
