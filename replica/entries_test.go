package replica

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// modelMessage is the newest message of an entry, in the plain model.
type modelMessage struct {
	offset  uint64
	time    int64
	encoded []byte
	deletes bool
}

// stateTrial draws the log of a state queue, and holds the state to a map after each entry.
type stateTrial struct {
	*randomLog
	t      *testing.T
	state  *State
	log    map[uint64][]byte
	newest map[[2]string]modelMessage
	floor  uint64
	// late has packs and expiries that were made from an earlier state.
	late [][]byte
}

const (
	trialEntries = 12
	trialBytes   = 900
	trialRetain  = 20 * time.Second
	trialTTL     = 30 * time.Second
)

func (tr *stateTrial) queue() *Queue { return tr.state.Queue(1) }

func (tr *stateTrial) apply(entry []byte) Applied {
	index := uint64(len(tr.log) + 1)
	tr.log[index] = entry
	applied, err := tr.state.Apply(index, entry)
	if err != nil {
		tr.t.Fatal(err)
	}
	return applied
}

func (tr *stateTrial) restore() {
	checkpoint := tr.state.Checkpoint()
	restored, err := Restore(checkpoint)
	if err != nil || !bytes.Equal(restored.Checkpoint(), checkpoint) {
		tr.t.Fatalf("the checkpoint does not give the same state: %v", err)
	}
	tr.state = restored
}

// do applies an operation with all its steps, each from a checkpoint.
func (tr *stateTrial) do(op Op) {
	op.Queue = 1
	for tr.apply(entryOf(tr.now, op)); tr.queue().Busy(); tr.apply(entryOf(tr.now, Op{Kind: OpStep, Queue: 1})) {
		tr.restore()
	}
}

func (tr *stateTrial) live() (entries, size int) {
	for _, m := range tr.newest {
		if !m.deletes {
			entries, size = entries+1, size+len(m.encoded)
		}
	}
	return entries, size
}

func nameOf(m *wire.Message) [2]string { return [2]string{string(m.Topic), string(m.Key)} }

func (tr *stateTrial) put() {
	tr.producer++
	put := Put{Queue: 1, Producer: wire.ProducerID{tr.producer}, Seq: 1, Count: oneOf(tr.randomLog, 1, 3, 9)}
	domainFull := tr.IntN(10) == 0
	if domainFull {
		put.Refusal = model.Errorf(model.CodeQueueFull, "the domain is full")
	}
	var stored []byte
	next, refused := tr.queue().Next, false
	for range put.Count {
		// Some names differ only in where the topic ends.
		m := wire.Message{Topic: []byte(oneOf(tr.randomLog, "", "1")), Key: fmt.Append(nil, tr.IntN(13)), Body: make([]byte, tr.IntN(150))}
		if tr.IntN(4) == 0 {
			m.Extension = m.Extension.Deleting()
		}
		encoded := m.Append(nil)
		put.Batch = append(put.Batch, encoded...)
		before := maps.Clone(tr.newest)
		_, sizeBefore := tr.live()
		tr.newest[nameOf(&m)] = modelMessage{next, tr.now.UnixNano(), encoded, m.Deletes()}
		entries, size := tr.live()
		refused = refused || entries > trialEntries || size > trialBytes || domainFull && size > sizeBefore
		if refused {
			tr.newest = before
			continue
		}
		stored = append(stored, encoded...)
		next++
	}
	if applied := tr.apply(EncodePut(tr.now, put)); !bytes.Equal(applied.Messages, stored) || refused != (applied.Receipt.Outcome == wire.Refused) {
		tr.t.Fatalf("a put stored %v and gave %+v, and the model has %d as its next offset", applied.Stored, applied.Receipt, next)
	}
}

// prepare makes a pack or an expiry, to be applied after some other entries.
func (tr *stateTrial) prepare() {
	before := tr.now.Add(-trialTTL).UnixNano()
	entry, _, err := EncodeExpiry(tr.now, tr.queue().Expiring(before), tr.log, before)
	for name, m := range tr.newest {
		if entry == nil && !m.deletes && m.time < before {
			tr.t.Fatalf("entry %q does not expire", name)
		}
	}
	if run, _ := tr.queue().NextSparseRun(tr.Uint64N(tr.queue().Next+1)/2, tr.now, 3); len(run.Batches) > 0 && tr.IntN(2) == 0 {
		entry, err = EncodePack(tr.now, run, tr.log)
	}
	if err != nil || entry != nil && EntryLevel(entry) != model.Level3 {
		tr.t.Fatalf("an entry of level %d: %v", EntryLevel(entry), err)
	}
	if entry != nil {
		tr.late = append(tr.late, entry)
	}
}

