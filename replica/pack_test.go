package replica

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// packable is a queue of 100 messages, each its own batch with its offset as its body, stored a second apart.
type packable struct {
	*State
	t       *testing.T
	entries map[uint64][]byte
	index   uint64
	now     time.Time
}

func newPackable(t *testing.T, domain model.Domain) *packable {
	p := &packable{State: atLevel2(t, DefaultStepSize), t: t, entries: map[uint64][]byte{}, now: time.Unix(1000, 0)}
	p.do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: domain}})
	for seq := range uint64(100) {
		p.now = time.Unix(1000+int64(seq), 0)
		p.apply(EncodePut(p.now, Put{Queue: 1, Seq: seq + 1, Count: 1, Batch: (&wire.Message{Body: fmt.Appendf(nil, "%02d", seq)}).Append(nil)}))
	}
	return p
}

func (p *packable) apply(entry []byte) {
	p.index++
	p.entries[p.index] = entry
	mustApply(p.t, p.State, p.index, entry)
	p.State, _ = Restore(p.Checkpoint())
}

func (p *packable) do(op Op) {
	op.Queue = 1
	p.apply(entryOf(p.now, op))
}

// packOf makes the pack of the kept batches from an offset on, that were stored before a second.
func (p *packable) packOf(from uint64, before int64) []byte {
	run, _ := p.Queue(1).NextRun(from, time.Unix(1000+before, 0))
	entry, err := EncodePack(p.now, run, p.entries)
	if err != nil {
		p.t.Fatal(err)
	}
	return entry
}

func (p *packable) packs(b *Batch) *Contents {
	contents, err := b.Open(p.entries[b.Index])
	if err != nil {
		p.t.Fatal(err)
	}
	return &contents
}

// want checks the body and the time of each kept message, and the number of batches.
func (p *packable) want(kept wire.Ranges, batches int) {
	p.t.Helper()
	q := p.Queue(1)
	if got := q.Kept(offsets.Everything); !slices.Equal(got, kept) || q.batches.len() != batches {
		p.t.Fatalf("it keeps %v in %d batches", got, q.batches.len())
	}
	for offset := range kept.Offsets {
		var m wire.Message
		m.Decode(messagesOf(*p.packs(q.BatchAt(offset)), wire.RangesOf(offset)))
		if stored := time.Unix(0, q.StoredAt(offset, p.packs)).Unix(); string(m.Body) != fmt.Sprintf("%02d", offset) || stored != 1000+int64(offset) {
			p.t.Fatalf("offset %d has the body %q and the time %d", offset, m.Body, stored)
		}
	}
	wantEachHoldCounted(p.t, p.State)
}

func TestAPackKeepsEveryMessageWithItsTime(t *testing.T) {
	p := newPackable(t, model.Domain{Mode: model.Priority, TTL: time.Minute})
	p.apply(p.packOf(0, 30))
	p.apply(p.packOf(30, 90))
	p.want(span(0, 100), 12)
	p.apply(p.packOf(0, 95))
	p.want(span(0, 100), 6)

	q := p.Queue(1)
	if offset, refusal := p.Locate(q, model.Position{Time: time.Unix(1041, 1)}, p.now, p.packs); offset != 42 || refusal != nil {
		t.Errorf("a time within the pack is at offset %d, %v", offset, refusal)
	}
	exact, _ := p.Overdue(q, q.Apps[0], false, p.now, p.packs)
	if _, withoutTimes := p.Overdue(q, q.Apps[0], false, p.now, noPacks); exact.Through != 39 || withoutTimes {
		t.Errorf("messages have expired below %d, and some without the pack's times: %v", exact.Through, withoutTimes)
	}
}

func TestAPackLeavesOutWhatWasDroppedOnItsWay(t *testing.T) {
	p := newPackable(t, model.Domain{Mode: model.Priority})
	pack := p.packOf(0, 100)
	p.do(Op{Kind: OpSettle, App: 1, Offsets: span(0, 10).Union(span(50, 51))})
	p.apply(pack)
	p.want(span(10, 50).Union(span(51, 100)), 2)
	if live := p.Live(); !slices.Equal(live, []uint64{p.index}) {
		t.Fatalf("the entries %v are live", live)
	}
	p.do(Op{Kind: OpSettle, App: 1, Offsets: span(0, 99)})
	p.want(span(99, 100), 1)
}

func TestRetentionDropsNoMessageOfAPackEarly(t *testing.T) {
	p := newPackable(t, model.Domain{Mode: model.Priority, Retain: time.Hour})
	p.apply(p.packOf(0, 50))
	p.apply(p.packOf(50, 100))
	p.do(Op{Kind: OpSettle, App: 1, Offsets: span(0, 100)})
	p.now = time.Unix(1049, 0).Add(time.Hour)
	p.do(Op{Kind: OpSweep})
	p.want(span(0, 100), 2)

	// Each message has 4 bytes.
	p.do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: model.Priority, Version: 1, RetainBytes: 4 * 51}}})
	p.want(span(0, 100), 2)
	p.do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: model.Priority, Version: 2, RetainBytes: 4 * 50}}})
	p.want(span(50, 100), 1)
}

