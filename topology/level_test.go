package topology

import (
	"errors"
	"reflect"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestTheLevelRisesWhenEveryMemberHasShownIt(t *testing.T) {
	s, _ := Restore(nil)
	apply := func(c Command) Result {
		t.Helper()
		result, err := s.Apply(c.Encode())
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	apply(Command{Found: &Found{First: Join{Addr: "a:1", Key: []byte("a")}, Copies: 3}})
	apply(Command{Join: &Join{Addr: "b:1", Key: []byte("b")}})

	shown := map[model.NodeID]model.Level{1: model.Level2}
	plan := func() *Raise { return PlanRaise(s.View, func(id model.NodeID) model.Level { return shown[id] }) }
	if plan() != nil {
		t.Fatal("the level is to rise although a node has not been heard")
	}
	shown[2] = 1
	if plan() != nil {
		t.Fatal("the level is to rise beside an old node")
	}

	shown[2] = model.Level2
	overtaken := plan()
	apply(Command{Join: &Join{Addr: "c:1", Key: []byte("c")}})
	apply(Command{Raise: overtaken})
	if s.View.Level != 0 {
		t.Fatal("the level rose without a look at the node that had joined meanwhile")
	}

	shown[3] = model.LatestLevel + 1
	apply(Command{Raise: plan()})
	if s.View.Level != model.Level2 || plan() != nil {
		t.Fatalf("the cluster is at level %d, and plans %+v", s.View.Level, plan())
	}
	if late := apply(Command{Join: &Join{Addr: "d:1", Key: []byte("d")}}); late.Error == nil {
		t.Fatal("a node joined that was checked against the former level")
	}
	if joined := apply(Command{Join: &Join{Addr: "d:1", Key: []byte("d"), Level: model.Level2}}); joined.Error != nil {
		t.Fatal(joined.Error)
	}
}

func TestLevel3BringsTheDomainsWhoseNamesAreFree(t *testing.T) {
	s, _ := Restore(nil)
	own := settings.NewDomain("stream", model.Fanout)
	apply(t, s, Command{Found: &Found{First: Join{Addr: "a:1"}, Copies: 3, Domains: []model.Domain{own}}})
	raiseTo := func(level model.Level) {
		apply(t, s, Command{Raise: PlanRaise(s.View, func(model.NodeID) model.Level { return level })})
	}
	raiseTo(model.Level2)
	if _, refusal := s.openQueue("state/q"); refusal.Code != model.CodeVersion {
		t.Errorf("at level 2 a state queue got %v", refusal)
	}
	raiseTo(model.Level3)
	state := settings.NewDomain("state", model.State)
	state.Version = s.View.Version
	if !reflect.DeepEqual(s.View.Domains, []model.Domain{state, own}) {
		t.Errorf("at level 3 the domains are %+v", s.View.Domains)
	}
}

func TestACopyStopsAtALevelThatItDoesNotKnow(t *testing.T) {
	s, _ := Restore(nil)
	_, err := s.Apply(Command{Raise: &Raise{Level: model.LatestLevel + 1}}.Encode())
	if !errors.Is(err, wire.ErrLaterVersion) {
		t.Errorf("the command gave %v", err)
	}
	s.View.Level = model.LatestLevel + 1
	if _, err := Restore(s.Checkpoint()); !errors.Is(err, wire.ErrLaterVersion) {
		t.Errorf("the checkpoint gave %v", err)
	}
}
