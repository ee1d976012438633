package loop

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// Partition is the loop of one partition's queues. With the leading copy their hops are roots, and otherwise relays.
type Partition struct {
	localCopy
	// state is nil without a copy, and primary unless that copy leads.
	state   *replica.State
	primary *primary.Partition
	// leader is the last one that the copy knew of.
	leader model.CopyID
	view   *model.View
	peers  peers

	traffic  tally.Book
	hops     hops
	credit   *routing.PutCredit
	branches map[Link]*branch
	pacer    pacer
	caches   *stream.Caches
	stop     broadcastStop
	// relays has the channels that the relays have opened to their parents.
	relays map[wire.Channel]*proxy.Relay
	// These are the serial numbers of the newest branch, and of the newest of those channels.
	lastBranch, lastChannel uint64
}

// NewPartition makes a loop that has no copy until a view gives it one.
func NewPartition(config Config) *Partition {
	credit := routing.NewPutCredit(config.PutBytes)
	credit.Memory = config.Memory.Account(budget.Puts)
	p := &Partition{localCopy: localCopy{Config: config}, view: &model.View{}, traffic: tally.Book{}, hops: newHops(config.Sizes.Turn),
		peers: peers{dates: map[model.NodeID]heardDate{}}, credit: credit, branches: map[Link]*branch{},
		caches: stream.NewCaches(config.Memory, config.Sizes.StreamCacheBytes, config.Sizes.StreamLoadPause), relays: map[wire.Channel]*proxy.Relay{}}
	p.readyToHandOver = p.pauseBroadcasts
	return p
}

// Begin starts a turn.
func (p *Partition) Begin(now time.Time) {
	p.localCopy.Begin(now)
	p.hops.begin()
	if p.primary != nil {
		p.primary.Begin(now)
	}
}

// Primary is nil unless this copy leads.
func (p *Partition) Primary() *primary.Partition { return p.primary }

// Traffic has the counters of each domain. It may be read only in the loop.
func (p *Partition) Traffic() tally.Book { return p.traffic }

// SetView opens the copy that a node should have, and deletes those that it should not.
func (p *Partition) SetView(view *model.View) error {
	want, known := view.Partition(p.Partition)
	if p.Dir == nil || !known {
		return nil
	}
	p.view = view
	p.configurePrimary()
	id := want.CopyOn(p.Self)
	if p.member != nil && p.member.Self != id {
		p.closeCopy()
	}
	if p.member == nil && id != 0 {
		var founders []model.CopyID
		if slices.Contains(want.Founders, id) {
			founders = want.Founders
		}
		p.closeHops("this node has been given a copy of the queue", endsWithCopy)
		if err := p.open(id, founders, (*partitionMachine)(p)); err != nil {
			return err
		}
	}
	p.place(want)
	p.removeFormerLogs(view.Version)
	return nil
}

func (p *Partition) configurePrimary() {
	if p.primary != nil {
		p.primary.Raise(p.view.Level)
		p.primary.Configure(p.view.Domains...)
	}
}

// HistoryBytes is the size of what this copy keeps for replay alone, and its primary could drop to make room.
func (p *Partition) HistoryBytes() int64 {
	if p.state == nil || p.state.Level() < model.Level2 || p.member == nil || p.member.Leader() == 0 {
		return 0
	}
	return p.state.HistoryBytes()
}

func (p *Partition) closeCopy() {
	p.closeMember()
	p.closeHops("this node's copy of the queue has moved", endsWithCopy)
	p.state, p.leader = nil, 0
}

// Receive also notes what the other copies say of their disks and clocks.
func (p *Partition) Receive(f wire.PeerFrame) {
	if message, ok := f.(*wire.Raft); ok {
		p.peers.hear(p.now, message)
	}
	p.localCopy.Receive(f)
}

// Flush ends a turn. Raft goes first, so that the hops see what has just been committed. The hops then deliver and report,
// and the primary proposes the operations that they have added. Raft is flushed again to send that proposal in this turn.
func (p *Partition) Flush() time.Time {
	if p.member != nil {
		p.member.Flush()
		p.followLeader()
	}
	p.hops.flush(p.now)
	unfinished := false
	if p.primary != nil {
		unfinished = p.primary.Flush(new(work.NewBudget(p.Sizes.Turn)))
		p.member.Flush()
	}
	due := routing.Sooner(p.credit.Grant(p.now), p.pacer.flush(p.now))
	if p.member != nil && p.member.EndTurn() || unfinished {
		return p.now
	}
	return routing.Sooner(due, p.hops.due(p.now))
}

// Close ends every hop and stops the member.
func (p *Partition) Close() {
	defer p.caches.Close()
	p.closeHops("the server is stopping", everyHop)
	p.localCopy.Close()
}

func (p *Partition) closeHops(reason string, which func(*scheduledHop) bool) {
	for _, s := range p.hops.those(which) {
		s.hop.Close(&model.Error{Code: model.CodeUnavailable, Text: reason})
	}
}

// endsWithCopy picks the hops to close when this node gains or loses its copy. It spares relays of live broadcasts, which read no log.
func endsWithCopy(s *scheduledHop) bool { return !s.relaysBroadcast() }

// partitionMachine is the partition as its Raft member sees it.
type partitionMachine Partition

// Apply gives a committed entry to the state. On the leader it then tells the primary, which is how a put gets its receipt.
func (p *partitionMachine) Apply(index uint64, entry []byte) (work.Units, error) {
	applied, err := p.state.Apply(index, entry)
	if err != nil || p.primary == nil {
		return applied.Work, err
	}
	return applied.Work + p.primary.Applied(applied), nil
}

func (p *partitionMachine) Lead(leading bool) {
	(*Partition)(p).closeHops("the queue's primary has changed", everyHop)
	(*Partition)(p).resumeBroadcasts()
	if p.primary != nil {
		p.primary.Close()
	}
	p.primary = nil
	if leading {
		p.primary = primary.New(p.now, primary.Config{Log: p.member, Host: (*host)(p), State: p.state, Book: p.traffic, Sizes: p.Sizes.Primary, Caches: p.caches})
		(*Partition)(p).configurePrimary()
	}
}

func (*partitionMachine) EntryLevel(entry []byte) model.Level { return replica.EntryLevel(entry) }

func (p *partitionMachine) Freeze() consensus.Frozen {
	frozen := p.state.Freeze()
	if p.primary != nil {
		p.primary.KeepPinned(frozen)
	}
	return frozen
}

func (p *partitionMachine) Decode(checkpoint []byte) (consensus.Decoded, error) {
	state, err := replica.Restore(checkpoint)
	if err != nil {
		return consensus.Decoded{}, err
	}
	return consensus.Decoded{Live: state.Live(), Level: state.Level(), Install: func() { p.state = state }}, nil
}
