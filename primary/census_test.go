package primary

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// lookUntilDone asks what an operator's commands do, after each step of an operation.
func (b *bench) lookUntilDone() {
	b.Helper()
	steps := b.until("the operation has ended", func() bool {
		q, counts := b.Census(1)
		for i, app := range q.Apps {
			b.Attended(1, app)
			if e := b.Explain(1, app); counts[i].Ready > counts[i].Lag || q.Busy() && e.Unread != counts[i].Lag {
				b.Fatalf("app %s is counted as %+v, and explained as %+v", app.Name, counts[i], e)
			}
		}
		return !q.Busy()
	})
	if steps < 2 {
		b.Fatalf("it took %d steps", steps)
	}
}

func (b *bench) putWithOneKey(p *peer, count int) {
	for range count {
		p.put(wire.Message{Key: []byte("k")})
		b.turns(1)
	}
	b.turns(3)
}

func TestAQueueThatIsOpenedInTheMiddleOfAnOperationCanBeLookedAt(t *testing.T) {
	b := newBench(t, Sizes{Step: 8, PackFrom: 1000})
	domain := model.Domain{Mode: model.Fanout}
	for i := range 5 {
		domain.Apps = append(domain.Apps, fmt.Sprint("app-", i))
	}
	hop := b.open(domain)
	b.turns(20)
	b.putWithOneKey(b.attach(hop), 64)
	hop.Close(nil)
	b.Submit(replica.Op{Kind: replica.OpPurge, Queue: 1, Through: b.queue().Next}, func(bool) {})
	b.turns(2)
	b.open(domain)
	b.lookUntilDone()
}

func TestAnOrderedQueueCanBeLookedAtInTheMiddleOfASeek(t *testing.T) {
	b := newBench(t, Sizes{Step: 8, PackFrom: 1000})
	p := b.attach(b.open(model.Domain{Mode: model.Priority, Ordered: true}))
	b.putWithOneKey(p, 64)
	p.consume(wire.Interest{})
	b.pass(time.Second)
	b.Submit(replica.Op{Kind: replica.OpSeek, Queue: 1, App: 1, From: b.queue().Next}, func(bool) {})
	b.turns(2)
	b.lookUntilDone()
}
