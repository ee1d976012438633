package replica

import (
	"bytes"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

// busyLog leaves a fan-out queue with every kind of state in the middle, and has every operation.
func busyLog() (entries [][]byte) {
	now, some := time.Unix(1000, 0), wire.Ranges{{First: 1, End: 3}}
	do := func(ops ...Op) {
		for _, op := range ops {
			op.Queue, op.Generation = max(op.Queue, 1), 1
			entry, _ := EncodeOps(now, []Op{op})
			entries = append(entries, entry)
		}
	}
	domain := model.Domain{Mode: model.Fanout, MaxMessages: 10, MaxAttempts: 2, Retain: time.Hour, Dedup: time.Minute}
	do(Op{Kind: OpDeclare, Declared: &model.Queue{ID: 1, Domain: domain}}, Op{Kind: OpRegister, Name: "a"}, Op{Kind: OpRegister, Name: "b", Filter: "x"},
		Op{Kind: OpDeclare, Queue: 2, Declared: &model.Queue{ID: 2, Domain: model.Domain{Mode: model.Priority}}}, Op{Kind: OpRetire, Queue: 2})
	plain := (&wire.Message{Body: []byte("b")}).Append(nil)
	marked := (&wire.Message{ID: []byte("id"), Urgent: true}).Append(nil)
	for seq, message := range [][]byte{plain, marked, plain, plain} {
		entries = append(entries, EncodePut(now, Put{Queue: 1, Seq: uint64(seq + 1), Count: 4, Marked: seq == 1, Batch: bytes.Repeat(message, 4)}))
	}
	domain.Version, domain.RetainBytes = 1, 4
	do(Op{Kind: OpFail, App: 1, Offsets: some, Wait: -1}, Op{Kind: OpFail, App: 2, Offsets: some, Cause: Rejected, Reason: "why"},
		Op{Kind: OpAttend, App: 1, Attendance: Attendance{true, 1, 2, wire.ConsumerID{Opened: 3}, 4}}, Op{Kind: OpRegister, Name: "a", MaxLag: new(time.Hour), Change: 7},
		Op{Kind: OpFilterOut, App: 2, Offsets: wire.RangesOf(0), Through: 1}, Op{Kind: OpRedrive, Through: 2}, Op{Kind: OpSettle, App: 1, Offsets: some},
		Op{Kind: OpPurge, Through: 4}, Op{Kind: OpPurgeDead, Through: 3}, Op{Kind: OpSeek, App: 1, From: 4}, Op{Kind: OpExpire, Through: 6},
		Op{Kind: OpConfigure, Declared: &model.Queue{Domain: domain}}, Op{Kind: OpSweep}, Op{Kind: OpBarrier}, Op{Kind: OpUnregister, App: 2},
		Op{Kind: OpForget, Queue: 2}, Op{Kind: OpDelete})
	return entries
}

// FuzzEntries puts two entries of the fuzzer's in the middle of a log.
func FuzzEntries(f *testing.F) {
	log := busyLog()
	for i, entry := range log {
		f.Add(uint8(i), entry, log[(i+7)%len(log)])
	}
	noMessages := EncodePut(time.Unix(1000, 0), Put{Queue: 1, Seq: 1, Batch: []byte{1, 0}})
	otherQueue, _ := EncodeOps(time.Unix(1000, 0), []Op{{Kind: OpDeclare, Queue: 3, Declared: &model.Queue{ID: 1}}})
	f.Add(uint8(5), noMessages, otherQueue)
	f.Fuzz(func(t *testing.T, at uint8, first, second []byte) {
		s, index := NewState(), uint64(0)
		apply := func(entries ...[]byte) {
			for _, entry := range entries {
				index++
				_, _ = s.Apply(index, entry)
			}
		}
		apply(log[:int(at)%len(log)]...)
		fuzzing.WithinMemory(t, len(first)+len(second), func() { apply(first, second) })
		wantRestorable(t, s)
		apply(log[int(at)%len(log) : len(log)-1]...)
		wantRestorable(t, s)
		wantEachHoldCounted(t, s)
	})
}

func FuzzCheckpoints(f *testing.F) {
	log, seed := busyLog(), NewState()
	for i, entry := range log {
		if _, err := seed.Apply(uint64(i+1), entry); err != nil {
			f.Fatal(err)
		}
		f.Add(seed.Checkpoint())
	}
	f.Fuzz(func(t *testing.T, checkpoint []byte) {
		var s *State
		fuzzing.WithinMemory(t, len(checkpoint), func() { s, _ = Restore(checkpoint) })
		if s == nil {
			return
		}
		wantRestorable(t, s)
		_ = s.KeepOnly(func(index uint64) bool { return index%2 == 0 }) // A state queue that lacks an entry is refused.
		for i, entry := range log {
			_, _ = s.Apply(uint64(1000+i), entry)
		}
	})
}

func wantRestorable(t *testing.T, s *State) {
	checkpoint := s.Checkpoint()
	if again, err := Restore(checkpoint); err != nil || !bytes.Equal(again.Checkpoint(), checkpoint) {
		t.Fatalf("the checkpoint %x does not come back: %v", checkpoint, err)
	}
	for _, q := range s.Queues() {
		q.Kept(offsets.Everything)
		s.Chores(q, time.Unix(1e6, 0), true, noPacks)
		_ = q.Full()
	}
}

func wantEachHoldCounted(t *testing.T, s *State) {
	for _, q := range s.Queues() {
		var held, holds int64
		for _, app := range q.Holders() {
			held += app.backlog()
		}
		var counted Queue
		for b := range q.Batches(0) {
			holds += int64(b.holds)
			counted.count(b, 1)
		}
		if counted.backlogBytes != q.backlogBytes || counted.packedBytes != q.packedBytes || counted.smallBatches != q.smallBatches {
			t.Fatalf("the queue's sums are not those of its batches: %+v", q)
		}
		if held != holds {
			t.Fatalf("the apps have %d messages, and the batches are kept for %d", held, holds)
		}
	}
}
