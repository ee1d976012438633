package replica

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A checkpoint has the layout of its partition's level, so that every member can read it.
// Equal states give equal bytes, but for the layout of their bitmaps. What is in [brackets] is there from level 2 on, and in <these> from level 5 on.
//
//	state:    | level | time | [stateRecord] | deleted queues | { retired queue | name } | changes | { domain: JSON } | queues |
//	queue:    | ID | name | partition | generation | place of its domain in the list | next offset | last app |
//	          | last generation of an app | expired | urgent | purged | dropped time |
//	          | apps | stand-ins | batches | { index | positions stored } | producers | { ID's hash | offset | time } |
//	          | [queueRecord | pending operations | outsiders] | <delayed | dated> | entries, in a state queue |
//	entries:  | floor | { key | offset | bytes | deletes | time, of a delete } |   by key, with its first half as a step
//	app:      | ID | name | filter | generation | max lag | expired | unsettled | dead | filtered to | attendance |
//	          | retries | last reason | { reason | text | messages } | <scheduled | restarted | died> |
//	retry:    | failures | forgiven | behind | crashed | due | reason | <return> |   in an offsets.Map, with the due time as a step
//	batch:    | index | offset | time | count | bytes | holds |   the first three as steps from the batch before
//	producer: | key | [epoch] | next | refusal | last seen | part | outcomes |
//	outcome:  | offset | time | count | duplicates |

type stateRecord struct {
	StepSize  int   `msgpack:"step_size"`
	Dates     dates `msgpack:"dates"`
	TrimmedAt int64 `msgpack:"trimmed_at"`
}

type queueRecord struct {
	Packs    []packedBatch `msgpack:"packs"`
	Progress progress      `msgpack:"progress"`
	Returns  uint64        `msgpack:"returns"`
}

// packedBatch is the origin of the batch at an offset.
type packedBatch struct {
	_msgpack               struct{} `msgpack:",as_array"` //nolint:unused // It is how msgpack is told to leave the names out.
	Offset                 uint64
	LastTime               int64
	FirstPut, LastReplaced uint64
}

// spillBytes is how much of a checkpoint is gathered before it is written. One large app may exceed it.
const spillBytes = 32 << 10

// checkpointWriter streams a checkpoint. It keeps its first error, so that the code which writes need not check each step.
type checkpointWriter struct {
	wire.Encoder
	out   io.Writer
	level model.Level
	err   error
}

// spill writes what has gathered, if that is at least so many bytes.
func (w *checkpointWriter) spill(atLeast int) {
	if w.Len() >= atLeast {
		w.err = cmp.Or(w.err, w.Drain(w.out))
	}
}

// writeList writes a list as wire.EncodeList does, but spills between elements, so the list may have any length.
func writeList[T any](w *checkpointWriter, list []T, element func(T)) {
	w.Count(len(list))
	for _, item := range list {
		element(item)
		w.spill(spillBytes)
	}
}

// Checkpoint writes the whole state at once, for a caller that holds up no loop.
func (s *State) Checkpoint() []byte {
	var all bytes.Buffer
	_ = s.writeCheckpoint(&all) // It writes to memory.
	return all.Bytes()
}

func (s *State) writeCheckpoint(out io.Writer) error {
	w := &checkpointWriter{out: out, level: s.level}
	w.Count(s.level.Number())
	w.Int(s.now)
	if s.level >= model.Level2 {
		wire.EncodeRecord(&w.Encoder, &stateRecord{s.stepSize, s.dates, s.trimmedAt})
	}
	s.deleted.Encode(&w.Encoder)
	writeList(w, s.Retired(), func(q model.Queue) {
		w.Uint(uint64(q.ID))
		w.Text(q.Name)
	})
	writeList(w, s.changes, func(change wire.ChangeID) { w.Uint(uint64(change)) })
	domains, places := domainsOf(s.order)
	writeList(w, domains, func(domain *model.Domain) { wire.EncodeJSON(&w.Encoder, domain) })
	writeList(w, s.order, func(q *Queue) { w.queue(q, places[versionOf(&q.Domain)]) })
	w.spill(0)
	return w.err
}

type domainVersion struct {
	name    string
	mode    model.Mode
	version uint64
}

func versionOf(d *model.Domain) domainVersion { return domainVersion{d.Name, d.Mode, d.Version} }

// domainsOf lists once each version of a domain that some queues have, and the place of each in that list.
func domainsOf(queues []*Queue) (domains []*model.Domain, places map[domainVersion]int) {
	places = map[domainVersion]int{}
	for _, q := range queues {
		if _, listed := places[versionOf(&q.Domain)]; !listed {
			places[versionOf(&q.Domain)] = len(domains)
			domains = append(domains, &q.Domain)
		}
	}
	return domains, places
}

