package mesh

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/topology"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// newMesh makes that of a proxy whose clock shows noon. Nothing is dialled.
func newMesh(uplinks int) *Mesh {
	m := New(process.New(zap.NewNop()), Config{WallClock: func() time.Time { return noon }})
	for range uplinks {
		m.fixed = append(m.fixed, &uplink{mesh: m})
	}
	return m
}

func TestProxiesSpreadOverTheReplicasAndANodeGoesToThePrimary(t *testing.T) {
	on := topology.CopyOn
	partition := model.Partition{ID: 1, Primary: 2, Voters: []model.CopyID{on(1), on(2), on(3)}, Learners: []model.CopyID{on(4)}}
	for self, want := range map[model.Node][]model.NodeID{
		{Name: "p1"}:        {1, 3, 2, 4},
		{Name: "p2"}:        {3, 1, 2, 4},
		{Name: "n1", ID: 5}: {2, 3, 1, 4},
	} {
		if got := parentOrder(self, partition); !slices.Equal(got, want) {
			t.Errorf("%s tries %v", self.Name, got)
		}
	}
}

func TestItTakesTwoOtherClocksToOverruleOurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, earlier := newMesh(2), noon.Add(-time.Hour)
		want := func(when string, clock process.Clock) {
			t.Helper()
			if got := m.Clock(); got != clock {
				t.Errorf("%s, the clock is %+v", when, got)
			}
		}
		want("before any other is heard", process.Clock{Now: noon, Earliest: noon})
		m.fixed[0].clock.Store(&clockReading{showed: earlier, taken: time.Now()})
		want("with one other", process.Clock{Now: noon, Earliest: earlier, Checked: true})
		m.fixed[1].clock.Store(&clockReading{showed: earlier, taken: time.Now()})
		want("with two others", process.Clock{Now: earlier, Earliest: earlier, Checked: true, Backed: true})
		time.Sleep(clockReadingLife)
		want("once their readings are old", process.Clock{Now: noon, Earliest: noon})
	})
}

func TestAProxyFollowsAnotherFoundingWhenMostOfItsParentsDo(t *testing.T) {
	const ours, theirs model.Founding = 1, 2
	m := newMesh(3)
	m.proc.Publish(&model.View{Founding: ours, Version: 1})
	follows := func(parent int) bool { return m.meetFounding(m.fixed[parent], theirs) == nil }
	if follows(0) {
		t.Error("it followed the quickest parent")
	}
	m.fixed[1].founding.Store(new(ours))
	m.fixed[2].tried.Store(true)
	if follows(0) {
		t.Error("it followed one parent against another")
	}
	if !follows(2) {
		t.Error("it did not follow two parents against one")
	}
}

func TestAPathThatIsTooLongOnlyDuringADetourIsTriedAgain(t *testing.T) {
	opened := &wire.Opened{Hops: wire.MaxHops}
	if screenOpened(opened, &wire.Reach{UsualHops: wire.MaxHops}) != wire.ChannelFrame(opened) {
		t.Error("the usual path was screened, so its clients would never be refused")
	}
	closed, _ := screenOpened(opened, &wire.Reach{UsualHops: wire.MaxHops, Detour: true}).(*wire.Closed)
	if closed == nil || model.Final(closed.Error) {
		t.Errorf("the detour gave %+v", closed)
	}
}
