package primary

import (
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

func delayedBy(n int, delay time.Duration) wire.Message {
	m := numbered(n)
	m.Extension = m.Extension.Scheduling(wire.Schedule{Delay: delay})
	return m
}

func TestDeliveryGoesOnWhileOtherMessagesExpireAroundOneThatHasComeDue(t *testing.T) {
	b := newBench(t, DefaultSizes)
	hop := b.open(model.Domain{Mode: model.Priority, TTL: time.Second})
	producer := b.attach(hop)
	producer.put(delayedBy(0, 1100*time.Millisecond))
	producer.putEach(1200, time.Millisecond)
	consumer := b.attach(hop)
	consumer.report(wire.Report{Seq: 1, Added: []wire.NewGroup{{}}, Demands: []wire.Demand{{Consumers: 1, Weight: 1, Messages: 1 << 40, Bytes: 1 << 50}}})
	// Some message expires in each of these turns.
	producer.putEach(10, time.Millisecond)
	if len(consumer.got) < 900 || consumer.got[0].offset != 0 {
		t.Fatalf("%d messages were delivered", len(consumer.got))
	}
}

func TestTheKeysOfMessagesThatHaveComeDueAreReadAheadFromDisk(t *testing.T) {
	const count = 500
	b := newBench(t, DefaultSizes)
	hop := b.open(model.Domain{Mode: model.Priority, Ordered: true})
	producer := b.attach(hop)
	for n := range count {
		producer.put(delayedBy(n, time.Second))
		b.pass(time.Millisecond)
	}
	b.pass(2 * time.Second)
	b.cold = true
	b.batches.free()
	consumer := b.attach(hop).consume(wire.Interest{})
	if turns := b.until("all are delivered", func() bool { return len(consumer.got) == count }); turns > count/10 {
		t.Fatalf("it took %d turns", turns)
	}
}

func TestABacklogKeepsItsAgeWhenAnEarlierMessageComesDue(t *testing.T) {
	b := newBench(t, DefaultSizes)
	b.attach(b.open(model.Domain{Mode: model.Priority})).put(delayedBy(0, 10*time.Second), numbered(1))
	b.pass(12 * time.Second)
	q := b.queue()
	if age, oldest := b.BacklogAge(q, NoPacks), b.OldestToExplain(q, q.Apps[0]); age != 12*time.Second || oldest != 1 || q.Apps[0].Unsettled().Len() != 2 {
		t.Fatalf("the backlog is %v old, by offset %d", age, oldest)
	}
}

func TestDelaysAndDatesComeDueInOneOrderHoweverManyAreOverdue(t *testing.T) {
	const each = dueAtOnce
	b := newBench(t, DefaultSizes)
	domain := model.Domain{Mode: model.Priority, Ordered: true}
	var messages []wire.Message
	for n := range 2 * each {
		// All the delays end before any of the dates.
		when := wire.Schedule{Delay: time.Second + time.Duration(n)}
		if n >= each {
			when = wire.Schedule{NotBefore: noon.Add(2*time.Second + time.Duration(n)).UnixNano()}
		}
		messages = append(messages, wire.Message{Key: []byte("k"), Extension: wire.Extension(nil).Scheduling(when)})
	}
	b.attach(b.open(domain)).put(messages...)
	b.turns(2)
	b.failOver(time.Minute)
	consumer := b.attach(b.open(domain)).consume(wire.Interest{})
	for n := range uint64(2 * each) {
		b.until("the next is delivered", func() bool { return len(consumer.held[0]) > 0 })
		if got := consumer.held[0][0].First; got != n {
			t.Fatalf("offset %d came in the place of %d", got, n)
		}
		consumer.settle(0, wire.Settlement{Verdict: wire.Ack})
	}
}

func TestAMessageThatComesDueIsDeliveredWhileItsFilterReadsTheBacklogAgainForAnotherApp(t *testing.T) {
	b := newBench(t, DefaultSizes)
	hop := b.open(model.Domain{Mode: model.Fanout, Retain: time.Hour, Apps: []string{"a", "b"}})
	producer := b.attach(hop)
	wanting := func(app string) wire.Interest { return wire.Interest{App: app, Filter: "k > 0", Generation: 1} }
	producer.put(delayedBy(1, time.Second))
	for range 50 {
		producer.put(slices.Repeat([]wire.Message{numbered(0)}, 2000)...)
		b.turns(2)
	}
	producer.put(delayedBy(2, 1100*time.Millisecond))
	b.turns(2)
	for _, app := range b.queue().Apps {
		b.Submit(replica.Op{Kind: replica.OpSettle, Queue: 1, App: app.ID, Generation: 1, Offsets: app.Unsettled().All()}, func(bool) {})
	}
	b.turns(30)
	first := b.attach(hop).consume(wanting("a"))
	b.pass(time.Second)

	// The other app has yet to settle offset 0, so its consumer takes the filter back there. The second message comes due meanwhile.
	first.settle(0, wire.Settlement{Verdict: wire.Ack})
	b.attach(hop).report(wire.Report{Seq: 1, Added: []wire.NewGroup{{Interest: wanting("b")}}, Demands: []wire.Demand{{Consumers: 1, Weight: 1}}})
	b.now = b.now.Add(100 * time.Millisecond)
	b.pass(time.Second)
	if len(first.got) != 2 {
		t.Fatalf("the first app got %+v", first.got)
	}
}

func TestAMessageWhoseTimeHasComeCanNoLongerBeCancelledAlthoughThatIsNotLoggedYet(t *testing.T) {
	b := newBench(t, DefaultSizes)
	b.attach(b.open(model.Domain{Mode: model.Priority})).put(delayedBy(0, time.Second), delayedBy(1, time.Hour))
	b.turns(2)
	b.noQuorum = true
	b.pass(2 * time.Second)
	both := wire.RangesOf(0, 1)
	if got := b.Still(b.queue(), Choice{Standing: Scheduled}, both); !slices.Equal(got, wire.RangesOf(1)) || b.queue().Apps[0].Scheduled().Len() != 2 {
		t.Fatalf("%v can be cancelled", got)
	}
}
