package primary

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// A step may overdraw its budget by one pass over the routes, or one filter on one message.
const mostInATurn = 15 * work.Millisecond

func rangeFilters(count int) (interests []wire.Interest) {
	for n := range count {
		interests = append(interests, wire.Interest{Filter: fmt.Sprintf("k >= %d && k <= %[1]d", n)})
	}
	return interests
}

func (p *peer) putNumbered(count int) {
	for first := 0; first < count; first += 1000 {
		var batch []wire.Message
		for n := first; n < min(first+1000, count); n++ {
			batch = append(batch, numbered(n%300))
		}
		p.put(batch...)
		p.bench.turns(1)
	}
}

func TestManyFiltersOverABacklogAreServedInBoundedTurns(t *testing.T) {
	const filters, messages = 300, 9000
	b := newBench(t, DefaultSizes)
	b.cold = true
	hop := b.open(model.Domain{Mode: model.Priority})
	b.attach(hop).putNumbered(messages)
	// They arrive over many turns, and so stand at many places.
	var consumers []*peer
	for some := range slices.Chunk(rangeFilters(filters), 10) {
		consumers = append(consumers, b.attach(hop).consume(some...))
	}
	turns := b.until("all is delivered", func() bool {
		return !slices.ContainsFunc(consumers, func(p *peer) bool { return len(p.got) < messages/len(consumers) })
	})
	for i, p := range consumers {
		for group, held := range p.held {
			if n := 10*i + int(group); held.Len() != messages/filters || held[0].First != uint64(n) {
				t.Fatalf("the filter of %d got %v", n, held)
			}
		}
	}
	if b.most > mostInATurn || turns < 10 {
		t.Fatalf("it took %d more turns, of up to %d units of work", turns, b.most)
	}
}

func TestCostlyFiltersOnOneMessageTakeATurnEach(t *testing.T) {
	var interests []wire.Interest
	for n := range 8 {
		interests = append(interests, wire.Interest{Filter: strings.Repeat(`text like "*a?b*" || `, 60) + fmt.Sprint("k == ", n)})
	}
	m := numbered(7)
	m.Props = wire.AppendProp(m.Props, "text", wire.Value{Kind: wire.KindString, Bytes: bytes.Repeat([]byte("a"), 60_000)})
	for _, mode := range []model.Mode{model.Priority, model.Broadcast} {
		b := newBench(t, DefaultSizes)
		p := b.attach(b.open(model.Domain{Mode: mode})).consume(interests...)
		p.put(m)
		turns := b.until("the message is delivered", func() bool { return len(p.got) > 0 })
		b.turns(2)
		if turns < len(interests)-1 || b.most > mostInATurn || len(p.held) != 1 || p.held[7].Len() != 1 || len(p.receipts) != 1 {
			t.Errorf("%s: after %d turns of up to %d units, the groups hold %v, with the receipts %v", mode, turns, b.most, p.held, p.receipts)
		}
	}
}

func TestThousandsOfAppsAreServedInBoundedTurns(t *testing.T) {
	const apps = 3000
	b := newBench(t, DefaultSizes)
	hop := b.open(model.Domain{Mode: model.Fanout})
	var interests []wire.Interest
	for n := range apps {
		interests = append(interests, wire.Interest{App: fmt.Sprint(n), Generation: 1})
		b.Submit(replica.Op{Kind: replica.OpRegister, Queue: 1, Name: fmt.Sprint(n)}, func(bool) {})
	}
	b.turns(3)
	p := b.attach(hop).consume(interests...)
	b.budget, b.most = work.Millisecond, 0
	p.put(numbered(0))
	if turns := b.until("every app has the message", func() bool { return len(p.got) == apps }); turns < 5 || b.most > 2*b.budget {
		t.Fatalf("it took %d turns, of up to %d units of work", turns, b.most)
	}
}

func TestNothingIsDeliveredOrAnsweredInTheMiddleOfAnOperation(t *testing.T) {
	sizes := DefaultSizes
	sizes.Step = 8
	b := newBench(t, sizes)
	hop := b.open(model.Domain{Mode: model.Priority})
	p := b.attach(hop)
	p.putEach(200, 0)
	answered := false
	b.Submit(replica.Op{Kind: replica.OpPurge, Queue: 1, Through: 150}, func(applied bool) { answered = applied })
	b.turns(3)
	p.consume(wire.Interest{})
	if !b.queue().Busy() || answered || len(p.got) > 0 {
		t.Fatalf("busy: %v, answered: %v, delivered: %d", b.queue().Busy(), answered, len(p.got))
	}

	// The next primary finishes it.
	b.failOver(time.Second)
	p = b.attach(b.open(model.Domain{Mode: model.Priority})).consume(wire.Interest{})
	b.pass(time.Second)
	if !slices.Equal(p.held[0], wire.Ranges{{First: 150, End: 200}}) {
		t.Fatalf("the consumer holds %v", p.held[0])
	}
}
