package proxy

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const mib = 1 << 20

// sink is a link that keeps the last of each frame that matters here.
type sink struct {
	routing.Peer
	demand    wire.Demand
	delivered int
	closed    *model.Error
}

func (s *sink) Backlog() int { return 0 }

func (s *sink) Send(frame wire.Frame) {
	switch f := frame.(type) {
	case *wire.Report:
		for _, s.demand = range f.Demands {
		}
	case *wire.Deliver:
		s.delivered++
	case *wire.Closed:
		s.closed = f.Error
	}
}

// rig is a relay with one consumer whose window is 1 GiB, and the loop around it. Its budget is 64 MiB.
type rig struct {
	*Relay
	t             *testing.T
	budget        *budget.Budget
	parent, child sink
	now           time.Time
	// entry is what the log has in memory, and reads counts the requests for more.
	entry []byte
	reads int
}

func (r *rig) Wake()                                                 {}
func (r *rig) Budget() *work.Budget                                  { return new(work.Unlimited()) }
func (r *rig) Leave()                                                {}
func (r *rig) Open(*Relay, int) (routing.Peer, wire.Channel, bool)   { return &r.parent, 1, true }
func (r *rig) Choices() int                                          { return 1 }
func (r *rig) Closed(wire.Channel)                                   {}
func (r *rig) Batch(uint64, uint64) ([]byte, bool)                   { return r.entry, r.entry != nil }
func (*rig) State() *replica.State                                   { return nil }
func (*rig) Process([]uint64, func(map[uint64][]byte) error, func()) {}
func (r *rig) Await([]uint64, func())                                { r.reads++ }

func newRig(t *testing.T) *rig {
	r := &rig{t: t, budget: budget.New(64 * mib), now: time.Unix(1, 0)}
	r.Relay = NewRelay(model.Queue{}, r, r, r, nil, r.budget)
	child := r.Router().Attach(routing.NewBranch(&r.child, routing.NewPutCredit(1)), 1)
	r.Flush(r.now)
	r.give(&wire.Opened{})
	report := wire.Report{Added: []wire.NewGroup{{}}, Demands: []wire.Demand{{Consumers: 1, Weight: 1, Messages: 1000, Bytes: 1 << 30}}}
	if _, err := r.Router().Apply(child, &report); err != nil {
		t.Fatal(err)
	}
	r.Flush(r.now)
	return r
}

func (r *rig) give(frame wire.ChannelFrame) {
	if err := r.FromParent(r.now, frame); err != nil {
		r.t.Fatal(err)
	}
	r.Flush(r.now)
}

// hold has others take some of the budget.
func (r *rig) hold(size int) (giveBack func()) {
	account, block := r.budget.Account(budget.Sending), budget.NewBlock(size)
	account.Hold(block)
	return func() { account.Drop(block) }
}

func batchOf(size int) []byte { return (&wire.Message{Body: make([]byte, size)}).Append(nil) }

func deliveryOf(offset uint64, size int) *wire.Deliver {
	all := wire.Ranges{{First: offset, End: offset + 1}}
	parcel, _ := wire.NewParcel(all, batchOf(size))
	return &wire.Deliver{Index: offset + 1, Batch: all[0], Carried: all, Parcel: parcel, Targets: []wire.Target{{Group: 1, Offsets: all}}}
}

func TestARelayGivesOnlyTheCreditThatItHasMemoryFor(t *testing.T) {
	r := newRig(t)
	if r.parent.demand.Bytes != 8*mib {
		t.Fatalf("it asks for %+v", r.parent.demand)
	}
	giveBack := r.hold(48 * mib)
	r.give(deliveryOf(0, 100))
	if r.parent.demand.Weight != 1 {
		t.Fatal("small messages are held back")
	}
	r.give(deliveryOf(1, 5*mib))
	due := r.Flush(r.now)
	if r.parent.demand.Weight != 0 || r.child.delivered != 2 || due.IsZero() {
		t.Fatalf("after a large one it asks for %+v, has passed %d on, and looks again at %v", r.parent.demand, r.child.delivered, due)
	}
	giveBack()
	r.Flush(due)
	if r.parent.demand.Weight != 1 || r.parent.demand.Bytes/mib != 13 {
		t.Fatalf("with room it asks for %+v", r.parent.demand)
	}
}

func TestARelayThatIsOverrunEndsItsChannelsAndGivesItsCacheBack(t *testing.T) {
	r := newRig(t)
	kept := deliveryOf(0, mib)
	kept.Keep = true
	r.give(kept)
	if used := r.budget.Used(budget.BatchCaches); used/mib != 1 {
		t.Fatalf("%d bytes are charged for the batch cache", used)
	}
	giveBack := r.hold(64 * mib)
	r.give(deliveryOf(1, mib))
	giveBack()
	if r.child.delivered != 1 || r.child.closed == nil || model.Final(r.child.closed) || r.budget.Total() != 0 {
		t.Fatalf("it passed %d on, closed with %v, and left %d bytes", r.child.delivered, r.child.closed, r.budget.Total())
	}
}

func TestAReplicaLeavesALargeEntryOnDiskUntilThereIsRoom(t *testing.T) {
	r := newRig(t)
	giveBack := r.hold(48 * mib)
	d := deliveryOf(0, 0)
	d.FromLog, d.EntryBytes, d.Carried = true, mib, nil
	r.give(d)
	r.now = r.now.Add(10 * entryPatience)
	r.Flush(r.now)
	if r.reads != 0 || r.child.closed != nil {
		t.Fatalf("without room it read %d times, and closed with %v", r.reads, r.child.closed)
	}
	giveBack()
	r.Flush(r.now)
	if r.reads != 1 || r.budget.Total() != mib {
		t.Fatalf("with room it read %d times, and reserved %d bytes", r.reads, r.budget.Total())
	}
	r.entry = batchOf(mib)
	r.Flush(r.now)
	if r.child.delivered != 1 || r.budget.Total() != 0 {
		t.Fatalf("it passed %d on, and left %d bytes", r.child.delivered, r.budget.Total())
	}
}