func (tr *stateTrial) applyLate() {
	for _, entry := range tr.late {
		applied := tr.apply(entry)
		offset := applied.Stored.First
		for rest := applied.Messages; len(rest) > 0; offset++ {
			var m wire.Message
			rest, _ = m.Decode(rest)
			if old, found := tr.newest[nameOf(&m)]; !found || old.deletes || !m.Deletes() || tr.state.now-old.time <= int64(trialTTL) {
				tr.t.Fatalf("entry %q has expired, and was %+v", nameOf(&m), old)
			}
			tr.newest[nameOf(&m)] = modelMessage{offset, tr.state.now, m.Append(nil), true}
		}
	}
	tr.late = nil
}

func (tr *stateTrial) sweep() {
	tr.do(Op{Kind: OpSweep})
	for name, m := range tr.newest {
		if m.deletes && tr.now.UnixNano()-m.time > int64(trialRetain) {
			tr.floor = max(tr.floor, m.offset+1)
			delete(tr.newest, name)
		}
	}
}

func (tr *stateTrial) purge() {
	through, generation := tr.queue().Next-min(tr.queue().Next, oneOf[uint64](tr.randomLog, 0, 5)), tr.queue().Generation
	tr.do(Op{Kind: OpPurge, Through: through})
	maps.DeleteFunc(tr.newest, func(_ [2]string, m modelMessage) bool { return m.offset < through })
	if tr.queue().Generation != generation+1 {
		tr.t.Fatalf("a purge went from generation %d to %d", generation, tr.queue().Generation)
	}
}

func (tr *stateTrial) check() {
	q := tr.queue()
	var kept []uint64
	for _, m := range tr.newest {
		kept = append(kept, m.offset)
		b, own := q.BatchAt(m.offset), wire.RangesOf(m.offset)
		contents, err := b.Open(tr.log[b.Index])
		if err != nil || !bytes.Equal(messagesOf(contents, own), m.encoded) || contents.PieceAt(m.offset).Time != m.time {
			tr.t.Fatalf("offset %d is not as it was stored: %v", m.offset, err)
		}
	}
	slices.Sort(kept)
	entries, size := tr.live()
	got := fmt.Sprint(q.Kept(offsets.Everything), q.KeptMessages(), q.Entries(), q.BacklogBytes(), q.Floor(), q.Disposable(), q.HistoryBytes())
	if want := fmt.Sprint(wire.RangesOf(kept...), len(kept), entries, size, tr.floor, len(kept) == 0, 0); got != want {
		tr.t.Fatalf("after entry %d the state has %s, and the model %s", len(tr.log), got, want)
	}
}

func TestAStateQueueKeepsWhatAMapWould(t *testing.T) {
	for seed := range uint64(20) {
		tr := &stateTrial{randomLog: newRandomLog(seed), t: t, state: NewState(), log: map[uint64][]byte{}, newest: map[[2]string]modelMessage{}}
		tr.apply(entryOf(tr.now, Op{Kind: OpLevel, OpRecord: OpRecord{Level: model.Level3, StepSize: 40}}))
		tr.do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1,
			Domain: model.Domain{Mode: model.State, MaxMessages: trialEntries, MaxBytes: trialBytes, Retain: trialRetain, TTL: trialTTL}}})
		for step := range 150 {
			frozen, before := tr.state.Freeze(), tr.state.Checkpoint()
			frozen.Take(new(work.Unlimited()))
			tr.now = tr.now.Add(time.Duration(tr.IntN(3000)) * time.Millisecond)
			oneOf(tr.randomLog, tr.put, tr.put, tr.put, tr.prepare, tr.applyLate, tr.sweep, tr.restore)()
			if step%60 == 59 {
				tr.purge()
			}
			tr.check()
			var written bytes.Buffer
			if err := frozen.WriteCheckpoint(&written); err != nil || !bytes.Equal(written.Bytes(), before) {
				t.Fatalf("seed %d: a frozen copy has changed: %v", seed, err)
			}
		}
	}
}

