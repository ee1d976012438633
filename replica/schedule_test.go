package replica

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

func atLevel5(t testing.TB, stepSize int) *State {
	s := NewState()
	mustApply(t, s, 0, entryOf(time.Unix(0, 0), Op{Kind: OpLevel, OpRecord: OpRecord{Level: model.Level5, StepSize: stepSize}}))
	return s
}

// newLevel5Log also schedules messages, and has the operations of that level.
func newLevel5Log(seed uint64) *randomLog {
	log := newRandomLog(seed)
	log.level5 = true
	return log
}

func (l *randomLog) schedule() wire.Schedule {
	wait := time.Duration(l.IntN(40)-5) * time.Second
	return oneOf(l, wire.Schedule{}, wire.Schedule{Delay: max(wait, 0)}, wire.Schedule{NotBefore: l.now.Add(wait).UnixNano()})
}

func (l *randomLog) level5Op(q *Queue, op Op) Op {
	op.Kind = oneOf(l, OpDue, OpDue, OpDue, OpRetry, OpPurgeNamed, OpPurgeDeadNamed, OpRedriveNamed, OpExpireAged)
	op.Before, op.OfDead = l.now.Add(-time.Duration(l.IntN(20))*time.Second).UnixNano(), l.IntN(2) == 0
	if op.Kind == OpDue {
		op.App, op.Offsets = 0, q.Due(l.now.UnixNano(), 0, 20)
	} else if l.IntN(2) == 0 {
		op.App = 0
	}
	return op
}

func describeTimes(q *Queue) string {
	all := offsets.Below(q.Next)
	text := fmt.Sprintln(q.schedule.times(all, 0), q.returns)
	for _, a := range q.Holders() {
		text += fmt.Sprintln(a.Scheduled().All(), slices.Collect(a.restarted.Runs(all)), slices.Collect(a.died.Runs(all)))
	}
	return text
}

// wantOneStandingEach checks what the rest of the package assumes of an app's sets.
func wantOneStandingEach(t *testing.T, q *Queue) {
	t.Helper()
	for _, a := range q.Holders() {
		scheduled := a.Scheduled().All()
		switch {
		case int64(a.held(offsets.Below(q.Next)).Len()) != a.backlog():
			t.Fatalf("app %d has a message in two sets", a.ID)
		case !slices.Equal(q.schedule.among(scheduled), scheduled):
			t.Fatalf("app %d has %v as scheduled, and some will never come due", a.ID, scheduled)
		case a.died.Members().Len() != a.Dead.Len() || !a.Dead.HasAll(a.died.Members()) || !a.Unsettled().HasAll(a.restarted.Members()):
			t.Fatalf("the own times of app %d are not those of its messages", a.ID)
		}
	}
	for offset := range q.schedule.among(offsets.Below(q.Next)).Offsets {
		if b := q.BatchAt(offset); b == nil || b.Offset > offset {
			t.Fatalf("offset %d is gone, and still in the schedule", offset)
		}
	}
}

// TestLevel5IsAppliedAlikeInStepsAndAtOnce also holds the result to a recording, since its effect is a part of the storage format.
func TestLevel5IsAppliedAlikeInStepsAndAtOnce(t *testing.T) {
	t.Parallel()
	const recorded = "735464a4c6036f52f4dfde5d1cc83dc72f1e979c02887c33443c10da16e2049a"
	digest, cameDue := sha256.New(), 0
	for seed := range uint64(40) {
		whole, stepped, log, refused := atLevel5(t, 0), atLevel5(t, 2+7*int(seed%7)), newLevel5Log(seed), false
		for index := range uint64(150) {
			applyInSteps := func(entry []byte) {
				mustApply(t, stepped, index+1, entry)
				for stepped.Queue(1).Busy() {
					var err error
					if stepped, err = Restore(stepped.Checkpoint()); err != nil {
						t.Fatalf("seed %d, entry %d: %v", seed, index+1, err)
					}
					mustApply(t, stepped, index+1, entryOf(log.now, Op{Kind: OpStep, Queue: 1}))
					digest.Write(fmt.Append(nil, stepped.Queue(1).pending.progress))
				}
			}
			entry := log.next(whole.Queue(1), refused)
			applied := mustApply(t, whole, index+1, entry)
			refused = applied.Receipt != nil && applied.Receipt.Outcome == wire.Refused
			applyInSteps(entry)
			sweep := entryOf(log.now, Op{Kind: OpSweep, Queue: 1})
			mustApply(t, whole, index+1, sweep)
			applyInSteps(sweep)
			q := whole.Queue(1)
			want := describe(q) + describeTimes(q)
			digest.Write([]byte(want))
			if got := describe(stepped.Queue(1)) + describeTimes(stepped.Queue(1)); got != want {
				t.Fatalf("seed %d, entry %d: in steps\n%s\nand at once\n%s", seed, index+1, got, want)
			}
			wantOneStandingEach(t, q)
			wantEachHoldCounted(t, whole)
			cameDue += q.Holders()[0].restarted.Members().Len()
		}
	}
	if got := fmt.Sprintf("%x", digest.Sum(nil)); got != recorded || cameDue < 1000 {
		t.Fatalf("the digest is %s, and %d messages came due", got, cameDue)
	}
}

