package loop

import (
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// Partition is the loop of one partition's queues. With the leading copy their hops are roots, and otherwise relays.
type Partition struct {
	group
	// state is nil without a copy, and primary unless that copy leads.
	state   *replica.State
	primary *primary.Partition
	// leader is the last one that the copy knew of.
	leader wire.CopyID

	hops     hops
	credit   *routing.PutCredit
	branches map[Link]*branch
	// relays has each channel to a parent.
	relays      map[wire.Channel]*proxy.Relay
	lastChannel uint64
}

// NewPartition makes a loop that has no copy until a view gives it one.
func NewPartition(config Config) *Partition {
	return &Partition{group: group{Config: config}, hops: hops{byQueue: map[wire.QueueID]*slot{}},
		credit: routing.NewPutCredit(config.PutBytes), branches: map[Link]*branch{}, relays: map[wire.Channel]*proxy.Relay{}}
}

// Primary is nil unless this copy leads.
func (p *Partition) Primary() *primary.Partition { return p.primary }

// SetView opens the copy that a node should have, and deletes those that it should not.
func (p *Partition) SetView(view *wire.View) error {
	want, known := view.Partition(p.Partition)
	if p.Dir == nil || !known {
		return nil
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
	p.removeFormerLogs(id, view.Version)
	return nil
}

func (p *Partition) closeCopy() {
	member := p.member
	member.Close()
	p.closeHops("this node's copy of the queue has moved")
	p.member, p.state, p.leader = nil, nil, 0
	p.Workers.Janitor.Do(func() { member.Log.Close() }, func() {})
}

// removeFormerLogs spares a copy that is newer than the view, which after a restart may be old.
func (p *Partition) removeFormerLogs(current wire.CopyID, version uint64) {
	var err error
	p.Workers.Janitor.Do(func() {
		var names []string
		names, err = p.Dir.Logs()
		for _, name := range names {
			var partition wire.PartitionID
			var serial uint32
			_, unnamed := fmt.Sscanf(name, logNameFormat, &partition, &serial)
			if unnamed == nil && err == nil && partition == p.Partition && uint64(serial) <= version && wire.NewCopyID(p.Self, serial) != current {
				err = p.Dir.RemoveLog(name)
			}
		}
	}, func() {
		if err != nil {
			p.Logger.Warn("a former copy could not be deleted", zap.Error(err))
		}
	})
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
	p.credit.Grant()
	if p.member != nil {
		p.member.EndTurn()
	}
	return p.hops.due(p.now)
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
	if err == nil && p.primary != nil {
		p.primary.Applied(p.now, applied)
	}
	return err
}

func (p *partitionMachine) Lead(leading bool) {
	(*Partition)(p).closeHops("the queue's primary has changed")
	if p.primary != nil {
		p.primary.Close()
	}
	if p.primary = nil; leading {
		p.primary = primary.New(p.now, p.member, p.state, p.Surroundings.PutRefusal)
	}
}

func (p *partitionMachine) Checkpoint() ([]byte, []uint64) {
	return p.state.Checkpoint(), p.state.Live()
}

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
