package replica

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

func mustApply(t testing.TB, s *State, index uint64, entry []byte) Applied {
	t.Helper()
	applied, err := s.Apply(index, entry)
	if err != nil {
		t.Fatal(err)
	}
	return applied
}

func entryOf(now time.Time, ops ...Op) []byte {
	entry, _ := EncodeOps(now, ops)
	return entry
}

func atLevel2(t testing.TB, stepSize int) *State {
	s := NewState()
	mustApply(t, s, 0, entryOf(time.Unix(0, 0), Op{Kind: OpLevel, OpRecord: OpRecord{Level: model.Level2, StepSize: stepSize}}))
	return s
}

func TestAnOperationInStepsEndsAsItWouldAtOnce(t *testing.T) {
	steps := 0
	for seed := range uint64(60) {
		whole, stepped, log, refused := atLevel2(t, 0), atLevel2(t, 2+int(seed%7)), newRandomLog(seed), false
		for index := range uint64(150) {
			applyInSteps := func(entry []byte) {
				mustApply(t, stepped, index+1, entry)
				for ; stepped.Queue(1).Busy(); steps++ {
					// Any step may be the first after a restart.
					if log.IntN(4) == 0 {
						stepped, _ = Restore(stepped.Checkpoint())
					}
					mustApply(t, stepped, index+1, entryOf(log.now, Op{Kind: OpStep, Queue: 1}))
				}
			}
			entry := log.next(whole.Queue(1), refused)
			applied := mustApply(t, whole, index+1, entry)
			refused = applied.Receipt != nil && applied.Receipt.Outcome == wire.Refused
			applyInSteps(entry)
			// A trim that was interrupted may leave to the next sweep some history that is due by its age.
			sweep := entryOf(log.now, Op{Kind: OpSweep, Queue: 1})
			mustApply(t, whole, index+1, sweep)
			applyInSteps(sweep)
			if got, want := describe(stepped.Queue(1)), describe(whole.Queue(1)); got != want {
				t.Fatalf("seed %d, entry %d: in steps\n%s\nand at once\n%s", seed, index+1, got, want)
			}
		}
	}
	if steps < 1000 {
		t.Fatalf("there were only %d steps", steps)
	}
}

func describe(q *Queue) string {
	text := fmt.Sprintln(q.Kept(offsets.Everything), q.Messages, q.BacklogBytes(), q.HistoryBytes(), q.Expired, q.Urgent.All())
	for _, a := range q.Holders() {
		text += fmt.Sprintln(a.ID, a.Name, a.Generation, a.Expired, a.FilteredTo, a.Unsettled().All(), a.Dead.All())
		for offset := range a.Unsettled().All().Union(a.Dead.All()).Offsets {
			r := a.Retry(offset)
			text += fmt.Sprint(r.Failures, r.Charges(), r.Behind, r.Due, a.Reason(offset), "; ")
		}
	}
	return text
}

// largeQueue has a fan-out queue with retention, of so many batches of one message.
func largeQueue(t testing.TB, batches int) *State {
	s, now := atLevel2(t, DefaultStepSize), time.Unix(1000, 0)
	mustApply(t, s, 1, entryOf(now, Op{Kind: OpDeclare, Queue: 1, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: model.Fanout, Retain: time.Hour}}}))
	for seq := range uint64(batches) {
		mustApply(t, s, seq+2, EncodePut(now, Put{Queue: 1, Seq: seq + 1, Count: 1, Batch: []byte{1, 0}}))
	}
	return s
}

func TestNoEntryCostsMoreThanItsAllowanceHoweverLargeItsOperation(t *testing.T) {
	const batches, apps = 100_000, 20
	s, now := largeQueue(t, batches), time.Unix(1000, 0)
	q := s.Queue(1)
	run := func(op Op) {
		t.Helper()
		for op.Queue = 1; op.Kind != OpStep || q.Busy(); op = (Op{Kind: OpStep, Queue: 1}) {
			if cost := mustApply(t, s, 0, entryOf(now, op)).Work; cost > work.Items(3*DefaultStepSize) {
				t.Fatalf("an entry of kind %d cost %d", op.Kind, cost)
			}
		}
		wantEachHoldCounted(t, s)
	}
	domain := q.Domain
	domain.Version++
	for i := range apps {
		domain.Apps = append(domain.Apps, fmt.Sprint("app-", i))
	}
	run(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: domain}})
	if len(q.Apps) != apps || q.Apps[apps-1].Unsettled().Len() != batches {
		t.Fatalf("there are %d apps", len(q.Apps))
	}
	run(Op{Kind: OpSeek, App: 1, Generation: 1, From: batches})
	run(Op{Kind: OpSeek, App: 1, Generation: 2, From: 0})
	run(Op{Kind: OpUnregister, App: 2})
	run(Op{Kind: OpPurge, Through: batches})
	if q.Messages != 0 {
		t.Fatalf("the purge has left %d messages", q.Messages)
	}
}

