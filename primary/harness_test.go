package primary

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// bench is a primary whose log commits all that is proposed at the start of the next turn.
type bench struct {
	testing.TB
	*Partition
	now time.Time
	// entries has the log, from index 1, and applied counts those that are.
	entries [][]byte
	applied int
	// cold makes every entry one that must be read. inMemory has those that were, for one turn.
	cold     bool
	inMemory map[uint64]bool
	// later has the work of the disk and the quorum checks, for the next turn.
	later []func()
	// While noQuorum is set, nothing commits and nothing in later is done.
	noQuorum bool

	date       Date
	dateSetAt  time.Time
	makingRoom bool
	diskFull   bool
	// budget is what each hop gets in a turn, and most the most that one has spent.
	budget, most work.Units
	slots        []*testSlot
	credit       *routing.PutCredit
}

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func newBench(t testing.TB, sizes Sizes) *bench { return newBenchAt(t, sizes, noon) }

func newBenchAt(t testing.TB, sizes Sizes, date time.Time) *bench {
	b := &bench{TB: t, now: time.Unix(5, 0), budget: 4 * work.Millisecond, credit: routing.NewPutCredit(1 << 30)}
	b.setDate(date)
	b.lead(replica.NewState(), sizes)
	return b
}

// lead starts a term.
func (b *bench) lead(state *replica.State, sizes Sizes) {
	b.entries = b.entries[:b.applied]
	b.slots, b.later, b.noQuorum = nil, nil, false
	b.Partition = New(b.now, Config{Log: (*benchLog)(b), Host: (*benchHost)(b), State: state, Book: tally.Book{}, Sizes: sizes, Caches: stream.NewCaches(nil, 1<<20, 0)})
	b.Raise(model.LatestLevel)
	b.turns(2)
}

// failOver starts the next term after a time without a primary.
func (b *bench) failOver(after time.Duration) {
	b.Close()
	b.now = b.now.Add(after)
	state, err := replica.Restore(b.state.Checkpoint())
	b.check(err)
	b.lead(state, b.sizes)
}

func (b *bench) setDate(date time.Time) {
	b.date, b.dateSetAt = Date{Time: date, Agreed: true, Own: true}, b.now
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) turns(count int) {
	for range count {
		b.Begin(b.now)
		if !b.noQuorum {
			b.commit()
		}
		for _, s := range b.slots {
			s.flush(b)
		}
		b.Flush(new(work.NewBudget(b.budget)))
	}
}

func (b *bench) commit() {
	b.inMemory = map[uint64]bool{}
	later := b.later
	b.later = nil
	for _, done := range later {
		done()
	}
	for _, entry := range b.entries[b.applied:] {
		b.applied++
		applied, err := b.state.Apply(uint64(b.applied), entry)
		b.check(err)
		b.Applied(applied)
	}
}

// pass lets time go by, with a few turns in each tenth of a second.
func (b *bench) pass(d time.Duration) {
	for end := b.now.Add(d); b.now.Before(end); b.turns(4) {
		b.now = b.now.Add(min(100*time.Millisecond, end.Sub(b.now)))
	}
}

func (b *bench) until(what string, holds func() bool) (turns int) {
	b.Helper()
	for ; !holds(); turns++ {
		if turns == 1_000_000 {
			b.Fatalf("it never came true that %s", what)
		}
		b.turns(1)
	}
	return turns
}

type benchLog bench

func (l *benchLog) Propose(entry []byte) { l.entries = append(l.entries, entry) }
func (l *benchLog) SyncedByAll() uint64  { return math.MaxUint64 }
func (l *benchLog) WhenStillLeading(done func(bool)) {
	l.later = append(l.later, func() { done(true) })
}

func (l *benchLog) Entry(index uint64) (uint64, []byte, bool) {
	return 1, l.entries[index-1], !l.cold || l.inMemory[index]
}

func (l *benchLog) Await(indexes []uint64, wake func()) {
	l.later = append(l.later, func() {
		for _, index := range indexes {
			l.inMemory[index] = true
		}
		wake()
	})
}

func (l *benchLog) Process(indexes []uint64, process func(map[uint64][]byte) error, done func()) {
	entries := map[uint64][]byte{}
	for _, index := range indexes {
		entries[index] = l.entries[index-1]
	}
	(*bench)(l).check(process(entries))
	l.later = append(l.later, done)
}

type benchHost bench

func (h *benchHost) FullDisk() (string, bool) { return "n1", h.diskFull }
func (h *benchHost) MakingRoom() bool         { return h.makingRoom }

func (*benchHost) Founding() model.Founding { return 1 }

func (h *benchHost) Date() Date {
	date := h.date
	date.Time = date.Time.Add(h.now.Sub(h.dateSetAt))
	return date
}

// testSlot flushes its hop only when a loop would.
type testSlot struct {
	hop         routing.Hop
	budget      work.Budget
	woken, left bool
	due         time.Time
}

func (s *testSlot) Wake()                { s.woken = true }
func (s *testSlot) Resume()              { s.woken = true }
func (s *testSlot) Leave()               { s.left = true }
func (s *testSlot) Budget() *work.Budget { return &s.budget }

