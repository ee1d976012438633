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
	// A deferred report may say that a consumer has left, so the frames of a stored queue wait behind it. Credit bounds
	// how many can wait. The other modes have no such bound, so their frames go at once.
	if s := relay.Slot.(*scheduledHop); len(s.deferred) > 0 && s.mode != model.Broadcast && !s.mode.Followed() {
		s.inOrder(take)
	} else {
		take()
	}
}

// ParentLost tells the relays that were attached over a link.
func (p *Partition) ParentLost(link Link, reason string) {
	p.abandon(reason, func(relay *proxy.Relay) bool { return relay.Parent() == routing.Peer(link) })
}

// abandon tells the relays that lost selects that their parent is gone.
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
	for _, s := range p.hops.those(everyHop) {
		s.Wake()
	}
}

// uplinks is the partition as its relays see it.
type uplinks Partition

// parents lists the links through which a relay may attach, best first. A node with a copy attaches only to the leader,
// so that nodes never relay in a circle.
func (u *uplinks) parents() []Link {
	if u.member == nil || u.member.Absent() {
		return u.Config.Process.Parents(u.Partition)
	}
	if leader := u.member.Leader(); leader != 0 && leader != u.member.Self {
		if link := u.Config.Process.Node(leader.Node()); link != nil {
			return []Link{link}
		}
	}
	return nil
}

func (u *uplinks) Choices() int { return len(u.parents()) }

func (u *uplinks) Open(relay *proxy.Relay, rank int) (routing.Peer, wire.Channel, bool) {
	parents := u.parents()
	if len(parents) == 0 {
		return nil, 0, false
	}
	u.lastChannel++
	channel := wire.Channel(u.lastChannel<<partitionBits | uint64(u.Partition))
	u.relays[channel] = relay
	return parents[rank%len(parents)], channel, true
}

func (u *uplinks) Closed(channel wire.Channel) { delete(u.relays, channel) }

// Batch lets a relay fill deliveries from this node's copy. Without one it finds nothing, and the relay gives up.
func (u *uplinks) Batch(index, term uint64) ([]byte, bool) {
	if u.member == nil {
		return nil, false
	}
	found, entry, ok := u.member.Entry(index)
	if !ok || found != term {
		return nil, false
	}
	return replica.BatchOf(entry)
}

func (u *uplinks) Await(indexes []uint64, wake func()) {
	if u.member != nil {
		u.member.Await(indexes, wake)
	}
}

// State is nil unless the copy runs, and so can be read.
func (u *uplinks) State() *replica.State {
	if u.member == nil || u.member.Absent() {
		return nil
	}
	return u.state
}

func (u *uplinks) Process(indexes []uint64, process func(entries map[uint64][]byte) error, done func()) {
	u.member.Process(indexes, process, done)
}
