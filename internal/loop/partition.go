package loop

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// fullFor is how long a copy counts as full after it has said so, which it does with every heartbeat.
const fullFor = 500 * time.Millisecond

// Partition is the loop of one partition's queues. With the leading copy their hops are roots, and otherwise relays.
type Partition struct {
	group
	// state is nil without a copy, and primary unless that copy leads.
	state   *replica.State
	primary *primary.Partition
	// leader is the last one that the copy knew of.
	leader   wire.CopyID
	view     *wire.View
	fullNode wire.NodeID
	fullAt   time.Time

	traffic  tally.Book
	hops     hops
	credit   *routing.PutCredit
	branches map[Link]*branch
	rounds   rounds
	// relays has each channel to a parent.
	relays                  map[wire.Channel]*proxy.Relay
	lastChannel, lastBranch uint64
}

// NewPartition makes a loop that has no copy until a view gives it one.
func NewPartition(config Config) *Partition {
	credit := routing.NewPutCredit(config.PutBytes)
	credit.Memory = config.Memory.Account(budget.Puts)
	return &Partition{group: group{Config: config}, view: &wire.View{}, traffic: tally.Book{}, hops: hops{byQueue: map[wire.QueueID]*slot{}},
		credit: credit, branches: map[Link]*branch{}, relays: map[wire.Channel]*proxy.Relay{}}
}

// Begin starts a turn.
func (p *Partition) Begin(now time.Time) {
	if p.group.Begin(now); p.primary != nil {
		p.primary.Begin(now)
	}
}

// Primary is nil unless this copy leads.
func (p *Partition) Primary() *primary.Partition { return p.primary }

// Traffic is for reading, in the loop.
func (p *Partition) Traffic() tally.Book { return p.traffic }

// SetView opens the copy that a node should have, and deletes those that it should not.
func (p *Partition) SetView(view *wire.View) error {
	want, known := view.Partition(p.Partition)
	if p.Dir == nil || !known {
		return nil
	}
	if p.view = view; p.primary != nil {
		p.primary.Configure(view.Domains...)
	}
	id := want.CopyOn(p.Self)
	if p.member != nil && p.member.Self != id {
		p.closeCopy()
	}
	if p.member == nil && id != 0 {
		var founders []wire.CopyID
		if slices.Contains(want.Founders, id) {
			founders = want.Founders
		}
		p.closeHops("this node has been given a copy of the queue")
		if err := p.open(id, founders, (*partitionMachine)(p)); err != nil {
			return err
		}
	}
	p.place(want)
	p.removeFormerLogs(view.Version)
	return nil
}

func (p *Partition) closeCopy() {
	p.closeMember()
	p.closeHops("this node's copy of the queue has moved")
	p.state, p.leader = nil, 0
}

// Receive also notes which other copies have no room.
func (p *Partition) Receive(f wire.PeerFrame) {
	if message, ok := f.(*wire.Raft); ok && message.DiskFull {
		p.fullNode, p.fullAt = message.From.Node(), p.now
	}
	p.group.Receive(f)
}

// putRefusal stops puts while any copy is short of room, since that one could not refuse them when they are replicated.
func (p *Partition) putRefusal() *wire.Error {
	if refusal := p.Surroundings.PutRefusal(); refusal != nil || p.now.Sub(p.fullAt) > fullFor {
		return refusal
	}
	node, _ := p.view.Node(p.fullNode)
	return DiskFull(node.Name)
}

// DiskFull is the refusal of a put for which a node has no room.
func DiskFull(node string) *wire.Error {
	return wire.Errorf(wire.CodeDiskFull, "the disk of node %s is full: consume messages, or make room there", node)
}

// Flush ends a turn.
func (p *Partition) Flush() time.Time {
	if p.member != nil {
		p.member.Flush()
		p.followLeader()
	}
	p.hops.flush(p.now)
	if p.primary != nil {
		p.primary.Flush(p.now)
		p.member.Flush()
	}
	due := routing.Sooner(p.credit.Grant(p.now), p.rounds.flush(p.now))
	if p.member != nil {
		p.member.EndTurn()
	}
	return routing.Sooner(due, p.hops.due(p.now))
}

// Close ends every hop and stops the member.
func (p *Partition) Close() {
	p.closeHops("the server is stopping")
	if p.member != nil {
		p.member.Close()
	}
}

func (p *Partition) closeHops(reason string) {
	for _, s := range p.hops.all() {
		s.hop.Close(&wire.Error{Code: wire.CodeUnavailable, Text: reason})
	}
}

type partitionMachine Partition

func (p *partitionMachine) Apply(index uint64, entry []byte) error {
	applied, err := p.state.Apply(index, entry)
	if err != nil || p.primary == nil {
		return err
	}
	p.primary.Applied(p.now, applied)
	return nil
}

func (p *partitionMachine) Lead(leading bool) {
	(*Partition)(p).closeHops("the queue's primary has changed")
	if p.primary != nil {
		p.primary.Close()
	}
	if p.primary = nil; leading {
		p.primary = primary.New(p.now, p.member, p.state, (*Partition)(p).putRefusal, p.traffic)
		p.primary.Configure(p.view.Domains...)
	}
}

func (p *partitionMachine) Checkpoint() []byte { return p.state.Checkpoint() }
func (p *partitionMachine) Live() []uint64     { return p.state.Live() }

func (p *partitionMachine) LiveIn(checkpoint []byte) ([]uint64, error) {
	state, err := replica.Restore(checkpoint)
	if err != nil {
		return nil, err
	}
	return state.Live(), nil
}

func (p *partitionMachine) Restore(checkpoint []byte) error {
	state, err := replica.Restore(checkpoint)
	if err == nil {
		p.state = state
	}
	return err
}
