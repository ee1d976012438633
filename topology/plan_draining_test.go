package topology

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestANodeThatIsDrainedAsItJoinsStillLearnsTheTopology(t *testing.T) {
	view := &model.View{Version: 1, Copies: 3, Nodes: []model.Node{{ID: 1}, {ID: 2}, {ID: 3}}}
	view.Partitions = Plan(view, nil).Partitions
	view.Nodes = append(view.Nodes, model.Node{ID: 4, Draining: true})
	if next := Plan(view, nil); next == nil || !slices.Equal(next.Partitions[0].Learners, []model.CopyID{CopyOn(4)}) {
		t.Fatalf("the plan is %+v", next)
	}
}
