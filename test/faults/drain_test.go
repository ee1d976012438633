package faults

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// placement lists, for each partition, the nodes that should have a copy.
func (w *world) placement() (nodes [][]string) {
	w.T.Helper()
	for _, p := range Must(w.Admin.Status(w.Ctx))(w.T).Partitions {
		var names []string
		for _, c := range p.Copies {
			names = append(names, c.Node)
		}
		nodes = append(nodes, names)
	}
	return nodes
}

// awaitMovesEnded waits until no node has a copy that it is to give up, and every copy on a node that is up votes.
func (w *world) awaitMovesEnded() {
	w.T.Helper()
	w.Await("every move has ended", func() bool {
		status, surplus, up := Must(w.Admin.Status(w.Ctx))(w.T), 0, map[string]bool{}
		for _, node := range status.Nodes {
			surplus += node.Copies
			up[node.Name] = node.Up
		}
		for _, p := range status.Partitions {
			surplus -= len(p.Copies)
			if slices.ContainsFunc(p.Copies, func(c client.CopyStatus) bool { return !c.Voting || up[c.Node] && !c.CaughtUp }) {
				return false
			}
		}
		return surplus == 0
	})
}

// removeDrained waits until a node has given up its copies and its vote in the topology.
func (w *world) removeDrained(n *Node) {
	w.T.Helper()
	w.Await(n.Name()+" is removed", func() bool { return w.Admin.RemoveNode(w.Ctx, n.Name()) == nil })
}

func TestADrainBesideADeadNodeGivesItsCopiesAndItsVoteToLiveOnes(t *testing.T) {
	t.Parallel()
	for name, noticed := range map[string]bool{"dead before": true, "dead before it has caught up": false} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 5, func(_ *testing.T, w *world) {
				// The fourth is next in line for a vote in the topology.
				drained, dead := w.Nodes[1], w.Nodes[3]
				w.Put(w.Producer(w.Dial(), queue), 0, 10)
				if noticed {
					w.kill(dead)
					w.pass(time.Second)
				} else {
					w.cutPower(nil, dead)
					w.net.Freeze(host(dead))
				}
				w.Check(w.Admin.DrainNode(w.Ctx, drained.Name()))
				w.removeDrained(drained)
				w.awaitMovesEnded()
				w.Same("the backlog", w.Drain(w.Consumer(w.Dial(), queue, client.ConsumerOptions{}), 10), Numbers(0, 10))
			})
		})
	}
}

func TestADrainIsRefusedWhenTooFewNodesAreUpAndARestartMovesNothing(t *testing.T) {
	t.Parallel()
	simulate(t, 4, func(t *testing.T, w *world) {
		before := w.placement()
		w.kill(w.Nodes[3])
		w.pass(2 * everyTimeout)
		err := w.Admin.DrainNode(w.Ctx, w.Nodes[1].Name())
		if !errors.Is(err, client.ErrConflict) || !strings.Contains(err.Error(), "node-4 cannot be reached") {
			t.Fatalf("the drain gave %v", err)
		}
		w.start(w.Nodes[3])
		w.AwaitHealth()
		if after := w.placement(); !reflect.DeepEqual(before, after) {
			t.Fatalf("the copies went from %v to %v", before, after)
		}
	})
}

func TestCopiesStayWhereTheyWereWhenANewcomerDiesBeforeItHasThem(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		heal := w.net.Drop(anyNode, "node-4", func(f wire.Frame) bool {
			message, isRaft := f.(*wire.Raft)
			return isRaft && message.Partition != model.TopologyPartition
		})
		newcomer := w.AddNode()
		w.kill(newcomer)
		heal()
		w.Await("the newcomer has no copies", func() bool { return Must(w.Admin.Status(w.Ctx))(t).Nodes[3].Copies == 0 })
		w.awaitMovesEnded()

		// The partitions that come with the next node are founded without the dead one, too.
		w.AddNode()
		w.awaitMovesEnded()
		if nodes := Must(w.Admin.Status(w.Ctx))(t).Nodes; nodes[3].Copies > 0 || nodes[4].Copies == 0 {
			t.Fatalf("the nodes are %+v", nodes)
		}
		w.start(newcomer)
		w.AwaitHealth()
	})
}
