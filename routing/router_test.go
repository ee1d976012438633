package routing

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// quietHop admits every class, and remembers them in order.
type quietHop struct {
	Hop
	classes []*Class
}

func (h *quietHop) ClassAdded(c *Class)                          { h.classes = append(h.classes, c) }
func (h *quietHop) ClassRemoved(*Class)                          {}
func (h *quietHop) Settled(*Group, wire.Settlement, wire.Ranges) {}
func (h *quietHop) Budget() *work.Budget                         { return new(work.Unlimited()) }
func (h *quietHop) Wake()                                        {}

// recorder is a link whose frames go through the codec, as they would.
type recorder struct {
	Peer
	frames  []wire.Frame
	backlog int
	drained func()
	failed  error
}

func (r *recorder) Fail(reason error)         { r.failed = reason }
func (r *recorder) Backlog() int              { return r.backlog }
func (r *recorder) WhenDrained(notify func()) { r.drained = notify }

func (r *recorder) Send(f wire.Frame) {
	var e wire.Encoder
	e.Frame(f)
	b := e.Bytes()
	decoded, err := wire.Decode([wire.HeaderBytes]byte(b), b[wire.HeaderBytes:])
	if err != nil {
		panic(err)
	}
	r.frames = append(r.frames, decoded)
}

func (r *recorder) take() (frames []wire.Frame) {
	frames, r.frames = r.frames, nil
	return frames
}

// attach opens a channel with one hungry consumer of each app.
func attach(t *testing.T, router *Router, credit *PutCredit, apps ...string) (*Child, *recorder) {
	peer := new(recorder)
	child := router.Attach(NewBranch(peer, credit), 1)
	report := wire.Report{Seq: 1}
	for i, app := range apps {
		report.Added = append(report.Added, wire.NewGroup{Group: wire.GroupID(i), Interest: wire.Interest{App: app}})
		report.Demands = append(report.Demands, wire.Demand{Group: wire.GroupID(i), Consumers: 1, Weight: 1, Messages: 1 << 40, Bytes: 1 << 40})
	}
	if _, err := router.Apply(child, &report); err != nil {
		t.Fatal(err)
	}
	router.Await(0)
	router.Pass(0)
	peer.take()
	return child, peer
}

// sourceOf has 100 messages, each with its offset at the start of its body.
func sourceOf(index uint64, bodyBytes int) *Source {
	source := &Source{Index: index, Batch: wire.Range{First: index * 100, End: index*100 + 100}}
	var batch []byte
	for offset := range (wire.Ranges{source.Batch}).Offsets {
		body := make([]byte, bodyBytes)
		copy(body, fmt.Sprint(offset, " "))
		batch = (&wire.Message{Body: body}).Append(batch)
	}
	source.Parcel, _ = wire.NewParcel(wire.Ranges{source.Batch}, batch)
	return source
}

func TestAChildsBatchCacheNeverMissesOrOverflows(t *testing.T) {
	rng, hop, now := rand.New(rand.NewPCG(5, 6)), new(quietHop), time.Unix(1, 0)
	router := NewRoot(hop)
	child, peer := attach(t, router, NewPutCredit(1), "a", "b", "c")
	var sources []*Source
	for index := range uint64(30) {
		sources = append(sources, sourceOf(index+1, 10_000))
	}
	var batchCache wire.BatchCache
	forgotten := 0
	receive := func() {
		for _, frame := range peer.take() {
			d := frame.(*wire.Deliver)
			if err := batchCache.Complete(d); err != nil {
				t.Fatal(err)
			}
			forgotten += len(d.Forget)
			for _, target := range d.Targets {
				for offset, encoded := range d.Parcel.Messages(target.Offsets) {
					var m wire.Message
					m.Decode(encoded)
					if string(m.Body[:len(fmt.Sprint(offset))]) != fmt.Sprint(offset) {
						t.Fatalf("offset %d has the body %.10q", offset, m.Body)
					}
				}
			}
		}
	}
	for range 600 {
		source := sources[rng.IntN(len(sources))]
		for _, class := range hop.classes[:1+rng.IntN(3)] {
			first := source.Batch.First + rng.Uint64N(100)
			class.Place(source, wire.Ranges{{First: first, End: min(first+1+rng.Uint64N(70), source.Batch.End)}}, wire.Stamp{})
		}
		router.Send(now)
		receive()
	}
	if counted := child.Counters; forgotten == 0 || counted.Bodies > counted.Deliveries/2 {
		t.Fatalf("%d batches were forgotten, and the counts are %+v", forgotten, counted)
	}
	router.Tidy(router.Tidy(now))
	receive()
	if child.Branch.cached != 0 {
		t.Fatalf("an idle child keeps %d bytes", child.Branch.cached)
	}
}

