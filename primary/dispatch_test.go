package primary

import (
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// BenchmarkDispatch takes a batch through the primary: the put, its commit, the deliveries, the acks and their commit.
func BenchmarkDispatch(b *testing.B) {
	const count = 256
	for _, shape := range []struct {
		mode              model.Mode
		consumers, copies int
	}{{model.Priority, 4, 1}, {model.Fanout, 50, 50}} {
		b.Run(fmt.Sprintf("%s/consumers=%d", shape.mode, shape.consumers), func(b *testing.B) {
			p := newBench(b, DefaultSizes)
			hop := p.open(model.Domain{Mode: shape.mode})
			workers := make([]*peer, shape.consumers)
			for i := range workers {
				var interest wire.Interest
				if shape.mode == model.Fanout {
					interest.App = fmt.Sprint("app", i)
				}
				workers[i] = p.attach(hop)
				workers[i].consume(interest)
			}
			// A new app is in a later generation than its first consumer has asked for.
			for i := 0; shape.mode == model.Fanout && i < len(workers); i++ {
				workers[i] = p.attach(hop).consume(wire.Interest{App: fmt.Sprint("app", i), Generation: 1})
			}
			var batch []byte
			for range count {
				batch = (&wire.Message{Body: make([]byte, 128)}).Append(batch)
			}
			b.ReportAllocs()
			for b.Loop() {
				workers[0].putBatch(batch, count)
				p.turns(1)
				delivered := 0
				for _, w := range workers {
					delivered += w.held[0].Len()
					w.settle(0, wire.Settlement{Verdict: wire.Ack})
				}
				p.turns(2)
				if delivered != count*shape.copies {
					b.Fatalf("a batch made %d deliveries", delivered)
				}
				// No message is left to need the log.
				clear(p.entries[max(len(p.entries)-4, 0):])
				workers[0].receipts = nil
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count*shape.copies), "ns/delivery")
		})
	}
}
