package stream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/stream"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// large is a body that fills most of a page, so that its chunk is never merged with another like it.
var large = strings.Repeat("x", 150<<10)

// run gives the script inputs as a transcript would, and returns its output.
func (s *script) run(inputs ...string) string {
	for _, input := range inputs {
		s.Do(transcript.NewLine(s.t, "input", input))
	}
	return strings.Join(s.Output(), "\n")
}

func (s *script) expect(output, part string, times int) {
	s.t.Helper()
	if got := strings.Count(output, part); got != times {
		s.t.Errorf("%q comes %d times, and should come %d times, in:\n%.2000s", part, got, times, output)
	}
}

// inTurns calls a step with a fresh budget until it is done.
func (s *script) inTurns(step func() (done bool)) {
	for done := false; !done; {
		s.left = work.NewBudget(s.turn)
		done = step()
		s.most = max(s.most, s.turn-s.left.Left())
	}
}

func TestACrowdOnOneChannelComesAndGoesWithinTheBudgetOfEachTurn(t *testing.T) {
	const readers = 2000
	s := newScript(t, 1<<30)
	s.turn = 50 * work.Microsecond
	s.run("root stream", "door follow")
	child := s.router.Children()[0]
	give := func(f *wire.Follow) {
		s.inTurns(func() bool {
			done, err := s.hop.FromChild(child, f)
			return done || err != nil
		})
		s.Wake()
	}
	crowd, half := &wire.Follow{Seq: 1}, &wire.Follow{}
	for id := range wire.GroupID(readers) {
		crowd.Added = append(crowd.Added, wire.NewReader{Reader: id, Start: wire.StartNow})
		crowd.States = append(crowd.States, wire.ReaderState{Reader: id, Subscribers: 1, Renew: true}, wire.ReaderState{Reader: id, Subscribers: 1, Renew: true})
		if id%2 == 0 {
			half.Removed = append(half.Removed, id)
		}
	}
	give(crowd)
	output := s.run("wait 1ms", "release")
	s.expect(output, "following", readers)
	s.expect(output, "leased", readers)
	s.expect(output, "seq=1", 1)
	give(half)
	s.inTurns(func() bool { return s.hop.Detach(child, true) })
	if !s.hop.Idle() || s.most > 2*s.turn {
		t.Errorf("idle: %t; one turn spent %d of %d", s.hop.Idle(), s.most, s.turn)
	}
}

func TestRefusalsAreSentInFramesOfABoundedSize(t *testing.T) {
	s := newScript(t, 1<<30)
	output := s.run("root stream", "x follow seq=1"+strings.Repeat(" | add r1 now filter=(", 1500))
	s.expect(output, "refused", 1500)
	s.expect(output, "notice", 3)
}

func TestFiltersGoOnOverManyTurnsAndMissNothing(t *testing.T) {
	s := newScript(t, 1<<30)
	s.turn = 1
	s.run("root stream", "live read r1 now filter=n~==~1")
	s.expect(s.run("store a/n:1 b/n:0 c/n:1 &", "store d/n:1"), "0,2 a c | r1 0,2\nlive <- span head covers=3 3 d", 1)
	s.expect(s.run("late read r1 oldest filter=n~==~1"), "0,2-3 a c d | r1 0,2-3", 1)
}

func TestACacheStaysWithinItsLimitAndGivesAllItsMemoryBack(t *testing.T) {
	const limit = 400 << 10
	for _, mode := range []string{"stream", "state"} {
		s := newScript(t, limit)
		s.pageLength = 1
		s.run("root "+mode, "keeper read r1 now topic=none")
		for n := range 8 {
			s.run(fmt.Sprintf("store %s/key:%d", large, n))
		}
		s.expect(s.run("late read r1 oldest"), "bytes)", 8)
		if used := s.memory.Used(budget.StreamCaches); used == 0 || used > limit {
			t.Errorf("the cache of %s has %d bytes", mode, used)
		}
		s.run("store unsent/key:k &")
		s.hop.Close()
		s.caches.Tick(s.now.AddDate(0, 0, 1))
		if used := s.memory.Total(); used != 0 {
			t.Errorf("%d bytes of %s are left", used, mode)
		}
	}
}

func TestAPageThatIsLargerThanTheCacheIsLoadedOnce(t *testing.T) {
	s := newScript(t, 1)
	output := s.run("root stream", "store "+large, "x read r1 oldest")
	s.expect(output, "load", 1)
	s.expect(output, "bytes)", 1)
}

func TestNewSpansThatFindNoMemoryLeaveAHoleAndLoseNothing(t *testing.T) {
	s := newScript(t, 1<<30)
	s.run("root stream", "x read r1 now")
	s.memory.Account(budget.Puts).Add(int(s.memory.Limit()))
	output := s.run("store a &", "store b")
	s.expect(output, "span head covers=0 0 a", 1)
	s.expect(output, "span catch-up covers=1 1 b", 1)
}

