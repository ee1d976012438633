package loop

import (
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// A relay's channel has its partition in its low bits, so that a frame from a parent finds its loop without a table.
const partitionBits = 16

// PartitionOf is the loop that opened a channel to a parent.
func PartitionOf(channel wire.Channel) model.PartitionID {
	return model.PartitionID(channel & (1<<partitionBits - 1))
}

// FromParent takes a frame of a relay's channel. One that breaks the protocol costs the parent its link.
func (p *Partition) FromParent(link Link, frame wire.ChannelFrame) {
	relay := p.relays[frame.On()]
	if relay == nil || relay.Parent() != routing.Peer(link) {
		return
	}
	take := func() bool {
		if p.relays[frame.On()] == relay {
			if err := relay.FromParent(p.now, frame); err != nil {
				link.Fail(err)
			}
			relay.Wake()
		}
		return true
	}
	// Stored messages must not go to consumers that have left, and credit bounds those that wait. A broadcast has no such bound.
	if s := relay.Slot.(*scheduledHop); len(s.backlog) > 0 && s.stored {
		s.inOrder(take)
	} else {
		take()
	}
}

// ParentLost tells the relays that were attached over a link.
func (p *Partition) ParentLost(link Link, reason string) {
	p.abandon(reason, func(relay *proxy.Relay) bool { return relay.Parent() == routing.Peer(link) })
}

func (p *Partition) abandon(reason string, lost func(*proxy.Relay) bool) {
	for _, channel := range slices.Sorted(maps.Keys(p.relays)) {
		if relay := p.relays[channel]; lost(relay) {
			relay.ParentLost(p.now, reason)
		}
	}
}

// followLeader moves a replica's relays to a new primary, without waiting for the old one's link to time out.
func (p *Partition) followLeader() {
	leader := p.member.Leader()
	if leader == 0 || leader == p.leader {
		return
	}
	// A new copy's first leader is no change, so a broadcast that flows keeps its path, though that may pass another node.
	first := p.leader == 0
	p.leader = leader
	current := routing.Peer(p.Process.Node(leader.Node()))
	p.abandon("the queue's primary has changed", func(relay *proxy.Relay) bool {
		spared := first && relay.Slot.(*scheduledHop).relaysBroadcast()
		return relay.Parent() != current && !spared
	})
	for _, s := range p.hops.all() {
		s.Wake()
	}
}

type uplinks Partition

// parents has only the leader if this node has a copy, so that nodes never relay in a circle.
func (p *uplinks) parents() []Link {
	if p.member == nil || p.member.Absent() {
		return p.Process.Parents(p.Partition)
	}
	if leader := p.member.Leader(); leader != 0 && leader != p.member.Self {
		if link := p.Process.Node(leader.Node()); link != nil {
			return []Link{link}
		}
	}
	return nil
}

func (p *uplinks) Choices() int { return len(p.parents()) }

func (p *uplinks) Open(relay *proxy.Relay, rank int) (routing.Peer, wire.Channel, bool) {
	parents := p.parents()
	if len(parents) == 0 {
		return nil, 0, false
	}
	p.lastChannel++
	channel := wire.Channel(p.lastChannel<<partitionBits | uint64(p.Partition))
	p.relays[channel] = relay
	return parents[rank%len(parents)], channel, true
}

func (p *uplinks) Closed(channel wire.Channel) { delete(p.relays, channel) }

// ownLog lets a relay fill deliveries from this node's copy. Without one it finds nothing, and the relay gives up.
type ownLog Partition

func (p *ownLog) Batch(index, term uint64) ([]byte, bool) {
	if p.member == nil {
		return nil, false
	}
	found, entry, ok := p.member.Entry(index)
	if !ok || found != term {
		return nil, false
	}
	return replica.BatchOf(entry)
}

func (p *ownLog) Await(indexes []uint64, wake func()) {
	if p.member != nil {
		p.member.Await(indexes, wake)
	}
}