func (s *testSlot) flush(b *bench) {
	if s.left || !s.woken && (s.due.IsZero() || b.now.Before(s.due)) {
		return
	}
	s.woken, s.budget = false, work.NewBudget(b.budget)
	s.due = s.hop.Flush(b.now)
	b.most = max(b.most, b.budget-s.budget.Left())
	s.budget = work.NewBudget(b.budget)
}

// open makes the queue with the ID 1.
func (b *bench) open(domain model.Domain) routing.Hop {
	domain.Name, domain.MaxMessageSize = "d", 1<<20
	s := &testSlot{budget: work.NewBudget(b.budget), woken: true}
	s.hop = b.Open(model.Queue{ID: 1, Name: "d/q", Domain: domain}, s)
	b.slots = append(b.slots, s)
	return s.hop
}

func (b *bench) queue() *replica.Queue { return b.state.Queue(1) }

// peer is the link of a client, which notes what it is sent.
type peer struct {
	routing.Peer
	bench *bench
	hop   routing.Hop
	child *routing.Child
	seq   uint64

	opened   model.Queue
	receipts []wire.Receipt
	// held has what each group has been given, and got each message in order.
	held map[wire.GroupID]wire.Ranges
	got  []delivery
}

type delivery struct {
	offset uint64
	time   time.Time
	body   string
}

func (b *bench) attach(hop routing.Hop) *peer {
	p := &peer{bench: b, hop: hop, held: map[wire.GroupID]wire.Ranges{}}
	p.child = hop.Router().Attach(routing.NewBranch(p, b.credit), 1)
	hop.Attached(p.child)
	hop.Wake()
	b.until("the channel is open", func() bool { return p.opened.ID != 0 })
	return p
}

func (p *peer) Backlog() int { return 0 }

func (p *peer) Send(frame wire.Frame) {
	switch f := frame.(type) {
	case *wire.Opened:
		p.opened = f.Queue
	case *wire.Receipt:
		p.receipts = append(p.receipts, *f)
	case *wire.Deliver:
		for _, target := range f.Targets {
			p.held[target.Group] = p.held[target.Group].Union(target.Offsets)
			p.note(f, target.Offsets)
		}
	}
}

func (p *peer) note(f *wire.Deliver, offsets wire.Ranges) {
	if _, timed := p.bench.TB.(*testing.B); timed {
		return
	}
	for offset, encoded := range f.Parcel.Messages(offsets) {
		var m wire.Message
		m.Decode(encoded)
		p.got = append(p.got, delivery{offset, time.Unix(0, f.Time).UTC(), string(m.Body)})
	}
}

func (p *peer) report(report wire.Report) {
	for done := false; !done; {
		var err error
		done, err = p.hop.Router().Apply(p.child, &report)
		p.bench.check(err)
	}
	p.hop.Wake()
}

// consume adds a group for each interest, numbered from 0, with room for everything.
func (p *peer) consume(interests ...wire.Interest) *peer {
	report := wire.Report{Seq: 1}
	for i, interest := range interests {
		report.Added = append(report.Added, wire.NewGroup{Group: wire.GroupID(i), Interest: interest})
		report.Demands = append(report.Demands, wire.Demand{Group: wire.GroupID(i), Consumers: 1, Weight: 1, Messages: 1 << 40, Bytes: 1 << 50})
	}
	p.report(report)
	p.bench.turns(3)
	return p
}

// settle passes a verdict on all that a group holds.
func (p *peer) settle(group wire.GroupID, s wire.Settlement) {
	s.Group, s.Offsets = group, p.held[group]
	p.report(wire.Report{Settlements: []wire.Settlement{s}})
	delete(p.held, group)
}

func (p *peer) put(messages ...wire.Message) {
	var batch []byte
	for _, m := range messages {
		batch = m.Append(batch)
	}
	p.putBatch(batch, len(messages))
}

func (p *peer) putBatch(batch []byte, count int) {
	p.seq++
	put := &wire.Put{Producer: wire.ProducerID{uint64(p.bench.since.UnixNano())}, Seq: p.seq, Count: count, Batch: batch, Granted: true}
	p.bench.check(p.child.Ask(&wire.Ask{Cost: put.Cost()}))
	p.bench.credit.Grant(p.bench.now)
	ticket, err := p.child.Admit(put)
	p.bench.check(err)
	p.bench.check(p.hop.Put(p.bench.now, put, ticket))
}

// numbered has its number as its body, and as the property k.
func numbered(n int) wire.Message {
	return wire.Message{Body: fmt.Append(nil, n), Props: wire.AppendProp(nil, "k", wire.Value{Kind: wire.KindInt, Int: int64(n)})}
}

// putEach puts numbered messages one to a batch, with a pause after each.
func (p *peer) putEach(count int, pause time.Duration) {
	for n := range count {
		p.put(numbered(n))
		p.bench.now = p.bench.now.Add(pause)
		p.bench.turns(1)
	}
}