func TestAFrozenCopyKeepsItsSchedule(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		s, log := atLevel5(t, 0), newLevel5Log(seed)
		apply := func(count int) {
			for range count {
				mustApply(t, s, 1, log.next(s.Queue(1), log.IntN(5) == 0))
			}
		}
		apply(80)
		frozen := s.Freeze()
		frozen.Take(new(work.Unlimited()))
		want := s.Checkpoint()
		apply(80)
		var got bytes.Buffer
		if err := frozen.WriteCheckpoint(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Fatalf("seed %d: the frozen copy has changed with the state (%v)", seed, err)
		}
	}
}

func TestNoEntryCostsMoreThanItsAllowanceWithManyScheduledMessages(t *testing.T) {
	t.Parallel()
	const batches, inBatch = 200, 1000
	s, now := atLevel5(t, DefaultStepSize), time.Unix(1000, 0)
	mustApply(t, s, 1, entryOf(now, Op{Kind: OpDeclare, Queue: 1, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: model.Priority}}}))
	for seq := range uint64(batches) {
		put := Put{Queue: 1, Seq: seq + 1, Count: inBatch, Marked: true}
		for i := range inBatch {
			put.Batch = (&wire.Message{Extension: wire.Extension(nil).Scheduling(wire.Schedule{Delay: time.Duration(1 + i)})}).Append(put.Batch)
		}
		mustApply(t, s, seq+2, EncodePut(now, put))
	}
	q := s.Queue(1)
	for _, op := range []Op{
		{Kind: OpRetry, Offsets: span(0, batches*inBatch/2)},
		{Kind: OpExpireAged, OpRecord: OpRecord{Before: now.UnixNano() + 1}},
		{Kind: OpPurge, Through: q.Next},
	} {
		for op.Queue = 1; op.Kind != OpStep || q.Busy(); op = (Op{Kind: OpStep, Queue: 1}) {

			if cost := mustApply(t, s, 0, entryOf(now, op)).Work; cost > work.Items(2*DefaultStepSize) {
				t.Fatalf("an entry of kind %d cost %d", op.Kind, cost)
			}
		}
	}
	if _, scheduled := q.NextDue(0); scheduled || q.Messages != 0 || q.Apps[0].Expired != batches*inBatch/2 {
		t.Fatalf("%d messages are left, and %d have expired", q.Messages, q.Apps[0].Expired)
	}
}

func TestBelowLevel5ADeadLetterStillExpiresByTheTTLFromWhenItWasStored(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority, TTL: time.Minute})
	p.put(1, nil)
	p.now = p.now.Add(50 * time.Second)
	p.do(Op{Kind: OpFail, App: 1, Offsets: span(0, 10), Cause: Rejected})
	p.now = p.now.Add(11 * time.Second)
	if got := p.Chores(p.Queue(1), p.now, false, nil); len(got) != 1 || got[0].Kind != OpExpire || got[0].Through != 10 {
		t.Fatalf("the chores are %+v", got)
	}

	// After the rise, such a letter has no time of death, so the dead TTL counts from when it was stored.
	p.do(Op{Kind: OpLevel, OpRecord: OpRecord{Level: model.Level5}})
	p.do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: model.Priority, Version: 1, TTL: time.Minute, DeadTTL: time.Hour, HasDeadTTL: true}}})
	p.applyOps(p.Chores(p.Queue(1), p.now, false, nil)...)
	p.wantKept(0)
	p.now = p.now.Add(time.Hour - time.Minute)
	p.applyOps(p.Chores(p.Queue(1), p.now, false, nil)...)
	p.wantKept()
}
