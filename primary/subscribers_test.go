package primary

import (
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

var (
	broadcasts = model.Domain{Mode: model.Broadcast}
	newsQuery  = wire.CensusQuery{Queue: "d/q", ID: 1, Names: []string{"news"}}
)

func channelNamed(name string) wire.Interest {
	return wire.Interest{Filter: wire.Subject{Name: name}.Filter()}
}

func (b *bench) expectNews(subscribers int) {
	b.Helper()
	if got := b.CountSubscribers(newsQuery); !slices.Equal(got.Subscribers, []int{subscribers}) {
		b.Fatalf("the census is %+v, want %d subscribers", got, subscribers)
	}
}

func (b *bench) expectWait(want time.Duration) {
	b.Helper()
	for _, got := range []wire.Census{b.CountSubscribers(newsQuery), b.ListSubjects(newsQuery)} {
		if got.Wait != want || got.Subscribers != nil || got.Names != nil {
			b.Fatalf("the census is %+v, want only a wait of %v", got, want)
		}
	}
}

func TestANewPrimaryCountsNobodyUntilSubscribersHaveHadTimeToReturn(t *testing.T) {
	b := newBench(t, DefaultSizes)
	b.attach(b.open(broadcasts)).consume(channelNamed("news"))
	b.expectNews(1)

	b.failOver(time.Second)
	b.expectWait(reopenWait)
	hop := b.open(broadcasts)
	b.attach(hop)
	b.pass(time.Second)
	b.expectWait(returnGrace - time.Second)
	b.attach(hop).consume(channelNamed("news"))
	b.pass(returnGrace - time.Second)
	b.expectNews(1)
}

func TestALostHopIsWaitedForThoughItWasTheOnlyChild(t *testing.T) {
	b := newBench(t, DefaultSizes)
	hop := b.open(broadcasts)
	lost := b.attach(hop).consume(channelNamed("news"))
	b.pass(time.Minute)
	b.until("it is detached", hop.Router().Detach(lost.child, wire.Strand, 0))
	hop.Wake()
	b.pass(time.Second)
	b.expectWait(returnGrace - time.Second)
	b.pass(returnGrace)
	if !b.slots[0].left {
		t.Error("the queue stays open after the wait")
	}
}

func TestSubscribersAreWaitedForAfterAHandOverThatFailed(t *testing.T) {
	b := newBench(t, DefaultSizes)
	hop := b.open(broadcasts)
	b.attach(hop).consume(channelNamed("news"))
	b.pass(time.Minute)
	hop.Close(model.Errorf(model.CodeUnavailable, "the puts are to resume"))
	hop = b.open(broadcasts)
	b.attach(hop)
	b.pass(time.Second)
	b.expectWait(returnGrace - time.Second)
	b.attach(hop).consume(channelNamed("news"))
	b.pass(returnGrace)
	b.expectNews(1)
}

func TestTheEmptyChannelsOfBothReleasesAreOne(t *testing.T) {
	b := newBench(t, DefaultSizes)
	b.attach(b.open(broadcasts)).consume(channelNamed(""), wire.Interest{Filter: `$topic == "" || !exists($topic)`})
	got := b.CountSubscribers(wire.CensusQuery{Queue: "d/q", ID: 1, Names: []string{""}})
	if got.Subjects != 1 || got.Subscribers[0] != 2 {
		t.Errorf("the census is %+v", got)
	}
}

func TestACensusNeedsTheNameThatGoesWithTheID(t *testing.T) {
	b := newBench(t, DefaultSizes)
	b.attach(b.open(broadcasts)).consume(channelNamed("news"))
	if got := b.ListSubjects(wire.CensusQuery{Queue: "allowed/q", ID: 1}); got.Names != nil {
		t.Errorf("the right to another queue showed %q", got.Names)
	}
}
