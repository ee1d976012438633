package replica

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// partition has one queue. After each entry it goes on from its own checkpoint, so every test is also one of those.
type partition struct {
	*State
	t     *testing.T
	now   time.Time
	index uint64
}

func newPartition(t *testing.T, domain model.Domain) *partition {
	p := &partition{State: NewState(), t: t, now: time.Unix(1000, 0)}
	p.do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: domain}})
	return p
}

func (p *partition) apply(entry []byte) Applied {
	p.t.Helper()
	p.index++
	applied, err := p.Apply(p.index, entry)
	checkpoint := p.Checkpoint()
	if err == nil {
		p.State, err = Restore(checkpoint)
	}
	if err != nil || !bytes.Equal(p.Checkpoint(), checkpoint) {
		p.t.Fatalf("entry %d, or the checkpoint after it: %v", p.index, err)
	}
	return applied
}

func (p *partition) do(op Op) {
	op.Queue = 1
	// An operation that names no generation is of the first.
	if q := p.Queue(1); q != nil && q.Domain.Mode == model.Fanout {
		op.Generation = max(op.Generation, 1)
	}
	p.applyOps(op)
}

func (p *partition) applyOps(ops ...Op) {
	for len(ops) > 0 {
		var entry []byte
		entry, ops = EncodeOps(p.now, ops)
		p.apply(entry)
	}
}

// put offers a batch of 10 messages in 100 bytes.
func (p *partition) put(seq uint64, refusal *model.Error) wire.Receipt {
	return *p.apply(EncodePut(p.now, Put{Queue: 1, Seq: seq, Count: 10, Refusal: refusal, Batch: make([]byte, 100)})).Receipt
}

func (p *partition) ack(app AppID, first, end uint64) {
	p.do(Op{Kind: OpSettle, App: app, Offsets: wire.Ranges{{First: first, End: end}}})
}

func (p *partition) wantKept(firstOffsets ...uint64) {
	p.t.Helper()
	var got []uint64
	for b := range p.Queue(1).Batches(0) {
		got = append(got, b.Offset)
	}
	if !slices.Equal(got, firstOffsets) || len(p.Live()) != len(got) || p.Queue(1).Messages != int64(10*len(got)) {
		p.t.Fatalf("the kept batches begin at %v, want %v", got, firstOffsets)
	}
}

func TestOnlyAProducersNextBatchIsStored(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority})
	full := model.Errorf(model.CodeDiskFull, "full")
	for i, step := range []struct {
		seq     uint64
		refusal *model.Error
		outcome wire.Outcome
		offset  uint64
	}{
		{2, nil, wire.Resend, 0},
		{1, nil, wire.Stored, 0},
		{3, nil, wire.Resend, 0},
		{2, nil, wire.Stored, 10},
		{1, nil, wire.Stored, 0},
		{2, full, wire.Stored, 10},
		{4, full, wire.Resend, 0},
		{3, full, wire.Refused, 0},
		{3, nil, wire.Refused, 0},
		{4, nil, wire.Refused, 0},
		{2, nil, wire.Stored, 10},
	} {
		if got := p.put(step.seq, step.refusal); got.Outcome != step.outcome || got.Offset != step.offset {
			t.Fatalf("step %d: got %+v, want %+v", i, got, step)
		}
	}
	p.wantKept(0, 10)
}

func TestAnIdleProducerIsForgottenAndItsLaterBatchIsNotStored(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority})
	p.put(1, nil)
	p.now = p.now.Add(wire.ProducerMemory)
	if len(p.Chores(p.Queue(1), p.now, true, noPacks)) > 0 {
		t.Fatal("the producer is forgotten too soon")
	}
	p.now = p.now.Add(sweepSlack + time.Second)
	if len(p.Chores(p.Queue(1), p.now, false, noPacks)) == 0 {
		t.Fatal("the producer is never forgotten")
	}
	p.do(Op{Kind: OpSweep})
	if got := p.put(2, nil); got.Outcome != wire.Resend {
		t.Fatalf("got %+v", got)
	}
}

