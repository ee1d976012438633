package sim

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

// session is a link that was dialled from below.
type session struct {
	server   *server
	end      *end
	who      auth.Member
	channels map[wire.Channel]*runnerOf[*loop.Partition]
	// crashed has a client's observed channels once its link is lost. A loop may still be busy with what came before the loss.
	crashed []*observedChannel
}

// accept returns the dialler's end of a new link.
func (s *server) accept(from *process, who auth.Member, timeout time.Duration) *end {
	near, far := connect(from, s.process, timeout)
	ss := &session{server: s, end: far, who: who, channels: map[wire.Channel]*runnerOf[*loop.Partition]{}}
	far.handle, far.lost, far.observe = ss.handle, ss.lost, ss.observeSent
	s.sessions = append(s.sessions, ss)
	ss.tell(s.view)
	if who.Role == auth.RoleNode {
		s.linkTo(model.Node{ID: model.NodeID(who.Node), Addr: who.Name})
	}
	return near
}

func (ss *session) tell(view *model.View) {
	if ss.who.Role == auth.RoleProxy {
		ss.end.Send((*wire.View)(view))
	} else if ss.who.Role == auth.RoleNode && view.Former(model.NodeID(ss.who.Node)) {
		ss.end.close(0)
	}
}

func (ss *session) handle(frame wire.Frame) {
	s := ss.server
	switch f := frame.(type) {
	case *wire.Open:
		q := s.queueNamed(f.Queue)
		p := s.partition(q.Partition)
		ss.channels[f.Channel] = p
		p.post(func() { p.loop.Attach(ss.end, ss.who, f.Channel, q.Queue) })
	case wire.ChannelFrame:
		if p := ss.channels[f.On()]; p != nil {
			p.post(func() {
				ss.observe(f)
				p.loop.FromChild(ss.end, f)
			})
		}
		if _, closing := f.(*wire.Close); closing {
			delete(ss.channels, f.On())
		}
	case wire.PeerFrame:
		r := s.runner(f.Via().Partition)
		r.post(func() { r.core.Receive(f) })
	}
}

func (ss *session) lost(silence time.Duration) {
	s := ss.server
	s.sessions = without(s.sessions, ss)
	for _, p := range s.partitions {
		p.post(func() {
			ss.observeLoss(p.loop.Partition)
			p.loop.ChildLost(ss.end, silence)
		})
	}
}
