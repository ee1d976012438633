package topology

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

func TestANodeThatIsDrainedAsItJoinsStillLearnsTheTopology(t *testing.T) {
	view := &wire.View{Version: 1, Copies: 3, Nodes: []wire.Node{{ID: 1}, {ID: 2}, {ID: 3}}}
	view.Partitions = Plan(view, nil).Partitions
	view.Nodes = append(view.Nodes, wire.Node{ID: 4, Draining: true})
	if next := Plan(view, nil); next == nil || !slices.Equal(next.Partitions[0].Learners, []wire.CopyID{CopyOn(4)}) {
		t.Fatalf("the plan is %+v", next)
	}
}
