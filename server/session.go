package server

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/admin"
)

const (
	// maxCalls bounds the unanswered calls of one link.
	maxCalls     = 4096
	callPatience = 8 * time.Second
)

// session is a link that was dialled from below.
type session struct {
	server *Server
	link   *link.Link
	who    auth.Member
	caller admin.Caller
	ctx    context.Context
	expiry *time.Timer
	// level is the one that a node has shown.
	level model.Level
	// seat is the quota that the link has a place in, or nil.
	seat *quota
	// dismissed says that the link was ended with its token, or for the memory that it held.
	dismissed atomic.Bool

	mu sync.Mutex
	// channels is nil once the link has ended.
	channels map[wire.Channel]*channel
	loops    map[*partitionRunner]struct{}
	calls    int
}

func (s *Server) runSession(conn transport.Conn) {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	greeted, ok := s.quotas.greeting.Enter(cancel)
	if !ok {
		_ = s.atLimit(&s.quotas.ungreeted, "as many connections as --max-handshakes allows have yet to show a token")
		conn.Close()
		return
	}
	defer greeted()
	ss := &session{server: s, ctx: ctx, channels: map[wire.Channel]*channel{}, loops: map[*partitionRunner]struct{}{}}
	refusal, name := s.notServing.Load(), ""
	if refusal == nil {
		name = s.self.Name
	}
	memory := ss.linkMemory(conn)
	defer memory.Unsent.Close()
	l := link.Greeter{
		Name:   name,
		Memory: memory,
		Admit: func(l *link.Link, hello *wire.Hello) (link.Handler, error) {
			ss.link = l
			if refusal != nil {
				return nil, refusal
			}
			err := ss.admit(conn, hello)
			// atLimit has logged its own, which come in crowds.
			if err != nil && model.AsError(err).Code != model.CodeLimit {
				s.logger.Warn("refused a link", zap.String("from", conn.RemoteAddr()), zap.Error(err))
			}
			return ss.handle, err
		},
		Admitted: func(*link.Link) {
			greeted()
			s.sessions.add(ss)
		},
	}.Accept(conn)
	context.AfterFunc(ctx, l.Close)

	err := l.Wait()
	if errors.Is(err, wire.ErrMalformed) || model.Final(err) {
		s.logger.Warn("closed a link", zap.String("from", l.RemoteAddr()), zap.Error(err))
	}
	s.sessions.remove(ss)
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.release()
	// The consumers of a server that is stopping have not crashed.
	if s.life.Err() != nil {
		return
	}
	for r := range ss.loops {
		r.post(func() { r.core.ChildLost(l, l.Silence()) })
	}
}

func (ss *session) fromNode() bool { return ss.who.Node != 0 }

func (ss *session) handle(l *link.Link, frame wire.Frame) error {
	switch f := frame.(type) {
	case *wire.Open:
		return ss.open(f)
	case wire.ChannelFrame:
		ss.mu.Lock()
		var r *partitionRunner
		if c := ss.channels[f.On()]; c != nil && ss.screen(c, f) {
			r = c.loop
		}
		ss.mu.Unlock()
		if r != nil {
			r.post(func() { r.core.FromChild(l, f) })
		}
	case wire.PeerFrame:
		return ss.fromPeer(f)
	case *wire.Call:
		ss.answer(f)
	default:
		return wire.ErrMalformed
	}
	return nil
}

func (ss *session) fromPeer(f wire.PeerFrame) error {
	s, route := ss.server, f.Via()
	if !ss.fromNode() || !s.isNode() || route.From.Node() != model.NodeID(ss.who.Node) {
		return model.Errorf(model.CodeForbidden, "only a node may speak for its own copy of a partition")
	}
	if route.Partition == model.TopologyPartition {
		s.topology.post(func() { s.topology.core.Receive(f) })
	} else if r := s.partitions.find(route.Partition); r != nil {
		r.post(func() { r.core.Receive(f) })
	}
	return nil
}

func (ss *session) answer(call *wire.Call) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var refusal *model.Error
	if ss.calls >= maxCalls {
		refusal = model.Errorf(model.CodeUnavailable, "this link has %d calls unanswered", maxCalls)
	} else if !ss.fromNode() {
		refusal = call.Check()
	}
	if refusal != nil {
		ss.link.Send(&wire.Answer{ID: call.ID, Error: refusal})
		return
	}
	ss.calls++
	ss.server.running.Go(func() {
		ctx, cancel := context.WithTimeout(ss.ctx, callPatience)
		defer cancel()
		body, err := ss.answerWithinBudget(ctx, call)
		ss.link.Send(&wire.Answer{ID: call.ID, Body: body, Error: model.AsError(err)})
		ss.mu.Lock()
		defer ss.mu.Unlock()
		ss.calls--
	})
}