func TestABatchGoesWhenItsLastMessageIsSettled(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority})
	for seq := range uint64(4) {
		p.put(seq+1, nil)
	}
	p.ack(1, 1, 35)
	p.ack(1, 1, 35)
	p.wantKept(0, 30)
	p.ack(1, 0, 1000)
	p.wantKept()
	if got := p.put(5, nil); got.Offset != 40 {
		t.Fatalf("the next offset is %d", got.Offset)
	}
}

func TestRetentionEndsAtEitherLimitAndNeverDropsWhatIsUnsettled(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Fanout, Retain: time.Hour, RetainBytes: 200})
	for seq := range uint64(4) {
		p.put(seq+1, nil)
	}
	p.now = p.now.Add(time.Minute)
	p.do(Op{Kind: OpRegister, Name: "first"})
	p.do(Op{Kind: OpRegister, Name: "second"})
	p.ack(1, 0, 40)
	p.wantKept(0, 10, 20, 30)
	p.ack(2, 1, 40)
	p.wantKept(0, 20, 30)

	p.do(Op{Kind: OpRegister, Name: "late"})
	if got := p.Queue(1).AppNamed("late").Unsettled().All(); !slices.Equal(got, wire.Ranges{{First: 0, End: 10}, {First: 20, End: 40}}) {
		t.Fatalf("a late app starts with %v", got)
	}
	p.ack(3, 0, 30)
	p.now = p.now.Add(time.Hour)
	p.do(Op{Kind: OpSweep})
	p.wantKept(0, 30)
}

func TestEachReleaseDoublesTheDelayUpToItsLimit(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority, RetryDelay: 3 * time.Minute})
	p.put(1, nil)
	for i, want := range []time.Duration{3 * time.Minute, 6 * time.Minute, maxRetryDelay} {
		p.do(Op{Kind: OpFail, App: 1, Offsets: wire.RangesOf(4), Wait: -1})
		if got := p.Queue(1).Apps[0].Retry(4); got != (Retry{Failures: uint32(i + 1), Due: p.now.Add(want).UnixNano()}) {
			t.Fatalf("release %d: %+v", i+1, got)
		}
	}
	p.ack(1, 4, 5)
	if !p.Queue(1).Apps[0].Untried() {
		t.Fatal("a settled message keeps its attempts")
	}
}

func TestOnlyTheLatestChangesAreRemembered(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority})
	var purges []Op
	for change := range wire.ChangeID(wire.RememberedChanges + 1) {
		purges = append(purges, Op{Kind: OpPurge, Queue: 1, Change: change + 1})
	}
	p.applyOps(purges...)
	if p.Made(1) || !p.Made(2) || !p.Made(wire.RememberedChanges+1) {
		t.Fatalf("%d changes are remembered, from %d", len(p.changes), p.changes[0])
	}
}

func TestACheckpointHasEachVersionOfADomainOnce(t *testing.T) {
	p := newPartition(t, model.Domain{Name: "mail", Mode: model.Priority})
	for id := model.QueueID(2); id < 10; id++ {
		domain := model.Domain{Name: "mail", Mode: model.Priority, Version: uint64(id % 2), MaxMessages: int64(id % 2)}
		p.applyOps(Op{Kind: OpDeclare, Queue: id, Declared: &model.Queue{ID: id, Domain: domain}})
	}
	if written := bytes.Count(p.Checkpoint(), []byte("mail")); written != 2 || p.Queue(8).Domain.MaxMessages != 0 || p.Queue(9).Domain.MaxMessages != 1 {
		t.Fatalf("it has %d domains, and gave %+v and %+v", written, p.Queue(8).Domain, p.Queue(9).Domain)
	}
}

func messagesOf(contents Contents, offsets wire.Ranges) (all []byte) {
	for _, encoded := range contents.Parcel.Messages(offsets) {
		all = append(all, encoded...)
	}
	return all
}

func noPacks(*Batch) *Contents { return nil }
