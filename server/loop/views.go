package loop

import (
	"fmt"
	"hash/fnv"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/routing"
)

// ChildView is one channel of a queue's hop, at one moment.
type ChildView struct {
	Link                 Link
	Who                  auth.Member
	IsHop                bool
	Counters, LastSecond routing.Counters
	Groups               []GroupView
}

// GroupView is one group of a channel.
type GroupView struct {
	// Mark is set for a client's group. It tells that from the queue's others, at any hop, for as long as its channel lasts.
	Mark            string
	Interest        wire.Interest
	Consumers, Held int
	Full            bool
	Oldest          *uint64
}

func (p *Partition) childrenOf(queue model.QueueID) []*routing.Child {
	if s := p.hops.byQueue[queue]; s != nil {
		return s.hop.Router().Children()
	}
	return nil
}

func markOf(g *routing.Group) string {
	b := g.Child.Branch.Peer().(*branch)
	if b.isHop() {
		return ""
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, b.who.Name, b.since.UnixNano(), b.serial, g.Child.Channel(), g.ID())
	sum := hash.Sum64()
	return fmt.Sprintf("%012x", (sum^sum>>48)&(1<<48-1))
}

// Children describes the channels of a queue's hop.
func (p *Partition) Children(queue model.QueueID) (views []ChildView) {
	for _, child := range p.childrenOf(queue) {
		b := child.Branch.Peer().(*branch)
		view := ChildView{Link: b.Link, Who: b.who, IsHop: b.isHop(), Counters: child.Counters, LastSecond: child.LastSecond(p.now)}
		for _, g := range child.Groups() {
			view.Groups = append(view.Groups, GroupView{markOf(g), g.Class.Interest, g.Consumers(), g.Held(), g.Full(), g.Oldest()})
		}
		views = append(views, view)
	}
	return views
}

// Consumers counts the consumers or subscribers below a queue's hop.
func (p *Partition) Consumers(queue model.QueueID) int {
	if s := p.hops.byQueue[queue]; s != nil {
		return primary.Consumers(s.hop)
	}
	return 0
}

// Kick ends the client's group that has a mark, and reports whether it was here.
func (p *Partition) Kick(queue model.QueueID, mark string) bool {
	for _, child := range p.childrenOf(queue) {
		for _, g := range child.Groups() {
			if markOf(g) == mark {
				child.Hop().Router().Evict(g, model.Errorf(model.CodeKicked, "an admin has kicked this consumer, and its messages have gone back"))
				child.Hop().Wake()
				return true
			}
		}
	}
	return false
}
