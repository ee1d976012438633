package routing

import (
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const mib = 1 << 20

// charged gives a child an account, and runs what is posted for it at once.
func charged(child *Child, memory *budget.Budget) *budget.Account {
	child.Branch.Memory, child.Branch.Post = memory.Reader(budget.Sending, nil), func(event func()) { event() }
	return child.Branch.Memory
}

// spend takes all of a budget, and returns what gives it back.
func spend(memory *budget.Budget, use budget.Use) (giveBack func()) {
	account, all := memory.Account(use), budget.NewBlock(int(memory.Limit()))
	account.Hold(all)
	return func() {
		account.Drop(all)
		memory.Review()
	}
}

func TestStoredMessagesWaitForMemoryAndSmallOnesPass(t *testing.T) {
	memory, hop := budget.New(8*mib), new(quietHop)
	router := NewRoot(hop)
	child, _ := attach(t, router, NewPutCredit(1), "a")
	charged(child, memory)
	giveBack, class := spend(memory, budget.Sending), hop.classes[0]
	place := func(source *Source) (left int) {
		return class.Place(source, wire.Ranges{source.Batch}, wire.Stamp{}).Len()
	}
	if left := place(sourceOf(1, 100)); left != 0 {
		t.Fatalf("%d small messages had to wait", left)
	}
	large := sourceOf(2, 10_000)
	if left := place(large); left != 100 || class.Next() != nil || class.Groups()[0].Held() != 100 {
		t.Fatalf("without memory, %d of a large batch are left, and the class has the room %+v", left, class.Room)
	}
	giveBack()
	if left := place(large); left != 0 {
		t.Fatalf("with memory, %d are left", left)
	}
}

func TestABroadcastIsDroppedOnlyForTheLinkThatIsBehindWhenMemoryIsTight(t *testing.T) {
	memory, hop := budget.New(8*mib), new(quietHop)
	router := NewRoot(hop)
	stalledChild, stalled := attach(t, router, NewPutCredit(1), "")
	quickChild, quick := attach(t, router, NewPutCredit(1), "")
	charged(stalledChild, memory).Add(4 * mib)
	charged(quickChild, memory)
	memory.Review()
	memory.Review()
	source := sourceOf(0, 10_000)
	hop.classes[0].Spread(source, wire.Ranges{source.Batch})
	router.Send(time.Unix(1, 0))
	if len(stalled.frames) != 0 || len(quick.frames) != 1 {
		t.Fatalf("the stalled link got %d frames, and the quick one %d", len(stalled.frames), len(quick.frames))
	}
	stalled.drained()
	if _, isGap := stalled.frames[0].(*wire.Gap); !isGap {
		t.Fatalf("after its drain it got %T", stalled.frames[0])
	}
}

func TestTheQueuesOfAFullLinkTakeTurns(t *testing.T) {
	var woken []*quietHop
	peer := &recorder{backlog: stallBacklog}
	branch := NewBranch(peer, NewPutCredit(1))
	for channel := range wire.Channel(3) {
		hop := new(quietHop)
		router := NewRoot(wakingHop{hop, &woken})
		report := wire.Report{Added: []wire.NewGroup{{}}, Demands: []wire.Demand{{Consumers: 1, Weight: 1, Messages: 1 << 40, Bytes: 1 << 40}}}
		if _, err := router.Apply(router.Attach(branch, channel), &report); err != nil {
			t.Fatal(err)
		}
		woken = append(woken, hop)
	}
	var served []wire.Channel
	for index := range uint64(6) {
		for _, hop := range woken {
			source := sourceOf(index+1, 1)
			hop.classes[0].Place(source, wire.Ranges{source.Batch}, wire.Stamp{})
			hop.classes[0].router.Send(time.Unix(1, 0))
		}
		for _, frame := range peer.take() {
			served = append(served, frame.(*wire.Deliver).Channel)
		}
		woken = nil
		peer.drained()
	}
	if !slices.Equal(served, []wire.Channel{0, 1, 2, 0, 1, 2}) {
		t.Fatalf("six drains of the link served the channels %v", served)
	}
}

// wakingHop lists its hop when that is woken.
type wakingHop struct {
	*quietHop
	woken *[]*quietHop
}

func (h wakingHop) Wake() { *h.woken = append(*h.woken, h.quietHop) }

func TestRoomIsReservedForAReadUntilItIsUsedOrGivenUp(t *testing.T) {
	memory, now := budget.New(8*mib), time.Unix(1, 0)
	open := func() (*Router, *Group) {
		router := NewRoot(new(quietHop))
		child, _ := attach(t, router, NewPutCredit(1), "a")
		charged(child, memory)
		return router, child.Groups()[0]
	}
	_, other := open()
	for name, end := range map[string]func(*Router, *Group){
		"given":  func(_ *Router, g *Group) { g.Give(sourceOf(1, 1), wire.Ranges{{First: 100, End: 101}}, wire.Stamp{}) },
		"unused": func(r *Router, _ *Group) { r.Tidy(r.Tidy(now)) },
		"closed": func(r *Router, _ *Group) { r.Close(&model.Error{}) },
	} {
		router, g := open()
		if !g.Reserve(16*mib) || other.Reserve(16*mib) || !other.Full() {
			t.Fatal("one of two reads should have room")
		}
		end(router, g)
		memory.Review()
		if memory.Total() != 0 || other.Full() {
			t.Fatalf("once it is %s, %d bytes are still reserved", name, memory.Total())
		}
	}
}

func TestAChildIsToldToKeepNoMoreThanItOffered(t *testing.T) {
	hop := new(quietHop)
	router := NewRoot(hop)
	child, peer := attach(t, router, NewPutCredit(1), "a", "b")
	child.Branch.BatchCacheBytes = 3 * mib
	var batchCache wire.BatchCache
	for index := range uint64(10) {
		source := sourceOf(index+1, 10_000)
		hop.classes[0].Place(source, wire.Ranges{source.Batch}, wire.Stamp{})
		router.Send(time.Unix(1, 0))
		if err := batchCache.Complete(peer.take()[0].(*wire.Deliver)); err != nil || batchCache.Bytes() == 0 || batchCache.Bytes() > 3*mib {
			t.Fatalf("the batch cache has %d bytes: %v", batchCache.Bytes(), err)
		}
	}
}

func TestPutsDrawOnTheBudgetAndNoPartitionWaitsForAnotherForLong(t *testing.T) {
	memory, credit, now := budget.New(8*mib), NewPutCredit(100*mib), time.Unix(1, 0)
	credit.Memory = memory.Account(budget.Puts)
	router := NewRoot(new(quietHop))
	child, peer := attach(t, router, credit)
	giveBack := spend(memory, budget.Puts)
	put := &wire.Put{Granted: true, Batch: make([]byte, mib)}
	for range 3 {
		_ = child.Ask(&wire.Ask{Cost: put.Cost()})
	}
	expect := func(after time.Duration, grants int) {
		t.Helper()
		credit.Grant(now.Add(after))
		if len(peer.frames) != grants {
			t.Fatalf("after %v there are %d grants, and not %d", after, len(peer.frames), grants)
		}
	}
	expect(0, 0)
	expect(memoryPatience, 1)
	expect(5*memoryPatience, 1)
	giveBack()
	expect(5*memoryPatience, 3)

	granted, _ := child.Admit(put)
	free, _ := child.Admit(&wire.Put{})
	if want := int64(3*put.Cost() + new(wire.Put).Cost()); memory.Total() != want {
		t.Fatalf("%d bytes are charged, and not %d", memory.Total(), want)
	}
	granted.Repay()
	granted.Answer(wire.Receipt{})
	free.Cancel()
	router.Detach(child, wire.Crash, 0)()
	if memory.Total() != 0 || credit.lent != 0 {
		t.Fatalf("%d bytes are charged and %d lent at the end", memory.Total(), credit.lent)
	}
}

func TestSmallPutsDoNotKeepALargeOneWaitingForEver(t *testing.T) {
	credit := NewPutCredit(mib)
	child, peer := attach(t, NewRoot(new(quietHop)), credit)
	_, _ = child.Admit(&wire.Put{})
	_ = child.Ask(&wire.Ask{Cost: 16 * mib})
	credit.Grant(time.Unix(1, 0))
	if len(peer.frames) != 1 {
		t.Fatal("it has no grant while a small put is unanswered")
	}
}
