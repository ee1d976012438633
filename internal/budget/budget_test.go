package budget

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// crowd opens readers, and notes which are evicted.
type crowd struct {
	*Budget
	evicted []string
}

func (c *crowd) reader(name string, holding int) *Account {
	a := c.Reader(Sending, func() { c.evicted = append(c.evicted, name) })
	a.Hold(NewBlock(holding))
	return a
}

func (c *crowd) review(times int, between func()) {
	for range times {
		between()
		c.Review()
	}
}

func nothing() {}

func TestASharedBlockIsChargedOnceUntilItsLastHolderDropsIt(t *testing.T) {
	b, block := New(64*mib), NewBlock(16*mib)
	first, second := b.Account(Sending), b.Account(Sending)
	first.Hold(block)
	second.Hold(block)
	second.Add(100)
	if b.Used(Sending) != 16*mib+100 || first.Holding() != 16*mib || second.Holding() != 16*mib+100 {
		t.Fatalf("%d bytes are used; the accounts hold %d and %d", b.Used(Sending), first.Holding(), second.Holding())
	}
	first.Drop(block)
	second.Release(100)
	if b.Total() != 16*mib {
		t.Fatalf("with one holder left, %d bytes are used", b.Total())
	}
	second.Drop(block)
	if b.Total() != 0 || b.large[Sending].Load() != 0 {
		t.Fatalf("%d bytes were not given back", b.Total())
	}
}

func TestLargeThingsWaitFirstAndEachUseMayHaveOne(t *testing.T) {
	b := New(64 * mib)
	sending, puts := b.Account(Sending), b.Account(Puts)
	large, small, shared := NewBlock(16*mib), NewBlock(Small), NewBlock(48*mib)
	expect := func(what string, got, want bool) {
		t.Helper()
		if got != want {
			t.Errorf("%s: %v, with %d MiB in use", what, got, b.Total()/mib)
		}
	}
	sending.Hold(shared)
	expect("a second large one", sending.Admits(large), false)
	expect("a large one that cannot wait", sending.Accepts(large), true)
	expect("one that is charged already", b.Account(Sending).Admits(shared), true)
	expect("the first of another use, larger than the budget", puts.TryHold(NewBlock(100*mib)), true)
	expect("the second of that use", puts.TryHold(large), false)
	expect("a large one that cannot wait, when all is spent", sending.Accepts(large), false)
	expect("a small one beside large ones", sending.Admits(small), true)
	sending.Add(8 * mib)
	expect("a small one beside many small ones", sending.Admits(small), false)
}

func TestOnlyAReaderThatIsBehindLosesWhenMemoryIsTight(t *testing.T) {
	c := &crowd{Budget: New(64 * mib)}
	stalled, slow, little := c.reader("stalled", 12*mib), c.reader("slow", 12*mib), c.reader("little", mib)
	quick, next := c.Reader(Sending, nil), NewBlock(mib)
	quick.Add(6 * mib)
	keepReading := func() {
		slow.Moved()
		quick.Release(6 * mib)
		quick.Add(6 * mib)
		quick.Moved()
	}
	losers := func() (lost []bool) {
		for _, a := range []*Account{stalled, slow, little, quick} {
			lost = append(lost, !a.Accepts(next) && !a.Admits(next))
		}
		return lost
	}
	c.review(2, keepReading)
	if got := losers(); slices.Contains(got, true) {
		t.Errorf("with room to spare, the losers are %v", got)
	}
	c.Account(Puts).Add(mib)
	if got := losers(); !slices.Equal(got, []bool{true, true, false, false}) {
		t.Errorf("with half in use, the losers are %v", got)
	}
}

func TestStalledReadersAreEvictedLargestFirstAndOnlyForOthers(t *testing.T) {
	c := &crowd{Budget: New(64 * mib)}
	c.reader("smaller", 4*mib)
	c.reader("larger", 16*mib)
	slow := c.reader("slow", 17*mib)
	c.Reader(Sending, nil).Add(17 * mib)
	c.review(2*stalledReviews, slow.Moved)
	if len(c.evicted) > 0 {
		t.Fatalf("%v were evicted for nobody", c.evicted)
	}
	c.Admits(Sending, mib)
	c.review(1, slow.Moved)
	if !slices.Equal(c.evicted, []string{"larger"}) || c.Evictions() != 1 {
		t.Fatalf("%v were evicted", c.evicted)
	}
}

