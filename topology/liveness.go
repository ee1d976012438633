package topology

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
)

// Presence is how a node appears to the topology's leader.
type Presence uint8

const (
	// Up is a node that answers.
	Up Presence = iota
	// Silent is one that does not, and may only be starting or restarting.
	Silent
	// Down is one that has been silent for longer than a restart usually takes.
	Down
)

// Liveness has the nodes that are not up. It is the leader's own opinion, and is never stored.
type Liveness map[model.NodeID]Presence

// CheckDrain refuses a drain that could not end because of nodes that are not up.
// Whatever else is wrong with a drain is found when it is applied.
func CheckDrain(view *model.View, name string, liveness Liveness) *model.Error {
	trial := &State{stored: stored{View: view}}
	if len(liveness) == 0 || trial.drain(name) != nil || trial.View == view {
		return nil
	}
	node, _ := view.NodeNamed(name)
	obstacle := drainObstacle(trial.View, node.ID, liveness)
	if obstacle == "" {
		return nil
	}
	var absent []string
	for _, other := range view.Nodes {
		if liveness[other.ID] != Up {
			absent = append(absent, other.Name)
		}
	}
	return model.Errorf(model.CodeConflict, "node %s cannot be drained while %s cannot be reached: %s", name, strings.Join(absent, " and "), obstacle)
}

// drainObstacle says why a draining node would keep a vote, and what to do, or is empty.
func drainObstacle(view *model.View, node model.NodeID, liveness Liveness) string {
	planned := view.Partitions
	if plan := Plan(view, liveness); plan != nil {
		planned = plan.Partitions
	}
	for i, partition := range view.Partitions {
		id := partition.CopyOn(node)
		if !slices.Contains(partition.Voters, id) {
			continue
		}
		up := slices.DeleteFunc(slices.Clone(partition.Voters), func(voter model.CopyID) bool { return liveness[voter.Node()] != Up })
		if !partition.Moving() && len(up) <= len(partition.Voters)/2 {
			return fmt.Sprintf("partition %d can move only when most of its copies are up; start what is down", partition.ID)
		}
		if slices.Contains(planned[i].Voters, id) {
			return "too few nodes are up to take its copies; start what is down, or add a node"
		}
	}
	return ""
}
