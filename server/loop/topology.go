package loop

import (
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/topology"
)

// Topology is the loop of a node's copy of the topology.
type Topology struct {
	localCopy
	state *topology.State
	// founding is set on the first node, which proposes it if the cluster is yet to be founded.
	founding *topology.Found
	publish  func(*model.View)
	view     *model.View

	leading bool
	// queued is yet to be proposed. waiting has been, and is not yet applied; inFlight is the sum of its costs.
	queued, waiting []proposal
	inFlight        work.Units
	// planned and plannedFor are what the last plan was made from.
	planned    *model.View
	plannedFor topology.Liveness
	silences   silences
	// raising is set while a rise of the level is on its way.
	raising bool
}

type proposal struct {
	command topology.Command
	done    func(topology.Result)
	// cost is set when it is proposed.
	cost work.Units
}

const (
	commandsInFlight  = 8 * work.Millisecond
	maxQueuedCommands = 1 << 16
)

var errTooManyCommands = model.Errorf(model.CodeUnavailable, "%d changes to the cluster are waiting, which is the limit", maxQueuedCommands)

// ErrNotPrimary answers what only a group's leader can.
var ErrNotPrimary = model.Errorf(model.CodeUnavailable, "no primary was found; a majority of the nodes may be down")

// NewTopology makes a loop that knows nothing until it is opened. Publish is called in the loop with each new view.
func NewTopology(config Config, founding *topology.Found, publish func(*model.View)) *Topology {
	empty, _ := topology.Restore(nil)
	return &Topology{localCopy: localCopy{Config: config}, state: empty, founding: founding, publish: publish, silences: silences{}}
}

// Open opens a copy, in the place of any that is open.
func (t *Topology) Open(id model.CopyID) error {
	if t.member != nil {
		t.closeMember()
	}
	var founders []model.CopyID
	if t.founding != nil && id == topology.CopyOn(t.Self) {
		founders = []model.CopyID{id}
	}
	return t.open(id, founders, (*topologyMachine)(t))
}

// State is the topology as this node has it, and whether it believes that it leads.
func (t *Topology) State() (state *topology.State, leading bool) { return t.state, t.leading }

// Latest calls done with a snapshot that has every change which was confirmed before, or with nil if this node does not lead.
func (t *Topology) Latest(done func(*topology.Snapshot)) {
	if !t.leading {
		done(nil)
		return
	}
	t.member.WhenStillLeading(func(leading bool) {
		if leading {
			done(t.state.Snapshot())
		} else {
			done(nil)
		}
	})
}

// CurrentView is that of State.
func (t *Topology) CurrentView() *model.View { return t.state.CurrentView() }

// Propose calls done with the command's result, or with ErrNotPrimary, after which it may still take effect.
func (t *Topology) Propose(command topology.Command, done func(topology.Result)) {
	switch {
	case !t.leading:
		done(topology.Result{Error: ErrNotPrimary})
	case len(t.queued) >= maxQueuedCommands:
		done(topology.Result{Error: errTooManyCommands})
	default:
		t.queued = append(t.queued, proposal{command: command, done: done})
	}
}

// proposeQueued keeps what is on its way through the log within a turn's work, since all of it may be applied in one turn.
func (t *Topology) proposeQueued() {
	for budget := work.NewBudget(commandsInFlight - t.inFlight); len(t.queued) > 0 && !budget.Spent(); {
		next := t.queued[0]
		t.queued[0] = proposal{}
		t.queued = t.queued[1:]
		budget.Spend(t.state.Cost(&next.command))
		if refusal := t.check(&next.command); refusal != nil {
			t.refuse(refusal, next.done)
		} else {
			t.proposeNow(next.command, next.done)
		}
	}
}

func (t *Topology) proposeNow(command topology.Command, done func(topology.Result)) {
	cost := t.state.Cost(&command)
	t.member.Propose(command.Encode())
	t.waiting = append(t.waiting, proposal{done: done, cost: cost})
	t.inFlight += cost
}

// check refuses what only the leader can know to be wrong, which the log therefore cannot decide.
func (t *Topology) check(command *topology.Command) *model.Error {
	if command.DrainNode == "" {
		return nil
	}
	return topology.CheckDrain(t.state.CurrentView(), command.DrainNode, t.liveness())
}