func TestNobodyIsEvictedForANegligiblePartOfTheExcess(t *testing.T) {
	c := &crowd{Budget: New(384 * mib)}
	c.Account(Puts).Hold(NewBlock(300 * mib))
	c.reader("little", 96<<10)
	c.reader("one message", mib)
	expect := func(waiting Use, evicted ...string) {
		t.Helper()
		c.review(2*stalledReviews, func() { c.Admits(waiting, mib) })
		if !slices.Equal(c.evicted, evicted) {
			t.Fatalf("for %v, %v were evicted", waiting, c.evicted)
		}
	}
	expect(Puts)
	// Without its message, another could be sent.
	expect(Sending, "one message")
	c.reader("much", 20*mib)
	expect(Puts, "one message", "much")
}

func TestAReaderHasLessTimeWhenBroadcastsAreAboutToBeLost(t *testing.T) {
	for reviews, ask := range map[int]func(*Account, *Block) bool{stalledReviews: (*Account).Admits, hurriedReviews: (*Account).Accepts} {
		c := &crowd{Budget: New(64 * mib)}
		c.reader("stalled", 60*mib)
		other := func() { ask(c.Account(Sending), NewBlock(mib)) }
		c.review(reviews, other)
		early := len(c.evicted)
		c.review(1, other)
		if early != 0 || len(c.evicted) != 1 {
			t.Errorf("%d were evicted before %d whole reviews, and %d after them", early, reviews, len(c.evicted))
		}
	}
}

func TestAReaderThatWasSlowLeavesRoomForOthersForAsLong(t *testing.T) {
	c := &crowd{Budget: New(64 * mib)}
	c.Account(Sending).Hold(NewBlock(32 * mib))
	slow, block := c.Reader(Sending, nil), NewBlock(mib)
	slow.Hold(block)
	c.review(2*slowReviews, slow.Moved)
	slow.Drop(block)
	c.review(1, nothing)
	if slow.Admits(block) || !slow.Admits(NewBlock(Small)) || !c.Reader(Sending, nil).Admits(block) {
		t.Error("the slow reader should wait for a large block, and only it, and only for that")
	}
	c.review(slowReviews, nothing)
	if !slow.Admits(block) {
		t.Error("it is never forgiven")
	}
}

func TestWaitersAreToldInOrderAsSoonAsThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, hog := New(64*mib), NewBlock(64*mib)
		go b.Run(t.Context())
		b.Account(Sending).Hold(hog)
		told := make(chan int, 3)
		for i := range 3 {
			a := b.Reader(Sending, nil)
			a.WhenAdmits(NewBlock(mib), func() { told <- i })
			if i == 1 {
				a.Close()
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := b.Account(Sending).Await(ctx, NewBlock(mib)); !errors.Is(err, context.DeadlineExceeded) || len(told) > 0 {
			t.Fatalf("without room, Await gave %v and %d were told", err, len(told))
		}
		synctest.Wait()
		b.Account(Sending).Drop(hog)
		synctest.Wait()
		if len(told) != 2 || <-told != 0 || <-told != 2 || b.Total() != 0 {
			t.Fatalf("the wrong ones were told, or %d bytes are left", b.Total())
		}
	})
}

func TestReadersThatHaveJustStoppedLeaveRoomForOneThatKeepsUp(t *testing.T) {
	const size = 500 << 10
	b := New(48 << 20)
	stopped := make([]*Account, 30)
	for i := range stopped {
		stopped[i] = b.Reader(Sending, func() {})
	}
	// All of this comes before the first review.
	for range 20 {
		for _, a := range stopped {
			if block := NewBlock(size); a.Accepts(block) {
				a.Hold(block)
			}
		}
	}
	if !b.Reader(Sending, func() {}).Accepts(NewBlock(size)) {
		t.Errorf("they have taken %d of %d bytes", b.Total(), b.Limit())
	}
}