func (w *checkpointWriter) queue(q *Queue, domain int) {
	w.Uint(uint64(q.ID))
	w.Text(q.Name)
	w.Uint(uint64(q.Partition))
	w.Uint(q.Generation)
	w.Count(domain)
	w.Uint(q.Next)
	w.Uint(uint64(q.lastApp))
	w.Uint(q.generation)
	w.Uint(q.Expired)
	q.Urgent.Encode(&w.Encoder)
	q.history.purged.Encode(&w.Encoder)
	w.Int(q.history.droppedTime)
	writeList(w, q.Apps, w.app)
	writeList(w, q.standIn, w.app)
	packs := w.batches(q)
	w.producers(&q.producers)
	var before rememberedID
	writeList(w, q.ids.order, func(id rememberedID) {
		w.Sized(id.hash[:])
		w.Uint(id.offset - before.offset)
		w.Int(id.time - before.time)
		before = id
	})
	if w.level < model.Level2 {
		return
	}
	wire.EncodeRecord(&w.Encoder, &queueRecord{packs, q.pending.progress, q.returns})
	writeList(w, q.pending.ops, func(op Op) { op.encode(&w.Encoder) })
	w.Bool(q.pending.outsider != nil)
	if q.pending.outsider != nil {
		w.app(q.pending.outsider)
	}
	if w.level >= model.Level5 {
		q.schedule.delayed.Encode(&w.Encoder)
		q.schedule.dated.Encode(&w.Encoder)
	}
	if q.entries != nil {
		w.entries(q.entries)
	}
}

func (w *checkpointWriter) entries(es *entries) {
	w.Uint(es.floor)
	w.Count(es.byKey.Len())
	var before entryKey
	es.byKey.Scan(func(n newest) bool {
		w.Uint(n.key[0] - before[0])
		w.Uint(n.key[1])
		w.Uint(n.offset)
		w.Uint(uint64(n.bytes))
		w.Bool(n.deletes)
		if n.deletes {
			kept, _ := es.deletes.Get(n.offset)
			w.Int(kept.time)
		}
		w.spill(spillBytes)
		before = n.key
		return true
	})
}

// batches writes a queue's batches. It returns the origins of the packs among them, which go in the queue's record.
func (w *checkpointWriter) batches(q *Queue) (packs []packedBatch) {
	var parts []*Batch
	w.Count(q.batches.len())
	before := new(Batch)
	for b := range q.Batches(0) {
		w.Uint(b.Index - before.Index)
		w.Uint(b.Offset - before.Offset)
		w.Int(b.Time - before.Time)
		w.Uint(uint64(b.count))
		w.Uint(uint64(b.bytes))
		w.Uint(uint64(b.holds))
		w.spill(spillBytes)
		before = b
		if b.Packed() {
			packs = append(packs, packedBatch{Offset: b.Offset, LastTime: b.origin.lastTime, FirstPut: b.origin.firstPut, LastReplaced: b.origin.lastReplaced})
		} else if b.origin != nil {
			parts = append(parts, b)
		}
	}
	writeList(w, parts, func(b *Batch) {
		w.Uint(b.Index)
		w.Ranges(b.origin.positions)
	})
	return packs
}

func (w *checkpointWriter) producers(ps *producers) {
	keys := make([]wire.ProducerID, 0, ps.count)
	for _, shard := range ps.shards {
		keys = slices.AppendSeq(keys, maps.Keys(shard.byKey))
	}
	slices.SortFunc(keys, func(a, b wire.ProducerID) int { return slices.Compare(a[:], b[:]) })
	writeList(w, keys, func(key wire.ProducerID) {
		p := ps.get(key)
		w.Producer(key)
		if w.level >= model.Level2 {
			w.Uint(p.epoch)
		}
		w.Uint(p.next)
		w.Error(p.refusal)
		w.Int(p.lastSeen)
		w.outcome(p.part)
		writeList(w, p.stored, w.outcome)
	})
}

func (w *checkpointWriter) outcome(b storedBatch) {
	w.Uint(b.offset)
	w.Int(b.time)
	w.Count(b.count)
	w.Duplicates(b.duplicates)
}

func (w *checkpointWriter) app(a *App) {
	w.Uint(uint64(a.ID))
	w.Text(a.Name)
	w.Text(a.Filter)
	w.Uint(a.Generation)
	w.Int(int64(a.MaxLag))
	w.Uint(a.Expired)
	a.Unsettled().Encode(&w.Encoder)
	a.Dead.Encode(&w.Encoder)
	w.Uint(a.FilteredTo)
	a.Attendance.encode(&w.Encoder)
	a.retries.Encode(&w.Encoder, func(e *wire.Encoder, before, r Retry) {
		e.Uint(uint64(r.Failures))
		e.Uint(uint64(r.forgiven))
		e.Uint(r.Behind)
		e.Bool(r.Crashed)
		e.Int(r.Due - before.Due)
		e.Uint(uint64(r.reason))
		if w.level >= model.Level5 {
			e.Uint(r.Return)
		}
	})
	w.Uint(uint64(a.reasons.last))
	// Most apps have no reasons, and for those this allocates nothing. slices.Sorted would, three times.
	ids := slices.AppendSeq([]reasonID(nil), maps.Keys(a.reasons.byID))
	slices.Sort(ids)
	writeList(w, ids, func(id reasonID) {
		w.Uint(uint64(id))
		w.Text(a.reasons.byID[id].text)
		w.Count(a.reasons.byID[id].messages)
	})
	if w.level >= model.Level5 {
		a.Scheduled().Encode(&w.Encoder)
		a.restarted.Encode(&w.Encoder)
		a.died.Encode(&w.Encoder)
	}
}
