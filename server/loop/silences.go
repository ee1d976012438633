package loop

import (
	"maps"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/topology"
)

const (
	// silentAfter is how long a new link counts as a sign of life, while its node gets or opens its copy of the topology.
	silentAfter = 2 * time.Second
	// downAfter is how long a silent node may be taken to be restarting.
	downAfter = 15 * time.Second
)

// silence is for how long a member has not answered. It adds up ticks, so a pause of this process counts against nobody.
type silence struct {
	lasted time.Duration
	linked bool
}

// silences is the failure detector from which the topology's leader plans. Every node keeps one, in case it comes to lead.
type silences map[model.NodeID]silence

func (s silences) tick(view *model.View, linked, takingPart func(model.NodeID) bool) {
	for _, node := range view.Nodes {
		before := s[node.ID]
		now := silence{lasted: before.lasted + consensus.TickEvery, linked: linked(node.ID)}
		if now.linked && (!before.linked || takingPart(node.ID)) {
			now.lasted = 0
		}
		s[node.ID] = now
	}
	if len(s) > len(view.Nodes) {
		maps.DeleteFunc(s, func(id model.NodeID, _ silence) bool { return view.Former(id) })
	}
}

func (s silences) liveness(view *model.View, linked func(model.NodeID) bool) topology.Liveness {
	liveness := topology.Liveness{}
	for _, node := range view.Nodes {
		switch lasted := s[node.ID].lasted; {
		case lasted >= downAfter:
			liveness[node.ID] = topology.Down
		case lasted >= silentAfter || !linked(node.ID):
			liveness[node.ID] = topology.Silent
		}
	}
	return liveness
}