func TestABroadcastIsDroppedForTheSlowLinkAloneAndItsGapComesAfterTheLoss(t *testing.T) {
	hop := new(quietHop)
	router := NewRoot(hop)
	_, quick := attach(t, router, NewPutCredit(1), "")
	_, slow := attach(t, router, NewPutCredit(1), "")
	broadcast := func() {
		source := sourceOf(0, 10)
		hop.classes[0].Spread(source, wire.Ranges{source.Batch})
		router.Send(time.Time{})
	}
	slow.backlog = dropBacklog
	broadcast()
	slow.backlog = 0
	broadcast()
	slow.drained()
	broadcast()
	if _, gapFirst := slow.frames[0].(*wire.Gap); len(quick.frames) != 3 || len(slow.frames) != 2 || !gapFirst {
		t.Fatalf("the quick link got %d frames, and the slow one %+v", len(quick.frames), slow.frames)
	}
}

func TestALinkThatIsBackedUpAddsNoCredit(t *testing.T) {
	hop := new(quietHop)
	router := NewRoot(hop)
	_, peer := attach(t, router, NewPutCredit(1), "a")
	class, source := hop.classes[0], sourceOf(1, 10)
	peer.backlog = stallBacklog
	class.Place(source, wire.Ranges{source.Batch}, wire.Stamp{})
	router.Send(time.Time{})
	if class.Room != (Room{}) || class.Next() != nil {
		t.Fatalf("a backed-up link offers %+v", class.Room)
	}
	peer.drained()
	if class.Next() == nil {
		t.Fatal("a drained link offers nothing")
	}
}

func TestPutsWaitForCreditInOrderAndCannotTakeItUnasked(t *testing.T) {
	credit := NewPutCredit(250_000)
	router := NewRoot(new(quietHop))
	child, down := attach(t, router, credit)
	up := new(recorder)
	gate := link.NewPutGate[int](up, 1)
	for seq, size := range []int{100_000, 10, 100_000, 900_000, 10} {
		gate.Put(wire.Put{Seq: uint64(seq + 1), Count: 1, Batch: make([]byte, size)}, 0)
	}
	var tickets []Ticket
	exchange := func() (arrived []uint64) {
		for range 3 {
			for _, frame := range up.take() {
				if ask, ok := frame.(*wire.Ask); ok {
					_ = child.Ask(ask)
					continue
				}
				ticket, err := child.Admit(frame.(*wire.Put))
				if err != nil {
					t.Fatal(err)
				}
				tickets, arrived = append(tickets, ticket), append(arrived, frame.(*wire.Put).Seq)
			}
			credit.Grant(time.Unix(1, 0))
			for _, frame := range down.take() {
				if _, ok := frame.(*wire.Grant); ok {
					gate.Grant()
				}
			}
		}
		return arrived
	}
	for _, want := range [][]uint64{{1, 2, 3}, {4, 5}} {
		if got := exchange(); !slices.Equal(got, want) {
			t.Fatalf("puts %v arrived, want %v", got, want)
		}
		for ; len(tickets) > 0; tickets = tickets[1:] {
			tickets[0].Answer(wire.Receipt{})
		}
	}
	if _, err := child.Admit(&wire.Put{Batch: make([]byte, wire.FreePutBytes)}); !errors.Is(err, wire.ErrMalformed) || credit.lent != 0 {
		t.Fatalf("a put without credit gave %v, and %d bytes are lent", err, credit.lent)
	}
}

func TestAGrantThatIsNeverUsedCostsItsLinkOnceOthersHaveWaited(t *testing.T) {
	credit, now := NewPutCredit(1000), time.Unix(1, 0)
	router := NewRoot(new(quietHop))
	idle, idlePeer := attach(t, router, credit)
	waiting, waitingPeer := attach(t, router, credit)
	_ = idle.Ask(&wire.Ask{Cost: 1000})
	credit.Grant(now)
	_ = waiting.Ask(&wire.Ask{Cost: 1000})
	due := credit.Grant(now.Add(time.Hour))
	if idlePeer.failed != nil {
		t.Fatal("the link failed before anyone had waited")
	}
	credit.Grant(due)
	if idlePeer.failed == nil {
		t.Fatal("the link outlasts its deadline")
	}
	router.Detach(idle, wire.Crash, 0)()
	credit.Grant(due)
	if len(waitingPeer.frames) != 1 {
		t.Fatalf("the other producer got %v", waitingPeer.frames)
	}
}

func TestAGroupBeyondTheLimitIsRefusedAlone(t *testing.T) {
	router := NewRoot(new(quietHop))
	child, peer := attach(t, router, NewPutCredit(1))
	report := wire.Report{Removed: []wire.GroupID{1 << 40}}
	for id := range wire.GroupID(wire.MaxGroups + 1) {
		report.Added = append(report.Added, wire.NewGroup{Group: id})
	}
	if _, err := router.Apply(child, &report); err != nil || len(child.groups) != wire.MaxGroups || len(peer.frames) != 1 {
		t.Fatalf("%v, with %d groups and %d refusals", err, len(child.groups), len(peer.frames))
	}
}
