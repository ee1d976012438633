package sim

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// observedChannel follows, from the frames alone, what each group on a session's channel to a stored queue holds.
// So the ledger hears of each dispatch by a primary, and of what a client held when its link was lost.
type observedChannel struct {
	session *session
	channel wire.Channel
	queue   *queue
	groups  []*observedGroup
	// removing has the reports whose removals the loop may have deferred. The router takes each out of its report as it applies it.
	removing []*wire.Report
}

type observedGroup struct {
	history.Group
	id wire.GroupID
	// given is the part of Held that was sent to it. The rest it has claimed, which the primary may deny.
	given wire.Ranges
}

// observedChannels lists the server's channels to a queue.
func (s *server) observedChannels(q *queue) []*observedChannel {
	return slices.DeleteFunc(slices.Clone(s.observed), func(t *observedChannel) bool { return t.queue != q })
}

func (ss *session) observedChannel(channel wire.Channel) *observedChannel {
	return find(ss.server.observed, func(t *observedChannel) bool { return t.session == ss && t.channel == channel })
}

// observe sees a frame from the child, just before the loop takes it.
func (ss *session) observe(frame wire.ChannelFrame) {
	t := ss.observedChannel(frame.On())
	if t == nil {
		return
	}
	switch f := frame.(type) {
	case *wire.Report:
		t.report(f)
	case *wire.Close:
		t.end()
	}
}

// observeSent sees a frame that is meant for the child, whether or not the link still works.
func (ss *session) observeSent(frame wire.Frame) {
	on, ok := frame.(wire.ChannelFrame)
	if !ok {
		return
	}
	s, t := ss.server, ss.observedChannel(on.On())
	if t == nil {
		if f, opened := frame.(*wire.Opened); opened && s.everyQueue[f.Queue.ID-1].ledger != nil {
			s.observed = append(s.observed, &observedChannel{session: ss, channel: f.Channel, queue: s.everyQueue[f.Queue.ID-1]})
		} else if f, late := frame.(*wire.Deliver); late {
			ss.observeLate(f)
		}
		return
	}
	switch f := frame.(type) {
	case *wire.Closed:
		t.end()
	case *wire.Deliver:
		for _, target := range f.Targets {
			t.deliver(t.group(target.Group), target)
		}
	case *wire.Recall:
		// A relay's child holds the messages until it has answered.
		if g := t.group(f.Group); g != nil && s.primary(t.queue) != nil {
			g.lose(f.Offsets)
		}
	case *wire.Confirm:
		for _, refusal := range f.Refusals {
			if s.primary(t.queue) != nil {
				t.remove(refusal.Group)
			}
		}
	}
}

// observeLoss is told that the link is lost, just before a partition's loop is.
func (ss *session) observeLoss(partition model.PartitionID) {
	for _, t := range slices.Clone(ss.server.observed) {
		if t.session != ss || t.queue.Partition != partition {
			continue
		}
		if ss.who.Role == auth.RoleClient {
			ss.crashed = append(ss.crashed, t)
			for _, g := range t.groups {
				t.mayBlame(g, g.Held)
				t.failed(g, wire.Settlement{Verdict: wire.Crash, Offsets: g.Held})
			}
		}
		t.end()
	}
}

// observeLate sees a delivery that a relay sends after the client's link was lost, before its loop has heard of the loss.
// The relay may blame those messages for the crash too.
func (ss *session) observeLate(f *wire.Deliver) {
	for _, t := range ss.crashed {
		for _, target := range f.Targets {
			if g := t.group(target.Group); g != nil && t.channel == f.Channel {
				t.mayBlame(g, target.Offsets)
			}
		}
	}
}

func (t *observedChannel) mayBlame(g *observedGroup, held wire.Ranges) {
	for offset := range held.Offsets {
		t.queue.era(g.Interest).Fails(offset, 0, history.Failure{Verdict: wire.Crash})
	}
}

func (t *observedChannel) end() {
	s := t.session.server
	s.observed = without(s.observed, t)
	if primary := s.primary(t.queue); primary != nil {
		primary.usedAt[t.queue.ID] = s.now
	}
}

func (t *observedChannel) group(id wire.GroupID) *observedGroup {
	return find(t.groups, func(g *observedGroup) bool { return g.id == id })
}

func (t *observedChannel) remove(id wire.GroupID) {
	t.groups = slices.DeleteFunc(t.groups, func(g *observedGroup) bool { return g.id == id })
}

func (g *observedGroup) lose(offsets wire.Ranges) {
	g.Held, g.given = g.Held.Subtract(offsets), g.given.Subtract(offsets)
}

func (t *observedChannel) report(f *wire.Report) {
	for _, added := range f.Added {
		t.groups = append(t.groups, &observedGroup{id: added.Group, Group: history.Group{Interest: added.Interest, Filter: filterOf(added.Interest)}})
	}
	for _, demand := range f.Demands {
		if g := t.group(demand.Group); g != nil {
			g.Attended = demand.Consumers > 0
		}
	}
	for _, s := range f.Settlements {
		if g := t.group(s.Group); g != nil {
			t.settle(g, s)
		}
	}
	for _, id := range f.Removed {
		t.remove(id)
	}
	t.removing = slices.DeleteFunc(append(t.removing, f), func(r *wire.Report) bool { return len(r.Removed) == 0 })
}

func (t *observedChannel) settle(g *observedGroup, s wire.Settlement) {
	switch s.Verdict {
	case wire.Try:
	case wire.Claim:
		for _, channel := range t.session.server.observedChannels(t.queue) {
			for _, other := range channel.groups {
				other.given = other.given.Subtract(s.Offsets)
			}
		}
		g.Held = g.Held.Union(s.Offsets)
	case wire.Release, wire.Reject, wire.Crash:
		t.failed(g, s)
		fallthrough
	default:
		g.lose(s.Offsets)
	}
}

func (t *observedChannel) failed(g *observedGroup, s wire.Settlement) {
	if primary := t.session.server.primary(t.queue); primary != nil && primary.judgedTerm() != 0 {
		s.Offsets = s.Offsets.Subtract(s.Offsets.Subtract(g.given))
		t.queue.ledger.Heard(primary.term, &g.Group, s)
	}
}

func (t *observedChannel) deliver(g *observedGroup, target wire.Target) {
	s := t.session.server
	if g == nil {
		// A relay that is behind with its events passes on a delivery that came before the removal, and then takes it back.
		deferred := slices.ContainsFunc(t.removing, func(r *wire.Report) bool { return slices.Contains(r.Removed, target.Group) })
		if !deferred || s.primary(t.queue) != nil {
			s.history.Report(breach, "%s sends %v to a group that has been removed or refused", s.name, target.Offsets)
		}
		return
	}
	if primary := s.primary(t.queue); primary != nil {
		dispatch := history.Dispatch{Term: primary.judgedTerm(), Now: s.partition(t.queue.Partition).loop.Primary().Time().UnixNano(), Stamp: target.Stamp, To: &g.Group}
		for _, channel := range s.observedChannels(t.queue) {
			for _, other := range channel.groups {
				dispatch.Groups = append(dispatch.Groups, &other.Group)
			}
		}
		for dispatch.Offset = range target.Offsets.Offsets {
			t.queue.ledger.Dispatched(dispatch)
		}
	}
	g.Held, g.given = g.Held.Union(target.Offsets), g.given.Union(target.Offsets)
}