func TestABackupTakesThePacksThatReplaceWhatItHasYetToRead(t *testing.T) {
	p := newPackable(t, model.Domain{Mode: model.Priority})
	taken, _ := p.Extent()
	backup := &packable{t: t, entries: map[uint64][]byte{}}
	backup.State, _ = Restore(p.Checkpoint())
	var after uint64
	read := func(entries int) {
		through := p.LastNeeded(after, taken)
		for _, b := range p.NeededAfter(after, taken, entries-1, nil) {
			if b.Index <= through {
				backup.entries[b.Index], after = p.entries[b.Index], b.Index
			}
			if b.Index > taken && b.Index <= through {
				backup.AdoptPack(b.Index, p.entries[b.Index])
			}
		}
	}
	read(20)
	p.apply(p.packOf(0, 16))
	if last := p.LastNeeded(after, taken); last != taken {
		t.Fatalf("a pack of what has been read prolongs the backup to entry %d", last)
	}
	p.now = p.now.Add(time.Second)
	p.apply(EncodePut(p.now, Put{Queue: 1, Seq: 101, Count: 1, Batch: []byte{1, 0}}))
	p.apply(p.packOf(16, 101))
	read(1000)
	if err := backup.KeepOnly(func(index uint64) bool { return backup.entries[index] != nil }); err != nil {
		t.Fatal(err)
	}
	backup.want(span(0, 100), 2)
}

func TestABackupOfLevel1KeepsAPackThatWasMadeAfterTheRise(t *testing.T) {
	p := newPackable(t, model.Domain{Mode: model.Priority})
	p.level = 0
	backup := &packable{t: t, entries: map[uint64][]byte{p.index + 1: p.packOf(0, 100)}}
	backup.State, _ = Restore(p.Checkpoint())
	backup.AdoptPack(p.index+1, backup.entries[p.index+1])
	backup.State, _ = Restore(backup.Checkpoint())
	backup.want(span(0, 100), 1)
}

func TestOnlyPacksAndTheOperationsOfLevel2NeedIt(t *testing.T) {
	p := newPackable(t, model.Domain{Mode: model.Priority})
	if put, pack := EntryLevel(p.entries[p.index]), EntryLevel(p.packOf(0, 100)); put != 0 || pack != model.Level2 {
		t.Errorf("a put needs level %d, and a pack level %d", put, pack)
	}
	for kind, want := range map[OpKind]model.Level{OpAttend: 0, OpLevel: model.Level2, OpClock: model.Level2, OpStep: model.Level2, OpTrim: model.Level2} {
		if got := EntryLevel(entryOf(p.now, Op{Kind: OpBarrier}, Op{Kind: kind})); got != want {
			t.Errorf("operation %d needs level %d, want %d", kind, got, want)
		}
	}
}

func TestAMessageOfAPackCountsOnceHoweverManyAppsHoldIt(t *testing.T) {
	// Each message has 4 bytes.
	p := newPackable(t, model.Domain{Mode: model.Fanout, Apps: []string{"a", "b", "c", "d"}, MaxBytes: 4 * 100})
	p.apply(p.packOf(0, 100))
	for app := range AppID(4) {
		p.do(Op{Kind: OpSettle, App: app + 1, Generation: 1, Offsets: span(30, 100)})
	}
	if q := p.Queue(1); q.BacklogBytes() != 4*30 || q.Full() != nil {
		t.Fatalf("the backlog has %d bytes, and a put would get %v", q.BacklogBytes(), q.Full())
	}
	batch := bytes.Repeat((&wire.Message{Body: []byte("xx")}).Append(nil), 80)
	if stored := mustApply(t, p.State, p.index+1, EncodePut(p.now, Put{Queue: 1, Seq: 101, Count: 80, Batch: batch})).Stored; stored.Len() != 70 {
		t.Errorf("%d messages found room", stored.Len())
	}
}

func TestABacklogIsPackedHoweverLittleIsRetained(t *testing.T) {
	for name, domain := range map[string]model.Domain{"bytes": {RetainBytes: 4 * 32}, "time": {Retain: 16 * time.Second}} {
		domain.Mode = model.Priority
		p := newPackable(t, domain)
		if run, _ := p.Queue(1).NextRun(0, p.now); len(run.Batches) < 80 {
			t.Errorf("with few %s retained, a run has %d batches", name, len(run.Batches))
		}
		p.do(Op{Kind: OpSettle, App: 1, Offsets: span(0, 100)})
		if run, _ := p.Queue(1).NextRun(90, p.now); len(run.Batches) != 2 {
			t.Errorf("with few %s retained, a run of history has %d batches", name, len(run.Batches))
		}
	}
}
