package primary

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
)

func TestAQueueGetsTheLatestSettingsInWhateverOrderTheyAndItsOpeningCome(t *testing.T) {
	old, latest := model.Domain{Mode: model.Priority, Version: 1}, model.Domain{Name: "d", Mode: model.Priority, Version: 2, Ordered: true}
	for turnsBetween := -1; turnsBetween < 3; turnsBetween++ {
		b := newBench(t, DefaultSizes)
		if turnsBetween < 0 {
			b.Configure(latest)
			b.turns(2)
		}
		hop := b.open(old)
		b.turns(max(turnsBetween, 0))
		b.Configure(latest)
		p := b.attach(hop)
		b.turns(4)
		if !b.queue().Domain.Ordered || !p.opened.Domain.Ordered {
			t.Errorf("with %d turns between, the queue has %+v, and its client %+v", turnsBetween, b.queue().Domain, p.opened.Domain)
		}
	}
}

func TestManyQueuesGetNewSettingsOverSeveralRounds(t *testing.T) {
	const queues = 3 * declaresInRound
	b, domain := newBench(t, DefaultSizes), model.Domain{Name: "d", Mode: model.Fanout, Version: 1}
	for id := range model.QueueID(queues) {
		b.Submit(replica.Op{Kind: replica.OpDeclare, Queue: id + 1, Declared: &model.Queue{ID: id + 1, Domain: domain}}, func(bool) {})
	}
	b.turns(3)
	domain.Version, domain.Apps = 2, []string{"audit"}
	b.Configure(domain)
	done, before := false, b.rounds.applied
	b.WhenConfigured("d", func(applied bool) { done = applied })
	b.until("the call is answered", func() bool { return done })
	if b.rounds.applied-before < 3 || slices.ContainsFunc(b.state.Queues(), func(q *replica.Queue) bool { return q.AppNamed("audit") == nil }) {
		t.Fatalf("it was answered after %d rounds, or before every queue had its app", b.rounds.applied-before)
	}
}
