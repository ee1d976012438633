package loop

import (
	"fmt"
	"hash/fnv"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// ChildView is one channel of a queue's hop, at one moment.
type ChildView struct {
	Link                 Link
	Who                  auth.Member
	IsHop                bool
	Counters, LastSecond routing.Counters
	Groups               []GroupView
}

// GroupView is one group of a channel, or one reader of a stream or a state queue.
type GroupView struct {
	// Mark is set for a client's group. It tells that from the queue's others, at any hop, for as long as its channel lasts.
	Mark            string
	Interest        wire.Interest
	Consumers, Held int
	Full            bool
	Oldest          *uint64
	// These are for the readers of a stream or a state queue, as in stream.ReaderView.
	Behind   uint64
	Coherent bool
}

func (p *Partition) childrenOf(queue model.QueueID) []*routing.Child {
	if s := p.hops.byQueue[queue]; s != nil {
		return s.hop.Router().Children()
	}
	return nil
}

// Stream describes the hop of a stream or a state queue. It is the zero View if there is none here.
func (p *Partition) Stream(queue model.QueueID) stream.View {
	if s := p.hops.byQueue[queue]; s != nil && stream.Of(s.hop) != nil {
		return stream.Of(s.hop).View(p.now)
	}
	return stream.View{}
}

// readerViews is empty for a child of a queue of another mode.
func (p *Partition) readerViews(child *routing.Child) []stream.ReaderView {
	if readers := stream.Of(child.Hop()); readers != nil {
		return readers.Readers(p.now, child)
	}
	return nil
}

func markOf(child *routing.Child, group wire.GroupID) string {
	b := child.Branch.Peer().(*branch)
	if b.isHop() {
		return ""
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, b.who.Name, b.since.UnixNano(), b.serial, child.Channel(), group)
	sum := hash.Sum64()
	return fmt.Sprintf("%012x", (sum^sum>>48)&(1<<48-1))
}

// Children describes the channels of a queue's hop.
func (p *Partition) Children(queue model.QueueID) (views []ChildView) {
	for _, child := range p.childrenOf(queue) {
		b := child.Branch.Peer().(*branch)
		view := ChildView{Link: b.Link, Who: b.who, IsHop: b.isHop(), Counters: child.Counters, LastSecond: child.LastSecond(p.now)}
		for _, g := range child.Groups() {
			view.Groups = append(view.Groups, GroupView{Mark: markOf(child, g.ID()), Interest: g.Class.Interest,
				Consumers: g.Consumers(), Held: g.Held(), Full: g.Full(), Oldest: g.Oldest()})
		}
		for _, r := range p.readerViews(child) {
			view.Groups = append(view.Groups, GroupView{Mark: markOf(child, r.ID), Interest: wire.Interest{Topic: r.Topic, Filter: r.Filter},
				Consumers: r.Subscribers, Full: r.Full, Behind: r.Behind, Coherent: r.Coherent})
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
			if markOf(child, g.ID()) == mark {
				child.Hop().Router().Evict(g, model.Errorf(model.CodeKicked, "an admin has kicked this consumer, and its messages have gone back"))
				child.Hop().Wake()
				return true
			}
		}
		for _, r := range p.readerViews(child) {
			if markOf(child, r.ID) == mark {
				stream.Of(child.Hop()).Evict(child, r.ID, model.Errorf(model.CodeKicked, "an admin has kicked this subscriber"))
				return true
			}
		}
	}
	return false
}
