package loop

import (
	"maps"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/topology"
)

// Topology is the loop of a node's copy of the topology.
type Topology struct {
	group
	state *topology.State
	// founding is set on the first node, which proposes it if the cluster is yet to be founded.
	founding *topology.Found
	publish  func(*wire.View)
	view     *wire.View

	leading bool
	// waiting has the callback of each proposal that is not yet applied, in order.
	waiting []func(topology.Result)
	// planned and plannedFor are what the last plan was made from.
	planned    *wire.View
	plannedFor topology.Liveness
	silences   silences
	// raising is set while a rise of the level is on its way.
	raising bool
}

// ErrNotPrimary answers what only a group's leader can.
var ErrNotPrimary = wire.Errorf(wire.CodeUnavailable, "no primary was found; a majority of the nodes may be down")

// NewTopology makes a loop that knows nothing until it is opened. Publish is called in the loop with each new view.
func NewTopology(config Config, founding *topology.Found, publish func(*wire.View)) *Topology {
	empty, _ := topology.Restore(nil)
	return &Topology{group: group{Config: config}, state: empty, founding: founding, publish: publish, silences: silences{}}
}

// Open opens a copy, in the place of any that is open.
func (t *Topology) Open(id wire.CopyID) error {
	if t.member != nil {
		t.closeMember()
	}
	var founders []wire.CopyID
	if t.founding != nil && id == topology.CopyOn(t.Self) {
		founders = []wire.CopyID{id}
	}
	return t.open(id, founders, (*topologyMachine)(t))
}

// State is the topology as this node has it, and whether that is certainly the latest.
func (t *Topology) State() (state *topology.State, leading bool) { return t.state, t.leading }

// Propose calls done with the command's result, or with ErrNotPrimary, after which it may still take effect.
func (t *Topology) Propose(command topology.Command, done func(topology.Result)) {
	if !t.leading {
		done(topology.Result{Error: ErrNotPrimary})
		return
	}
	if command.DrainNode != "" {
		if refusal := topology.CheckDrain(t.state.CurrentView(), command.DrainNode, t.liveness()); refusal != nil {
			t.refuse(refusal, done)
			return
		}
	}
	t.member.Propose(command.Encode())
	t.waiting = append(t.waiting, done)
}

// refuse first makes sure that this node still leads, since to one that is cut off all the others seem down.
func (t *Topology) refuse(refusal *wire.Error, done func(topology.Result)) {
	t.member.WhenStillLeading(func(leading bool) {
		if !leading {
			refusal = ErrNotPrimary
		}
		done(topology.Result{Error: refusal})
	})
}

// Tick also notes which nodes are up.
func (t *Topology) Tick() {
	t.group.Tick()
	t.silences.tick(t.state.CurrentView(), t.linkedTo, t.takingPart())
	if !t.leading {
		return
	}
	if !maps.Equal(t.liveness(), t.plannedFor) {
		t.planned = nil
	}
	t.raiseLevel()
}

func (t *Topology) linkedTo(node wire.NodeID) bool {
	return node == t.Self || t.Surroundings.Node(node) != nil
}

// takingPart tells the nodes whose copies answer, which one with a hung disk does not. Only the leader can know.
func (t *Topology) takingPart() func(wire.NodeID) bool {
	if !t.leading {
		return func(wire.NodeID) bool { return true }
	}
	present := map[wire.NodeID]bool{}
	for _, c := range t.member.Copies() {
		present[c.ID.Node()] = present[c.ID.Node()] || c.Present
	}
	return func(node wire.NodeID) bool { return present[node] }
}

func (t *Topology) liveness() topology.Liveness {
	return t.silences.liveness(t.state.CurrentView(), t.linkedTo)
}

// raiseLevel raises the cluster's level, once every member has shown a higher one.
func (t *Topology) raiseLevel() {
	if t.raising {
		return
	}
	if raise := topology.PlanRaise(t.state.CurrentView(), t.Surroundings.LevelOf); raise != nil {
		t.raising = true
		t.Propose(topology.Command{Raise: raise}, func(topology.Result) { t.raising = false })
	}
}

// Flush publishes a new view and, on the leader, plans from it.
func (t *Topology) Flush() time.Time {
	if t.member == nil {
		return time.Time{}
	}
	t.member.Flush()
	view := t.state.CurrentView()
	if view != t.view {
		t.view = view
		if want, ok := view.Partition(wire.TopologyPartition); ok {
			t.place(want)
		}
		t.member.WhenRemembered(func() { t.actOn(view) })
		t.member.Flush()
	}
	if t.leading && view != t.planned {
		t.planned, t.plannedFor = view, t.liveness()
		if view.Version == 0 {
			t.Propose(topology.Command{Found: t.founding}, func(topology.Result) {})
		} else if next := topology.Plan(view, t.plannedFor); next != nil {
			t.Propose(topology.Command{Arrange: next}, func(topology.Result) {})
		}
		t.member.Flush()
	}
	t.member.EndTurn()
	return time.Time{}
}

// actOn is for a view that no restart can take back. A node that deleted a copy, and then came back with the view
// before, would make it again under the same ID: empty, and free to vote against all that it had promised.
func (t *Topology) actOn(view *wire.View) {
	if t.want.CopyOn(t.Self) == t.member.Self && view == t.view {
		t.removeFormerLogs(view.Version)
	}
	t.publish(view)
}

// Close stops the member.
func (t *Topology) Close() {
	if t.member != nil {
		t.member.Close()
	}
}

type topologyMachine Topology

func (t *topologyMachine) Apply(_ uint64, entry []byte) error {
	result, err := t.state.Apply(entry)
	if err == nil && t.leading {
		t.waiting[0](result)
		t.waiting = t.waiting[1:]
	}
	return err
}

func (t *topologyMachine) Lead(leading bool) {
	for _, done := range t.waiting {
		done(topology.Result{Error: ErrNotPrimary})
	}
	t.leading, t.waiting, t.planned = leading, nil, nil
}

func (t *topologyMachine) Checkpoint() []byte              { return t.state.Checkpoint() }
func (t *topologyMachine) Live() []uint64                  { return nil }
func (t *topologyMachine) LiveIn([]byte) ([]uint64, error) { return nil, nil }

func (t *topologyMachine) Restore(checkpoint []byte) error {
	state, err := topology.Restore(checkpoint)
	if err == nil {
		t.state = state
	}
	return err
}