func TestAReplacedMessageDoesNotComeBackWhenItsReplacementLeavesTheCache(t *testing.T) {
	s := newScript(t, 1<<30)
	s.run("root state", "keeper read r1 now topic=none", "store old/key:k "+large+"/key:a", "store new/key:k "+large+"/key:b")
	// This reader has credit only for the first chunk, which so outlives the second.
	s.run("wait 1s", "first read r1 oldest credit=1", "evict")
	output := s.run("x read r1 oldest")
	s.expect(output, "load 2-3", 1)
	s.expect(output, " old ", 0)
	s.expect(output, " new ", 1)
}

func TestABusyHeadLeavesTurnsForTheReadersThatAreBehind(t *testing.T) {
	s := newScript(t, 1<<30)
	s.run("root stream", "late read r1 now filter=n~==~1 credit=0", "store a/n:1"+strings.Repeat(" b/n:0", 300), "live read r1 now filter=n~==~2")
	s.turn = 10 * work.Microsecond
	output := s.run("store c/n:2"+strings.Repeat(" b/n:0", 3000)+" &", "late state r1")
	if late := strings.Index(output, "late <- span"); late < 0 || late > strings.Index(output, "live <- span") {
		t.Errorf("the reader that was behind has waited for the head:\n%s", output)
	}
}

func TestReadersThatWaitForALoadLoadNothingMoreOnceTheirLinkIsBackedUp(t *testing.T) {
	s := newScript(t, 1<<30)
	s.pageLength = 1
	s.run("root stream", "store"+strings.Repeat(" m", 20), "hold")
	readers := "far follow seq=1"
	for n := range 20 {
		readers += fmt.Sprintf(" | add r%[1]d at next=%[1]d | state r%[1]d", n)
	}
	s.run(readers, "answer", "far stalls")
	// Those loads were begun before the first page found the link full.
	s.expect(s.run("release"), "load", wire.MaxPulls-1)
	s.expect(s.run("far drains"), "following", 20)
}

func TestOnlyTheLastFrameOfASpanThatIsSplitMovesTheReadersThatItDoesNotName(t *testing.T) {
	const readers = 70
	s := newScript(t, 1<<30)
	s.run("root stream")
	for n := range readers {
		s.run(fmt.Sprintf("door read r%d now topic=a", n))
	}
	output := s.run("store" + strings.Repeat(" x/topic:a y", wire.MaxBatchMessages/2))
	s.expect(output, " | r", readers)
	s.expect(output, "span", 2)
	if !strings.HasPrefix(output, "door <- span catch-up") || !strings.Contains(output, "\ndoor <- span head") {
		t.Errorf("the frames begin with %.40q", strings.Split(output, "\n"))
	}
}

func TestACrowdOfOldReadersIsPacedAndEachGetsAPageInARound(t *testing.T) {
	const readers, apart = 10, 30
	s := newScript(t, 1<<30)
	s.caches = stream.NewCaches(s.memory, 1, time.Second)
	s.pageLength = 10
	s.run("root stream", "store"+strings.Repeat(" m", readers*apart))
	crowd := "door follow seq=1"
	for n := range readers {
		crowd += fmt.Sprintf(" | add r%[1]d at next=%[2]d | state r%[1]d", n+1, n*apart)
	}
	output := s.run(crowd)
	// The first round skips all but one, since it is not known yet how far a load reaches.
	s.expect(output, "load", 1)
	for n := range readers {
		output = s.run("wait 1s")
		s.expect(output, "load", 1)
		s.expect(output, fmt.Sprintf("| r%d ", n+1), 1)
	}
}

func TestTheCrowdsOfTwoQueuesShareThePaceAndALoneReaderDelaysNeither(t *testing.T) {
	caches := stream.NewCaches(budget.New(1<<30), 1, time.Second)
	start := func(queue model.QueueID, readers int) *script {
		s := newScript(t, 1)
		s.queue, s.caches, s.pageLength = queue, caches, 1
		follow := "door follow seq=1"
		for n := range readers {
			follow += fmt.Sprintf(" | add r%[1]d at next=%[2]d | state r%[1]d", n+1, n*20)
		}
		s.run("root stream", "store"+strings.Repeat(" m", 20*readers))
		s.run(follow)
		return s
	}
	first, second := start(1, 10), start(2, 10)
	first.run("wait 1s")
	second.run("wait 1s")
	for range 3 {
		lone := start(3, 1)
		lone.now = first.now.Add(2 * time.Second)
		lone.run("late read r1 oldest")
		first.expect(first.run("wait 2s"), "load", 1)
		second.expect(second.run("wait 2s"), "load", 1)
	}
	second.hop.Close()
	first.expect(first.run("wait 4s"), "load", 3)
}
