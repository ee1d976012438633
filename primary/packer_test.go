package primary

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

func batchesOf(q *replica.Queue) (count int) {
	for range q.Batches(0) {
		count++
	}
	return count
}

func TestSinglePutsLeaveAStateThatDoesNotGrowWithThem(t *testing.T) {
	const messages = 5 * wire.MaxBatchMessages
	b := newBench(t, DefaultSizes)
	p := b.attach(b.open(model.Domain{Mode: model.Priority}))
	p.putEach(messages, time.Millisecond)
	b.pass(3 * time.Second)
	if batches, size := batchesOf(b.queue()), len(b.state.Checkpoint()); batches != 5 || size > 1000 {
		t.Fatalf("the state has %d batches, in %d bytes", batches, size)
	}

	b.cold = true
	p.consume(wire.Interest{})
	b.until("all is delivered", func() bool { return len(p.got) == messages })
	for n, got := range p.got {
		if want := (delivery{uint64(n), time.Unix(0, p.receipts[n].Time).UTC(), fmt.Sprint(n)}); got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestMessagesInAPackExpireAtTheirOwnTimes(t *testing.T) {
	b := newBench(t, Sizes{Step: replica.DefaultStepSize, PackFrom: 100})
	domain := model.Domain{Mode: model.Priority, TTL: time.Minute}
	b.attach(b.open(domain)).putEach(100, 100*time.Millisecond)
	b.pass(2 * time.Second)
	if batches := batchesOf(b.queue()); batches != 1 {
		t.Fatalf("the queue has %d batches", batches)
	}

	// The sweep reads the pack of a queue that nobody has open.
	b.cold = true
	b.failOver(51 * time.Second)
	b.pass(1050 * time.Millisecond)
	if expired := b.queue().Apps[0].Expired; expired != 40 {
		t.Fatalf("%d messages have expired", expired)
	}
	b.now = b.now.Add(500 * time.Millisecond)
	if p := b.attach(b.open(domain)).consume(wire.Interest{}); len(p.got) != 54 || p.got[0].offset != 46 {
		t.Fatalf("the consumer got %d messages: %v", len(p.got), p.held)
	}
}

func TestHistoryGivesWayWhilePutsWait(t *testing.T) {
	b := newBench(t, Sizes{Step: replica.DefaultStepSize, PackFrom: 1000, TrimBytes: 200})
	p := b.attach(b.open(model.Domain{Mode: model.Priority, Retain: time.Hour})).consume(wire.Interest{})
	p.putEach(100, 0)
	p.held[0], _ = p.held[0].Cut(90)
	p.settle(0, wire.Settlement{Verdict: wire.Ack})
	b.turns(3)

	b.makingRoom = true
	p.put(numbered(100))
	b.turns(3)
	if first := b.queue().FirstKept(0); len(p.receipts) != 100 || first < 10 || first > 40 || b.state.TrimmedAt().IsZero() {
		t.Fatalf("there are %d receipts, and the oldest message is %d", len(p.receipts), first)
	}
	b.pass(10 * time.Second)
	if b.queue().FirstKept(0) != 90 {
		t.Fatalf("the oldest message is %d, and the oldest that is unsettled 90", b.queue().FirstKept(0))
	}
	b.makingRoom = false
	b.turns(2)
	if len(p.receipts) != 101 || p.receipts[100].Outcome != wire.Stored {
		t.Fatalf("the put that has waited got %v", p.receipts[100:])
	}
}

func TestNoPackOvertakesTheRiseToLevel2(t *testing.T) {
	b := newBench(t, DefaultSizes)
	b.Partition = New(b.now, Config{Log: (*benchLog)(b), Host: (*benchHost)(b), State: replica.NewState(), Book: b.book,
		Sizes: Sizes{Step: replica.DefaultStepSize, PackFrom: 100}})
	b.attach(b.open(model.Domain{Mode: model.Priority})).putEach(100, time.Millisecond)

	// The rise waits behind a round that is slow to commit.
	b.Submit(replica.Op{Kind: replica.OpBarrier}, func(bool) {})
	b.Flush(new(work.NewBudget(b.budget)))
	b.Raise(model.Level2)
	for range 3 {
		b.now = b.now.Add(time.Second)
		b.Begin(b.now)
		b.Flush(new(work.NewBudget(b.budget)))
	}
	b.until("a pack is applied", func() bool { return batchesOf(b.queue()) == 1 || b.state.Level() == model.Level2 })
	if b.state.Level() < model.Level2 {
		t.Fatal("a pack was applied at level 1, whose checkpoint cannot hold it")
	}
	b.pass(3 * time.Second)
	if batches := batchesOf(b.queue()); batches != 1 {
		t.Fatalf("after the rise the queue has %d batches", batches)
	}
}