func TestAStreamNeedsLevel3AndKeepsAllThatItsRetentionAndPurgesLeave(t *testing.T) {
	declare := Op{Kind: OpDeclare, Queue: 1, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: model.Stream, MaxMessages: 40}}}
	p := newPartition(t, declare.Declared.Domain)
	if p.Queue(1) != nil || EntryLevel(entryOf(p.now, declare)) != model.Level3 {
		t.Fatal("a stream can be declared below level 3")
	}
	p.applyOps(Op{Kind: OpLevel, OpRecord: OpRecord{Level: model.Level3, StepSize: DefaultStepSize}}, declare)
	for seq := range uint64(5) {
		p.put(seq+1, nil)
	}
	p.now = p.now.Add(1000 * time.Hour)
	p.do(Op{Kind: OpSweep})
	p.wantKept(0, 10, 20, 30)
	p.do(Op{Kind: OpPurge, Through: 15})
	if q := p.Queue(1); q.Floor() != 15 || q.Generation != 1 || q.KeptMessages() != 25 || p.HistoryBytes() != 0 {
		t.Fatalf("after a purge the floor is %d in generation %d", q.Floor(), q.Generation)
	}
	// A backup that has missed the third batch must not restore a hole.
	missed := p.Queue(1).BatchAt(20).Index
	if err := p.KeepOnly(func(index uint64) bool { return index != missed }); err != nil {
		t.Fatal(err)
	}
	p.wantKept(30)
}

func TestLocateFindsPlacesAmongReplacedAndPurgedMessages(t *testing.T) {
	at := func(offset uint64) model.Position { return model.Position{Offset: &offset} }
	second := func(n int64) model.Position { return model.Position{Time: time.Unix(1000+n, 0)} }
	type answer struct {
		position model.Position
		// offset is that of the first message that a reader gets from there.
		offset  uint64
		refusal model.Code
	}
	for mode, answers := range map[model.Mode][]answer{
		model.Stream: {{model.Position{}, 4, ""}, {at(3), 0, model.CodeConflict}, {at(4), 4, ""}, {at(11), 0, model.CodeInvalid},
			{second(1), 0, model.CodeConflict}, {second(6), 6, ""}, {second(10), 10, ""}},
		model.State: {{model.Position{}, 5, ""}, {at(3), 5, ""}, {at(6), 7, ""}, {at(11), 0, model.CodeInvalid},
			{second(1), 5, ""}, {second(6), 7, ""}, {second(8), 9, ""}, {second(10), 10, ""}},
	} {
		p := &packable{State: NewState(), t: t, entries: map[uint64][]byte{}, now: time.Unix(1000, 0)}
		p.do(Op{Kind: OpLevel, OpRecord: OpRecord{Level: model.Level3, StepSize: DefaultStepSize}})
		p.do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: mode}}})
		// A message is stored in each second. Those from offset 2 on are then packed, and those below 4 purged.
		for n, key := range "abcdxexfxx" {
			p.now = time.Unix(1000+int64(n), 0)
			p.apply(EncodePut(p.now, Put{Queue: 1, Seq: uint64(n + 1), Count: 1, Batch: (&wire.Message{Key: []byte{byte(key)}}).Append(nil)}))
		}
		p.now = p.now.Add(time.Second)
		run, _ := p.Queue(1).NextRun(2, p.now)
		if mode == model.State {
			run, _ = p.Queue(1).NextSparseRun(2, p.now, 2)
		}
		pack, err := EncodePack(p.now, run, p.entries)
		if err != nil {
			t.Fatal(err)
		}
		p.apply(pack)
		p.do(Op{Kind: OpPurge, Through: 4})
		for _, want := range answers {
			got := answer{position: want.position}
			offset, refusal := p.Locate(p.Queue(1), want.position, p.now, p.packs)
			if refusal != nil {
				got.refusal = refusal.Code
			} else {
				got.offset = p.Queue(1).FirstKept(offset)
			}
			if got != want {
				t.Errorf("%s: got %+v, want %+v", mode, got, want)
			}
		}
	}
}
