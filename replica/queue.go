package replica

import (
	"iter"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Queue is one queue's part of the state.
type Queue struct {
	model.Queue
	// Next is the offset of the next message.
	Next uint64
	// Apps ascend by ID.
	Apps []*App
	// Messages and Bytes count the batches that are kept, whole. In a state queue, Messages leaves out those that have been replaced.
	Messages, Bytes int64
	// Expired counts the messages that expired while there was no app, or the entries of a state queue that did.
	Expired uint64
	// Urgent has the urgent messages of the kept batches.
	Urgent offsets.Set

	// appsByName is nil while there are few apps.
	appsByName map[string]*App
	// standIn has one element while a fan-out queue has no app: see Holders.
	standIn []*App
	lastApp AppID
	// generation is the latest that any app has had.
	generation uint64

	schedule schedule
	// returns counts the operations that may have redriven messages or made them due, from level 5 on.
	returns uint64

	batches batchList
	// smallBatches counts those that are worth packing.
	smallBatches int
	// backlogBound and backlogBytes are sums over the batches of their backlogPart, and the next two over the packs.
	// They are what the limits count, which in a stream is all that is kept, and in a state queue the live entries.
	backlogBound, backlogBytes int64
	packedBound, packedBytes   int64
	backlog                    backlogSummary
	history                    history
	// entries is nil unless this is a state queue.
	entries *entries

	producers producers
	ids       messageIDs
	pending   pending
}

func newQueue(declared model.Queue) *Queue {
	q := &Queue{Queue: declared}
	switch q.Domain.Mode {
	case model.Priority:
		q.join(q.newApp(model.DefaultApp, ""))
	case model.Fanout:
		// A consumer that names generation 0 has never seen its app, and only such a one registers it.
		q.generation = 1
		q.addStandIn()
	case model.State:
		q.entries = newEntries()
	}
	return q
}

// configure takes new settings at once. Registering their apps and trimming the history follow as operations, which share one allowance.
func (q *Queue) configure(domain model.Domain, s *step) {
	q.Domain = domain
	p := &q.pending
	wasBusy := q.Busy()
	for _, name := range domain.Apps {
		if wasBusy || q.AppNamed(name) == nil {
			p.ops = append(p.ops, Op{Kind: OpRegister, Queue: q.ID, Name: name})
		}
	}
	p.ops = append(p.ops, Op{Kind: OpTrim, Queue: q.ID})
	if !wasBusy {
		q.resume(s)
	}
}

// Batches yields the kept batches that have an offset of from or later. They are valid until the next Apply.
func (q *Queue) Batches(from uint64) iter.Seq[*Batch] { return q.batches.from(from, nil) }

// BatchAt returns the first kept batch that has this offset or a later one, or nil.
func (q *Queue) BatchAt(offset uint64) *Batch { return q.batches.first(reaches(offset)) }

// store appends a batch. It costs the same for any number of apps, since each takes up new offsets when it is next looked at.
func (q *Queue) store(b Batch) wire.Range {
	b.Offset = q.Next
	b.holds = b.count * uint32(len(q.Holders()))
	q.batches.append(b)
	q.Next = b.Offsets().End
	q.count(&b, 1)
	return b.Offsets()
}

// count adds a batch to the queue's sums or, with a sign of -1, takes it out.
func (q *Queue) count(b *Batch, sign int64) {
	q.Bytes += sign * int64(b.bytes)
	if q.small(b) {
		q.smallBatches += int(sign)
	}
	if q.entries != nil {
		q.Messages += sign * int64(b.holds)
		return
	}
	q.Messages += sign * int64(b.count)
	messages, bytes := b.backlogPart()
	if b.Packed() {
		q.packedBound += sign * messages
		q.packedBytes += sign * bytes
	}
	if q.Domain.Mode == model.Stream {
		messages, bytes = int64(b.count), int64(b.bytes)
	}
	q.backlogBound += sign * messages
	q.backlogBytes += sign * bytes
	if b.holds == 0 {
		q.history.bytes += sign * int64(b.bytes)
	}
}

// overlap counts the offsets that a batch has of a range.
func (b *Batch) overlap(r wire.Range) int {
	return int(min(r.End, b.Offsets().End) - max(r.First, b.Offset))
}

// hold counts kept messages that are now held for one more app or, with a sign of -1, for one less.
// It drops the batches that nothing keeps any more.
func (q *Queue) hold(messages wire.Ranges, sign int, s *step) {
	for _, r := range messages {
		visits := q.batches.edit(r, func(b *Batch) bool {
			q.count(b, -1)
			b.holds += uint32(sign * b.overlap(r))
			if b.holds == 0 && !q.worthKeeping(b) {
				s.spend(q.forget(b))
				return false
			}
			q.count(b, 1)
			return true
		})
		s.spend(1 + visits)
	}
}

// drop ends the batches that have some of the offsets, whoever they are held for. It returns the sum of what forget does.
func (q *Queue) drop(offsets wire.Range) (cost int) {
	q.batches.edit(offsets, func(b *Batch) bool {
		q.count(b, -1)
		cost += q.forget(b)
		return false
	})
	return cost
}

// forget removes what is known of the messages of a batch that is being dropped. It returns what its scheduled ones have cost.
func (q *Queue) forget(b *Batch) (cost int) {
	gone := wire.Ranges{b.Offsets()}
	q.Urgent.Remove(gone)
	q.history.purged.Remove(gone)
	q.history.droppedTime = max(q.history.droppedTime, b.LastTime())
	return timedCost * q.schedule.remove(gone)
}
