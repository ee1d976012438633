package replica

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Checkpoint writes the whole state. Equal states give equal bytes, but for the layout of their bitmaps.
//
//	state:    | time | deleted queues | queues |
//	queue:    | declaration: JSON | next offset | last app | apps | batches | producers |
//	app:      | ID | name | filter | unsettled | sifted | attendance | { offset | failures | due } |
//	batch:    | index | offset | time | count | bytes | unsettled |   the first three as steps from the batch before
//	producer: | ID | next | refusal | last seen | { offset | time } |
func (s *State) Checkpoint() []byte {
	var e wire.Encoder
	e.Int(s.now)
	s.deleted.Encode(&e)
	wire.EncodeList(&e, s.Queues(), func(q *Queue) { q.encode(&e) })
	return e.Bytes()
}

// Restore reads a checkpoint. An empty one is an empty partition.
func Restore(checkpoint []byte) (*State, error) {
	s := NewState()
	if len(checkpoint) == 0 {
		return s, nil
	}
	d := wire.NewDecoder(checkpoint)
	s.now = d.Int()
	s.deleted.Decode(d)
	for _, q := range wire.DecodeList(d, func() *Queue { return decodeQueue(d) }) {
		s.queues[q.ID] = q
		s.producers += len(q.producers)
	}
	if err := d.Err(); err != nil {
		return nil, fmt.Errorf("the checkpoint cannot be read: %w", err)
	}
	return s, nil
}

func (q *Queue) encode(e *wire.Encoder) {
	wire.EncodeJSON(e, &q.Queue)
	e.Uint(q.Next)
	e.Uint(uint64(q.lastApp))
	wire.EncodeList(e, q.Apps, func(a *App) { a.encode(e) })

	e.Count(len(q.batches) - q.holes)
	before := new(Batch)
	for b := range q.Batches(0) {
		e.Uint(b.Index - before.Index)
		e.Uint(b.Offset - before.Offset)
		e.Int(b.Time - before.Time)
		e.Uint(uint64(b.count))
		e.Uint(uint64(b.bytes))
		e.Uint(uint64(b.unsettled))
		before = b
	}

	ids := slices.SortedFunc(maps.Keys(q.producers), func(a, b wire.ProducerID) int { return slices.Compare(a[:], b[:]) })
	wire.EncodeList(e, ids, func(id wire.ProducerID) {
		p := q.producers[id]
		e.Producer(id)
		e.Uint(p.next)
		e.Error(p.refusal)
		e.Int(p.lastSeen)
		wire.EncodeList(e, p.stored, func(b storedBatch) {
			e.Uint(b.offset)
			e.Int(b.time)
		})
	})
}

func decodeQueue(d *wire.Decoder) *Queue {
	q := new(Queue)
	wire.DecodeJSON(d, &q.Queue)
	q.Next, q.lastApp = d.Uint(), AppID(d.Uint())
	q.Apps = wire.DecodeList(d, func() *App { return decodeApp(d) })

	var b Batch
	q.batches = wire.DecodeList(d, func() Batch {
		b = Batch{Index: b.Index + d.Uint(), Offset: b.Offset + d.Uint(), Time: b.Time + d.Int(),
			count: uint32(d.UpTo(wire.MaxBatchMessages)), bytes: uint32(d.UpTo(wire.MaxBatchBytes)), unsettled: uint32(d.UpTo(math.MaxInt32))}
		q.Messages, q.Bytes = q.Messages+int64(b.count), q.Bytes+int64(b.bytes)
		if b.unsettled == 0 && len(q.Apps) > 0 {
			q.historyBytes += int64(b.bytes)
		}
		return b
	})

	for count := d.Count(); count > 0 && d.Err() == nil; count-- {
		if q.producers == nil {
			q.producers = map[wire.ProducerID]*producer{}
		}
		id, p := d.Producer(), &producer{next: d.Uint(), refusal: d.Error(), lastSeen: d.Int()}
		p.stored = wire.DecodeList(d, func() storedBatch { return storedBatch{d.Uint(), d.Int()} })
		q.producers[id] = p
	}
	return q
}

func (a *App) encode(e *wire.Encoder) {
	e.Uint(uint64(a.ID))
	e.Text(a.Name)
	e.Text(a.Filter)
	a.Unsettled.Encode(e)
	e.Uint(a.Sifted)
	a.Attendance.encode(e)
	wire.EncodeList(e, slices.Sorted(maps.Keys(a.Retries)), func(offset uint64) {
		e.Uint(offset)
		e.Uint(uint64(a.Retries[offset].Failures))
		e.Int(a.Retries[offset].Due)
	})
}

func decodeApp(d *wire.Decoder) *App {
	a := &App{ID: AppID(d.Uint()), Name: d.Text(), Filter: d.Text()}
	a.Unsettled.Decode(d)
	a.Sifted, a.Attendance = d.Uint(), decodeAttendance(d)
	for count := d.Count(); count > 0 && d.Err() == nil; count-- {
		if a.Retries == nil {
			a.Retries = map[uint64]Retry{}
		}
		offset := d.Uint()
		a.Retries[offset] = Retry{uint32(d.Uint()), d.Int()}
	}
	return a
}
