package replica

import (
	"bytes"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

func fullQueue(t *testing.T) (s *State, offer func(id wire.ProducerID, seq uint64) wire.Outcome) {
	s, now := atLevel2(t, DefaultStepSize), time.Unix(1000, 0)
	mustApply(t, s, 1, entryOf(now, Op{Kind: OpDeclare, Queue: 1, Declared: &model.Queue{ID: 1, Domain: model.Domain{Mode: model.Priority, MaxMessages: 1}}}))
	offer = func(id wire.ProducerID, seq uint64) wire.Outcome {
		return mustApply(t, s, 2, EncodePut(now, Put{Queue: 1, Producer: id, Seq: seq, Count: 1, Batch: []byte{1, 0}})).Receipt.Outcome
	}
	offer(wire.ProducerID{1}, 1)
	return s, offer
}

func TestAProducerThatIsRefusedAgainAndAgainLeavesOneRecord(t *testing.T) {
	s, offer := fullQueue(t)
	first := wire.ProducerID{7, 12345}
	id := first
	for range 10_000 {
		if outcome := offer(id, 1); outcome != wire.Refused {
			t.Fatalf("a put to a full queue had the outcome %d", outcome)
		}
		id = id.Successor()
	}
	if size := len(s.Checkpoint()); size > 1000 {
		t.Fatalf("the checkpoint has %d bytes", size)
	}

	// No late copy of a refused put is stored when there is room, and the producer's next one is.
	mustApply(t, s, 3, entryOf(time.Unix(1000, 0), Op{Kind: OpPurge, Queue: 1, Through: 1}))
	for _, late := range []wire.ProducerID{first, {id[0], id[1] - 1}} {
		if offer(late, 1) == wire.Stored || s.Queue(1).Next != 1 {
			t.Fatalf("a late copy of %v was stored", late)
		}
	}
	if offer(id, 2) != wire.Resend || offer(id, 1) != wire.Stored {
		t.Fatal("the successor's batches were not taken in order")
	}
}

func TestOneQueuesProducersDoNotLockAnothersOut(t *testing.T) {
	s, offer := fullQueue(t)
	s.producers = maxProducers
	for i := range uint64(ownProducers - 1) {
		if outcome := offer(wire.ProducerID{2 + i}, 1); outcome != wire.Refused {
			t.Fatalf("producer %d had the outcome %d", i, outcome)
		}
	}
	if outcome := offer(wire.ProducerID{1 << 40}, 1); outcome != wire.Unknown {
		t.Fatalf("a producer beyond the limit had the outcome %d", outcome)
	}
}

func TestManyProducersAreForgottenOverSeveralEntriesAlikeInEveryCopy(t *testing.T) {
	const count = 60_000
	s, began := largeQueue(t, 0), time.Unix(1000, 0)
	offer := func(s *State, n uint64, after time.Duration) {
		mustApply(t, s, 2, EncodePut(began.Add(after), Put{Queue: 1, Producer: wire.ProducerID{n}, Seq: 1, Count: 1, Refusal: model.Errorf(model.CodeDiskFull, "full")}))
	}
	for n := range uint64(count) {
		offer(s, n, 0)
	}
	// All of one shard are seen again, and one of another.
	for n := uint64(0); n < count; n += 256 {
		offer(s, n, 10*time.Minute)
	}
	offer(s, 1, 10*time.Minute)
	want, frozen := s.Checkpoint(), s.Freeze()
	frozen.Take(new(work.Unlimited()))
	restored, _ := Restore(want)

	sweeps := 0
	for now := began.Add(25 * time.Minute); len(s.Chores(s.Queue(1), now, false, noPacks)) > 0; sweeps++ {
		sweep := entryOf(now, Op{Kind: OpSweep, Queue: 1})
		mustApply(t, restored, 3, sweep)
		if cost := mustApply(t, s, 3, sweep).Work; cost > work.Items(2*DefaultStepSize) || s.producers != restored.producers || sweeps > 10 {
			t.Fatalf("sweep %d cost %d, and left %d producers in one copy and %d in another", sweeps, cost, s.producers, restored.producers)
		}
	}
	if sweeps < 2 || s.producers != count/256+2 {
		t.Errorf("%d sweeps have left %d producers", sweeps, s.producers)
	}
	var got bytes.Buffer
	if err := frozen.WriteCheckpoint(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("the frozen copy has changed: %v", err)
	}
}
