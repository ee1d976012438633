package primary

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// instantLog commits all that is proposed as soon as it is asked to. It keeps only the entries of the last commit.
type instantLog struct {
	Log
	proposed, applied [][]byte
	first             uint64
}

func (l *instantLog) Propose(entry []byte) { l.proposed = append(l.proposed, entry) }

func (l *instantLog) Entry(index uint64) (uint64, []byte, bool) {
	return 1, l.applied[index-l.first], true
}

func (l *instantLog) SyncedByAll() uint64 { return math.MaxUint64 }

type awakeSlot struct{}

func (awakeSlot) Wake()  {}
func (awakeSlot) Leave() {}

// worker is the link of one consumer, which notes what it must ack.
type worker struct {
	routing.Peer
	child *routing.Child
	held  wire.Ranges
}

func (w *worker) Backlog() int { return 0 }

func (w *worker) Send(f wire.Frame) {
	if d, ok := f.(*wire.Deliver); ok {
		for _, target := range d.Targets {
			w.held = w.held.Union(target.Offsets)
		}
	}
}

// BenchmarkDispatch takes a batch through the primary: the put, its commit, the deliveries, the acks and their commit.
func BenchmarkDispatch(b *testing.B) {
	const count = 256
	for _, shape := range []struct {
		mode              wire.Mode
		consumers, copies int
	}{{wire.Priority, 4, 1}, {wire.Fanout, 50, 50}} {
		b.Run(fmt.Sprintf("%s/consumers=%d", shape.mode, shape.consumers), func(b *testing.B) {
			check := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			state, err := replica.Restore(nil)
			check(err)
			now, log := time.Unix(1, 0), &instantLog{first: 1}
			p := New(now, log, state, func() *wire.Error { return nil }, tally.Book{})
			now = now.Add(time.Minute)
			p.Begin(now)
			hop := p.Open(now, wire.Queue{ID: 1, Name: "bench/q", Domain: wire.Domain{Name: "bench", Mode: shape.mode, MaxMessageSize: 1024}}, awakeSlot{})
			turn := func() {
				hop.Flush(now)
				p.Flush(now)
				log.first, log.applied, log.proposed = log.first+uint64(len(log.applied)), log.proposed, nil
				for i, entry := range log.applied {
					applied, err := state.Apply(log.first+uint64(i), entry)
					check(err)
					p.Applied(now, applied)
				}
				hop.Flush(now)
			}
			turn()

			workers, credit := make([]*worker, shape.consumers), routing.NewPutCredit(1<<20)
			for i := range workers {
				w, interest := &worker{}, wire.Interest{}
				if shape.mode == wire.Fanout {
					interest.App = fmt.Sprint("app", i)
				}
				workers[i], w.child = w, hop.Router().Attach(routing.NewBranch(w, credit), 1)
				check(hop.Router().Apply(w.child, &wire.Report{Added: []wire.NewGroup{{Group: 1, Interest: interest}},
					Demands: []wire.Demand{{Group: 1, Consumers: 1, Weight: 1, Messages: 1 << 40, Bytes: 1 << 50}}}))
			}
			turn()
			turn()

			put := wire.Put{Producer: wire.ProducerID{1}, Count: count}
			for range count {
				put.Batch = (&wire.Message{Body: make([]byte, 128)}).Append(put.Batch)
			}
			b.ReportAllocs()
			for b.Loop() {
				put.Seq++
				ticket, err := workers[0].child.Admit(&put)
				check(err)
				check(hop.Put(now, &put, ticket))
				turn()
				delivered := 0
				for _, w := range workers {
					check(hop.Router().Apply(w.child, &wire.Report{Settlements: []wire.Settlement{{Group: 1, Verdict: wire.Ack, Offsets: w.held}}}))
					delivered, w.held = delivered+w.held.Len(), nil
				}
				if turn(); delivered != count*shape.copies {
					b.Fatalf("batch %d made %d deliveries", put.Seq, delivered)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count*shape.copies), "ns/delivery")
		})
	}
}
