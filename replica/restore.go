package replica

import (
	"fmt"
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Restore reads a checkpoint, whose layout is in checkpoint.go. An empty one is an empty partition.
func Restore(checkpoint []byte) (*State, error) {
	s := NewState()
	if len(checkpoint) == 0 {
		return s, nil
	}
	r := reader{Decoder: *wire.NewDecoder(checkpoint)}
	r.state(s)
	if err := r.finish(); err != nil {
		return nil, fmt.Errorf("the checkpoint cannot be read: %w", err)
	}
	return s, nil
}

// elements reads the length of a list, and yields once for each element while the decoder has not failed.
func (r *reader) elements(yield func() bool) {
	for count := r.Count(); count > 0 && r.Err() == nil && yield(); {
		count--
	}
}

func (r *reader) state(s *State) {
	layout := r.Uint()
	r.Require(layout != 0)
	if layout > uint64(model.LatestLevel) {
		r.stopAt(fmt.Errorf("it has layout %d, %w", layout, wire.ErrLaterVersion))
	}
	r.level = model.Level(layout)
	s.now = r.Int()
	if r.level >= model.Level2 {
		var record stateRecord
		r.stopAt(wire.DecodeStoredRecord(&r.Decoder, &record))
		r.Require(0 <= record.StepSize && record.StepSize <= maxStepSize)
		s.level = r.level
		s.stepSize, s.dates, s.trimmedAt = record.StepSize, record.Dates, record.TrimmedAt
	}
	s.deleted.Decode(&r.Decoder)
	for range r.elements {
		id := model.QueueID(r.Uint())
		s.retired[id] = r.Text()
	}
	s.changes = wire.DecodeList(&r.Decoder, func() wire.ChangeID { return wire.ChangeID(r.Uint()) })
	domains := wire.DecodeList(&r.Decoder, func() (domain model.Domain) {
		r.stopAt(wire.UnmarshalStored(r.Sized(), &domain))
		return domain
	})
	for range r.elements {
		q := r.queue(domains)
		r.Require(len(s.QueuesFrom(q.ID)) == 0)
		s.add(q)
	}
}

func (r *reader) queue(domains []model.Domain) *Queue {
	q := &Queue{Queue: model.Queue{ID: model.QueueID(r.Uint()), Name: r.Text(), Partition: model.PartitionID(r.Uint()), Generation: r.Uint()}}
	if place := r.Uint(); place < uint64(len(domains)) {
		q.Domain = domains[place]
	} else {
		r.Require(false)
	}
	r.Require(r.level >= model.Level3 || !q.Domain.Mode.Followed())
	if q.Domain.Mode == model.State {
		q.entries = newEntries()
	}
	q.Next, q.lastApp, q.generation, q.Expired = r.Uint(), AppID(r.Uint()), r.Uint(), r.Uint()
	q.Urgent.Decode(&r.Decoder)
	q.history.purged.Decode(&r.Decoder)
	q.history.droppedTime = r.Int()
	for range r.elements {
		q.join(r.app())
	}
	q.standIn = wire.DecodeList(&r.Decoder, r.app)
	for _, standIn := range q.standIn {
		standIn.follow(q)
	}
	r.batches(q)
	r.producers(q)
	var id rememberedID
	for range r.elements {
		r.Require(copy(id.hash[:], r.Sized()) == len(id.hash))
		id.offset += r.Uint()
		id.time += r.Int()
		q.ids.remember(id)
	}
	if r.level >= model.Level2 {
		r.packsAndPending(q)
	}
	if r.level >= model.Level5 {
		q.schedule.delayed.Decode(&r.Decoder)
		q.schedule.dated.Decode(&r.Decoder)
	}
	if q.entries != nil {
		r.entries(q)
	}
	return q
}

// entries reads the index of a state queue, and works out from it what each batch keeps.
func (r *reader) entries(q *Queue) {
	es := q.entries
	es.floor = r.Uint()
	var n newest
	for range r.elements {
		n = newest{entryKey{n.key[0] + r.Uint(), r.Uint()}, r.Uint(), uint32(r.UpTo(wire.MaxBatchBytes)), r.Bool()}
		b := q.BatchAt(n.offset)
		_, keyTaken := es.byKey.Load(n)
		_, offsetTaken := es.deletes.Get(n.offset)
		r.Require(b != nil && b.Offset <= n.offset && n.bytes > 0 && !keyTaken && !offsetTaken && !es.live.Has(n.offset))
		if r.Err() != nil {
			return
		}
		q.count(b, -1)
		b.keptBytes += n.bytes
		q.count(b, 1)
		q.countEntry(n, 1)
		if n.deletes {
			es.deletes.Set(n.offset, keptDelete{n.key, r.Int()})
		} else {
			es.live.Add(wire.RangesOf(n.offset))
		}
	}
	for b := range q.Batches(0) {
		r.Require(b.holds > 0 && es.kept(b.Offsets()).Len() == int(b.holds))
	}
}

func (r *reader) batches(q *Queue) {
	var b Batch
	maxCount := wire.MaxBatchMessages
	if q.entries != nil {
		maxCount = maxPackSpan
	}
	for range r.elements {
		end := b.Offsets().End
		b = Batch{Index: b.Index + r.Uint(), Offset: b.Offset + r.Uint(), Time: b.Time + r.Int(),
			count: uint32(r.UpTo(maxCount)), bytes: uint32(r.UpTo(wire.MaxBatchBytes)), holds: uint32(r.UpTo(math.MaxInt32))}
		r.Require(b.count > 0 && end <= b.Offset && b.Offset < b.Offsets().End && b.Offsets().End <= q.Next)
		if r.Err() == nil {
			q.batches.append(b)
			q.count(&b, 1)
		}
	}
	parts := map[uint64]wire.Ranges{}
	for range r.elements {
		index := r.Uint()
		parts[index] = r.Ranges(wire.MaxBatchMessages)
	}
	for b := range q.Batches(0) {
		if positions := parts[b.Index]; positions != nil {
			b.origin = &origin{positions: positions}
		}
	}
}

func (r *reader) producers(q *Queue) {
	for range r.elements {
		key := r.Producer()
		p := new(producer)
		if r.level >= model.Level2 {
			p.epoch = r.Uint()
		}
		p.next, p.refusal, p.lastSeen, p.part = r.Uint(), r.Error(), r.Int(), r.outcome()
		p.stored = wire.DecodeList(&r.Decoder, r.outcome)
		q.producers.set(key, p)
	}
}

func (r *reader) outcome() storedBatch {
	return storedBatch{r.Uint(), r.Int(), r.UpTo(wire.MaxBatchMessages), r.Duplicates()}
}

func (r *reader) packsAndPending(q *Queue) {
	var record queueRecord
	r.stopAt(wire.DecodeStoredRecord(&r.Decoder, &record))
	for _, p := range record.Packs {
		b := q.BatchAt(p.Offset)
		r.Require(b != nil && b.Offset == p.Offset)
		if r.Err() == nil {
			q.count(b, -1)
			b.origin = &origin{lastTime: p.LastTime, firstPut: p.FirstPut, lastReplaced: p.LastReplaced}
			q.count(b, 1)
		}
	}
	r.Require(record.Progress.Stage >= 0 && record.Progress.App >= 0)
	q.pending.progress, q.returns = record.Progress, record.Returns
	q.pending.ops = wire.DecodeList(&r.Decoder, r.op)
	if r.Bool() {
		q.pending.outsider = r.app()
	}
	r.Require(q.Busy() || q.pending.progress == progress{} && q.pending.outsider == nil)
}

func (r *reader) app() *App {
	a := &App{ID: AppID(r.Uint()), Name: r.Text(), Filter: r.Text(), Generation: r.Uint(), MaxLag: time.Duration(r.Int()), Expired: r.Uint()}
	a.unsettled.Decode(&r.Decoder)
	a.Dead.Decode(&r.Decoder)
	a.FilteredTo, a.Attendance = r.Uint(), r.attendance()
	a.retries.Decode(&r.Decoder, func(d *wire.Decoder, before Retry) Retry {
		retry := Retry{Failures: uint32(d.UpTo(math.MaxInt32)), forgiven: uint32(d.Uint()), Behind: d.Uint(), Crashed: d.Bool(),
			Due: before.Due + d.Int(), reason: reasonID(d.Uint())}
		if r.level >= model.Level5 {
			retry.Return = d.Uint()
		}
		return retry
	})
	a.reasons.last = reasonID(r.Uint())
	for range r.elements {
		a.reasons.put(reasonID(r.Uint()), reason{r.Text(), r.UpTo(math.MaxInt)})
	}
	if r.level >= model.Level5 {
		a.scheduled.Decode(&r.Decoder)
		a.restarted.Decode(&r.Decoder)
		a.died.Decode(&r.Decoder)
		// An expiry goes on until no own time is too old, so each must be that of a message which it can end.
		r.Require(a.unsettled.HasAll(a.restarted.Members()) && a.Dead.HasAll(a.died.Members()))
	}
	return a
}