// refuse answers a command with a refusal, after a quorum check: to a leader that is cut off, all the other nodes seem down.
func (t *Topology) refuse(refusal *model.Error, done func(topology.Result)) {
	t.member.WhenStillLeading(func(leading bool) {
		if !leading {
			refusal = ErrNotPrimary
		}
		done(topology.Result{Error: refusal})
	})
}

// Tick also notes which nodes are up.
func (t *Topology) Tick() {
	t.localCopy.Tick()
	t.silences.tick(t.state.CurrentView(), t.linkedTo, t.takingPart())
	if !t.leading {
		return
	}
	if !maps.Equal(t.liveness(), t.plannedFor) {
		t.planned = nil
	}
	t.raiseLevel()
}

func (t *Topology) linkedTo(node model.NodeID) bool {
	return node == t.Self || t.Process.Node(node) != nil
}

// takingPart returns a test of whether a node's copy answers, which one with a hung disk does not.
// Only the leader knows, so elsewhere every node passes.
func (t *Topology) takingPart() func(model.NodeID) bool {
	if !t.leading {
		return func(model.NodeID) bool { return true }
	}
	present := map[model.NodeID]bool{}
	for _, c := range t.member.Copies() {
		present[c.ID.Node()] = present[c.ID.Node()] || c.Present
	}
	return func(node model.NodeID) bool { return present[node] }
}

func (t *Topology) liveness() topology.Liveness {
	return t.silences.liveness(t.state.CurrentView(), t.linkedTo)
}

// raiseLevel raises the cluster's level, once every member has shown a higher one.
func (t *Topology) raiseLevel() {
	if t.raising {
		return
	}
	if raise := topology.PlanRaise(t.state.CurrentView(), t.Process.LevelOf); raise != nil {
		t.raising = true
		t.proposeNow(topology.Command{Raise: raise}, func(topology.Result) { t.raising = false })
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
		if want, ok := view.Partition(model.TopologyPartition); ok {
			t.place(want)
		}
		t.member.WhenRemembered(func() { t.actOn(view) })
		t.member.Flush()
	}
	if t.leading && view != t.planned {
		t.planned, t.plannedFor = view, t.liveness()
		if view.Version == 0 {
			t.proposeNow(topology.Command{Found: t.founding}, func(topology.Result) {})
		} else if next := topology.Plan(view, t.plannedFor); next != nil {
			t.proposeNow(topology.Command{Arrange: next}, func(topology.Result) {})
		}
		t.member.Flush()
	}
	if len(t.queued) > 0 {
		t.proposeQueued()
		t.member.Flush()
	}
	if t.member.EndTurn() {
		return t.now
	}
	return time.Time{}
}

// actOn publishes a view, and deletes the copies that it no longer has. The view must be one that no restart can take back.
// A node that deleted a copy, and then came back with the view before, would make it again under the same ID: empty,
// and free to vote against all that it had promised.
func (t *Topology) actOn(view *model.View) {
	if t.want.CopyOn(t.Self) == t.member.Self && view == t.view {
		t.removeFormerLogs(view.Version)
	}
	t.publish(view)
}

// topologyMachine is the topology as its Raft member sees it.
type topologyMachine Topology

func (t *topologyMachine) Apply(_ uint64, entry []byte) (work.Units, error) {
	result, err := t.state.Apply(entry)
	if err == nil && t.leading {
		t.inFlight -= t.waiting[0].cost
		t.waiting[0].done(result)
		t.waiting = t.waiting[1:]
	}
	return result.Work, err
}

func (t *topologyMachine) Lead(leading bool) {
	for _, p := range slices.Concat(t.waiting, t.queued) {
		p.done(topology.Result{Error: ErrNotPrimary})
	}
	t.leading = leading
	t.planned = nil
	t.queued, t.waiting, t.inFlight = nil, nil, 0
}

func (*topologyMachine) EntryLevel(entry []byte) model.Level { return topology.EntryLevel(entry) }

func (t *topologyMachine) Freeze() consensus.Frozen { return t.state.Freeze() }

func (t *topologyMachine) Decode(checkpoint []byte) (consensus.Decoded, error) {
	state, err := topology.Restore(checkpoint)
	if err != nil {
		return consensus.Decoded{}, err
	}
	return consensus.Decoded{Level: state.CurrentView().Level, Install: func() { t.state = state }}, nil
}