func TestPutsGoOnAndOperationsWaitWhileAQueueIsBusy(t *testing.T) {
	const batches = 3 * DefaultStepSize
	s, now := largeQueue(t, batches), time.Unix(1000, 0)
	q := s.Queue(1)
	mustApply(t, s, 0, entryOf(now, Op{Kind: OpRegister, Queue: 1, Name: "a"}, Op{Kind: OpSettle, Queue: 1, App: 1, Generation: 1, Offsets: span(0, 5)}))
	put := mustApply(t, s, batches+2, EncodePut(now, Put{Queue: 1, Seq: batches + 1, Count: 1, Batch: []byte{1, 0}}))
	if !q.Busy() || put.Stored.Len() != 1 {
		t.Fatalf("busy: %v, and the put gave %+v", q.Busy(), put)
	}
	for q.Busy() {
		mustApply(t, s, 0, entryOf(now, Op{Kind: OpStep, Queue: 1}))
	}
	if got := q.AppNamed("a").Unsettled().All(); !slices.Equal(got, span(5, batches+1)) {
		t.Fatalf("the app has %v", got)
	}
}

func TestAFrozenCopyIsTheStateAtItsEntryWhateverFollows(t *testing.T) {
	for seed := range uint64(30) {
		s, log, refused := atLevel2(t, 4), newRandomLog(seed), false
		declare := func(id model.QueueID) {
			mustApply(t, s, 0, entryOf(log.now, Op{Kind: OpDeclare, Queue: id, Declared: &model.Queue{ID: id, Domain: model.Domain{Mode: model.Priority}}}))
		}
		goOn := func(from, entries uint64) {
			for index := from; index < from+entries; index++ {
				applied := mustApply(t, s, index, log.next(s.Queue(1), refused))
				refused = applied.Receipt != nil && applied.Receipt.Outcome == wire.Refused
				mustApply(t, s, index, entryOf(log.now, Op{Kind: OpStep, Queue: 1}))
			}
		}
		goOn(1, 100)
		declare(2)
		declare(4)
		want, live := s.Checkpoint(), s.Live()
		frozen := s.Freeze()
		if seed%2 == 0 {
			frozen.Take(new(work.NewBudget(1)))
		}
		goOn(200, 20)
		declare(3)
		mustApply(t, s, 0, entryOf(log.now, Op{Kind: OpDelete, Queue: 4}))
		for !frozen.Take(new(work.NewBudget(1))) {
		}

		var got bytes.Buffer
		written := make(chan error)
		go func() { written <- frozen.WriteCheckpoint(&got) }()
		goOn(300, 100)
		if err := <-written; err != nil || !bytes.Equal(got.Bytes(), want) || !slices.Equal(frozen.Live(), live) {
			t.Fatalf("seed %d: the frozen copy differs (%v)", seed, err)
		}
	}
}

func TestTheAppsOfNewSettingsShareOneAllowance(t *testing.T) {
	const queues, messages = 16, 250
	s, now := atLevel2(t, DefaultStepSize), time.Unix(1000, 0)
	before := model.Domain{Mode: model.Fanout, Apps: []string{"first"}}
	after := model.Domain{Mode: model.Fanout, Version: 1}
	for i := range 256 {
		after.Apps = append(after.Apps, fmt.Sprint("app-", i))
	}
	var even wire.Ranges
	for offset := uint64(0); offset < messages; offset += 2 {
		even = even.Add(offset)
	}
	var declarations []Op
	for id := model.QueueID(1); id <= queues; id++ {
		mustApply(t, s, 1, entryOf(now, Op{Kind: OpDeclare, Queue: id, Declared: &model.Queue{ID: id, Domain: before}}))
		mustApply(t, s, 2, EncodePut(now, Put{Queue: id, Seq: 1, Count: messages, Batch: bytes.Repeat([]byte{1, 0}, messages)}))
		mustApply(t, s, 3, entryOf(now, Op{Kind: OpSettle, Queue: id, App: 1, Generation: 1, Offsets: even}))
		declarations = append(declarations, Op{Kind: OpDeclare, Queue: id, Declared: &model.Queue{ID: id, Domain: after}})
	}
	for entry := entryOf(now, declarations...); len(s.Queue(queues).Apps) <= len(after.Apps); entry = entryOf(now, Op{Kind: OpStep, Queue: queues}) {
		if cost := mustApply(t, s, 4, entry).Work; cost > work.Items(3*DefaultStepSize) {
			t.Fatalf("an entry cost %d", cost)
		}
	}
	if last := s.Queue(queues).AppNamed("app-255").Unsettled(); last.Len() != messages/2 || last.Has(0) {
		t.Errorf("the last app has %v", last.All())
	}
}

func TestAFrozenCopyKeepsTheIDsThatAnotherQueuesPutPushesOut(t *testing.T) {
	s, now := atLevel2(t, DefaultStepSize), time.Unix(1000, 0)
	seqs, ids := map[model.QueueID]uint64{}, 0
	putNewIDs := func(queue model.QueueID) {
		mustApply(t, s, 1, entryOf(now, Op{Kind: OpDeclare, Queue: queue, Declared: &model.Queue{ID: queue, Domain: model.Domain{Mode: model.Priority, Dedup: time.Hour}}}))
		seqs[queue]++
		put := Put{Queue: queue, Seq: seqs[queue], Count: wire.MaxBatchMessages, Marked: true}
		for end := ids + put.Count; ids < end; ids++ {
			put.Batch = (&wire.Message{ID: strconv.AppendInt(nil, int64(ids), 10)}).Append(put.Batch)
		}
		mustApply(t, s, uint64(ids), EncodePut(now, put))
	}
	for ids < maxIDs {
		putNewIDs(1)
	}
	want, frozen := s.Checkpoint(), s.Freeze()
	putNewIDs(2)
	frozen.Take(new(work.Unlimited()))
	var got bytes.Buffer
	if err := frozen.WriteCheckpoint(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("the copy has %d bytes, and the state had %d: %v", got.Len(), len(want), err)
	}
}
