package loop

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// branch is a link from below, together with the identity of the process at its far end.
type branch struct {
	Link
	*routing.Branch
	who  auth.Member
	post func(func())

	pacer   *pacer
	waiting bool
	// serial and since distinguish the branch from every other that the process has had, even before a restart.
	serial uint64
	since  time.Time
}

// WhenDrained brings the link's notice into the loop.
func (b *branch) WhenDrained(notify func()) { b.Link.WhenDrained(func() { b.post(notify) }) }

func (b *branch) isHop() bool { return b.who.Role == auth.RoleNode || b.who.Role == auth.RoleProxy }

// Attach opens a child's channel to a queue.
func (p *Partition) Attach(link Link, who auth.Member, channel wire.Channel, queue model.Queue) {
	if p.primary != nil && p.primary.Deleting(queue.ID) {
		link.Send(&wire.Closed{Channel: channel, Error: model.Errorf(model.CodeUnavailable, "queue %s has just been removed", queue.Name)})
		return
	}
	if p.takesNoProducers(queue) {
		link.Send(&wire.Closed{Channel: channel, Error: errBroadcastsStopped})
		return
	}
	b := p.branches[link]
	if b == nil {
		p.lastBranch++
		b = &branch{Link: link, who: who, post: p.Post, pacer: &p.pacer, serial: p.lastBranch, since: p.now}
		b.Branch = routing.NewBranch(b, p.credit)
		b.Branch.Memory = link.Memory()
		b.Branch.BatchCacheBytes = link.BatchCacheBytes()
		b.Branch.DropBacklog = link.DropBacklog()
		b.Post = p.Post
		if who.Role == auth.RoleNode {
			b.HasEntry = func(index uint64) bool {
				return p.primary != nil && p.member.HasBeenSent(model.NodeID(who.Node), index)
			}
		}
		p.branches[link] = b
	}
	s := p.hops.byQueue[queue.ID]
	if s == nil {
		s = p.hops.add(queue.ID)
		s.mode = queue.Domain.Mode
		if p.primary != nil {
			p.hops.spend(func() { s.hop = p.primary.Open(queue, s) })
		} else {
			s.hop = proxy.NewRelay(queue, s, (*uplinks)(p), (*uplinks)(p), p.caches, p.Memory)
		}
	}
	child := s.hop.Router().Attach(b.Branch, channel)
	child.Slot = s
	child.Traffic = p.traffic.Of(queue.Domain.Name)
	child.Client = !b.isHop()
	child.Name = who.Name
	s.hop.Attached(child)
	s.Wake()
}

// FromChild takes a frame of a child's channel. One that breaks the protocol costs the child its link.
func (p *Partition) FromChild(link Link, frame wire.ChannelFrame) {
	b := p.branches[link]
	if b == nil {
		return
	}
	child := b.Child(frame.On())
	if child == nil {
		return
	}
	var err error
	switch f := frame.(type) {
	case *wire.Ask:
		err = child.Ask(f)
	case *wire.Put:
		var ticket routing.Ticket
		if ticket, err = child.Admit(f); err == nil {
			p.hops.spend(func() { err = child.Hop().Put(p.now, f, ticket) })
		}
	case *wire.Report:
		err = b.report(child, f)
	case *wire.Follow, *wire.Pull, *wire.AwaitApplied:
		err = b.toReaders(child, frame)
	case *wire.PutsStopped:
		child.StoppedPuts()
		child.Hop().Wake()
	case *wire.Close:
		b.detach(child, wire.Return, 0, !f.Dismissed)
	default:
		err = wire.ErrMalformed
	}
	if err != nil {
		link.Fail(err)
	}
}

// RefusePut takes the place of FromChild for a put that must go no further.
func (p *Partition) RefusePut(link Link, put *wire.Put, reason *model.Error) {
	b := p.branches[link]
	if b == nil || b.Child(put.Channel) == nil {
		return
	}
	if err := b.Child(put.Channel).Refuse(put, reason); err != nil {
		link.Fail(err)
	}
}

// maxDeferredItems bounds the items of reports that wait at one hop.
const maxDeferredItems = 1 << 22

var errTooManyDeferred = model.Errorf(model.CodeUnavailable, "consumers come and go faster than the queue can follow")

// report gives a child's report to its hop's router.
func (b *branch) report(child *routing.Child, report *wire.Report) error {
	if scheduleOf(child).mode.Followed() {
		return wire.ErrMalformed
	}
	items := len(report.Added) + len(report.Demands) + len(report.Settlements) + len(report.Removed)
	return b.inOrder(child, items, func() (bool, error) { return child.Hop().Router().Apply(child, report) })
}

// toReaders gives a frame to the hop of a stream or a state queue.
func (b *branch) toReaders(child *routing.Child, frame wire.ChannelFrame) error {
	hop := stream.Of(child.Hop())
	if hop == nil {
		return wire.ErrMalformed
	}
	items := 0
	if f, ok := frame.(*wire.Follow); ok {
		items = len(f.Added) + len(f.States) + len(f.Removed)
	}
	return b.inOrder(child, items, func() (bool, error) { return hop.FromChild(child, frame) })
}

// inOrder applies a child's frame after those that wait at its hop. It fails if too much waits there.
func (b *branch) inOrder(child *routing.Child, items int, apply func() (done bool, err error)) error {
	s, hop := scheduleOf(child), child.Hop()
	items++
	if s.deferredItems+items > maxDeferredItems && len(s.deferred) > 0 {
		return errTooManyDeferred
	}
	s.deferredItems += items
	s.inOrder(func() bool {
		done, err := apply()
		if err != nil {
			b.Fail(err)
		}
		if done {
			s.deferredItems -= items
			hop.Wake()
		}
		return done
	})
	return nil
}

// ChildLost ends the channels of a link that has been silent for so long, and is gone.
func (p *Partition) ChildLost(link Link, silence time.Duration) {
	if b := p.branches[link]; b != nil {
		for _, child := range b.Children() {
			b.detach(child, wire.Crash, silence, false)
		}
		delete(p.branches, link)
	}
}

// detach ends a child's channel. If the child is a client, its messages get the verdict given. If it is a hop, they are
// stranded instead: its consumers are not to blame, and may come back by another path to claim them.
// byChild says that the child has closed the channel itself.
func (b *branch) detach(child *routing.Child, clients wire.Verdict, silence time.Duration, byChild bool) {
	verdict := clients
	if b.isHop() {
		verdict = wire.Strand
	}
	hop := child.Hop()
	detach := hop.Router().Detach(child, verdict, silence)
	scheduleOf(child).inOrder(func() bool {
		if readers := stream.Of(hop); readers != nil && !readers.Detach(child, byChild && child.Client) {
			return false
		}
		done := detach()
		if done {
			hop.Wake()
		}
		return done
	})
}

func scheduleOf(child *routing.Child) *scheduledHop { return child.Slot.(*scheduledHop) }
