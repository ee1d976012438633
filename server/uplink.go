package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

// hopTimeout is the silence after which nodes and proxies give a link between them up.
const hopTimeout = 2500 * time.Millisecond

// uplink is one link that is dialled again whenever it ends.
type uplink struct {
	// node is 0 for an --upstream.
	node model.NodeID
	addr atomic.Pointer[string]
	// listed is the node's address in the last view. The mutex of the uplinks guards it.
	listed string
	// founding is that of the far end, and nil while that does not answer.
	founding atomic.Pointer[model.Founding]
	// tried is set once an attempt has ended.
	tried atomic.Bool
	// clock is the far end's, or nil.
	clock atomic.Pointer[clockReading]
	// link is nil while it is down.
	link atomic.Pointer[link.Link]
	// reach is what the far end has said of its own links. It is nil until the link's first Reach or View.
	reach atomic.Pointer[wire.Reach]
	stop  context.CancelFunc
	// retry cuts the pause between attempts short.
	retry chan struct{}
}

// startUplink takes any node or proxy at the address if the ID is 0.
func (s *Server) startUplink(to model.Node) *uplink {
	ctx, stop := context.WithCancel(s.life)
	u := &uplink{node: to.ID, listed: to.Addr, stop: stop, retry: make(chan struct{}, 1)}
	u.addr.Store(&to.Addr)
	dialer := link.Dialer{
		Addrs: func() []string { return s.addrsOf(u) }, DialFunc: s.config.dial,
		TLS:    auth.ClientTLS(s.identity.Trust().Fingerprint(), s.identity),
		Hello:  wire.Hello{Name: s.self.Name, Addr: s.self.Addr, Timeout: hopTimeout},
		Handle: func(l *link.Link, frame wire.Frame) error { return s.fromParent(u, l, frame) },
		Memory: link.Memory{Budget: s.budget},
		Expect: func(addr string, peer auth.Member) error { return s.expect(u, addr, peer) },
	}
	if s.isNode() {
		dialer.Hello.Level = model.LatestLevel
	} else {
		// A proxy is a member for as long as its token is good.
		dialer.Hello.Token = s.config.Join
	}
	s.running.Go(func() { s.keepLinked(ctx, u, &dialer) })
	return u
}

// addrsOf adds the view's address, which may have come while the link to the last one still seemed to be up.
func (s *Server) addrsOf(u *uplink) []string {
	addrs := []string{*u.addr.Load()}
	if node, known := s.view.Load().Node(u.node); known && node.Addr != addrs[0] {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// expect refuses any but the wanted node. Another one gets a link of its own, at this address: it may have moved here.
// If it was restored, that is how a proxy gets its view, and how a node hears that it is no longer a member.
func (s *Server) expect(u *uplink, addr string, peer auth.Member) error {
	found := model.NodeID(peer.Node)
	if founding := model.Founding(peer.Founding); found != 0 && founding != s.founding() {
		return s.meetFounding(u, founding)
	}
	if u.node == 0 || found == u.node {
		u.founding.Store(new(s.founding()))
		return nil
	}
	s.foundNode(found, addr)
	return fmt.Errorf("%s %s is there now", peer.Role, peer.Name)
}

func (s *Server) keepLinked(ctx context.Context, u *uplink, dialer *link.Dialer) {
	var backoff link.Backoff
	for complained := ""; ctx.Err() == nil; {
		dialer.Hello.BatchCacheBytes = s.batchCacheBytes()
		l, err := dialer.Dial(ctx)
		if err == nil {
			since := time.Now()
			err, complained = s.useUplink(ctx, u, l), ""
			if time.Since(since) > time.Second {
				backoff = link.Backoff{}
			}
		}
		u.reach.Store(nil)
		u.tried.Store(true)
		if !errors.Is(err, errOtherFounding) {
			u.founding.Store(nil)
		}
		if s.isNode() && model.AsError(err).Code == model.CodeForbidden {
			s.fail(err)
		}
		if !s.isNode() && model.AsError(err).Code == model.CodeUnauthorized {
			s.fail(model.Errorf(model.CodeUnauthorized, "--join: %v", err))
		}
		if ctx.Err() == nil && (complained == "" || model.Final(err) && complained != err.Error()) {
			complained = err.Error()
			s.logger.Warn("no link", zap.String("to", *u.addr.Load()), zap.Error(err))
		}
		select {
		case <-time.After(backoff.Next()):
		case <-u.retry:
		case <-ctx.Done():
		}
	}
}

func (s *Server) useUplink(ctx context.Context, u *uplink, l *link.Link) error {
	defer context.AfterFunc(ctx, l.Close)()
	s.logger.Info("linked", zap.String("to", *u.addr.Load()), zap.String("transport", l.Transport()))
	u.link.Store(l)
	s.routing.refresh()
	linked, unlinked := context.WithCancel(ctx)
	defer unlinked()
	s.running.Go(func() { s.keepReadingClock(linked, u, l) })
	err := l.Wait()
	u.link.Store(nil)
	s.routing.refresh()
	// Only the side that dialled can tell that a process is gone. What was routed through it need not wait for a timeout.
	if errors.Is(err, link.ErrGone) {
		s.sessions.closeFrom(u.node, err)
	}
	s.leaveParent(l, fmt.Sprintf("%s lost its way to the primary: %s", s.self.Name, l.Ending()))
	return err
}

// leaveParent ends the channels that relays have on a link.
func (s *Server) leaveParent(l *link.Link, reason string) {
	for _, r := range s.partitions.all() {
		r.post(func() { r.core.ParentLost(l, reason) })
	}
}

func (s *Server) fromParent(u *uplink, l *link.Link, frame wire.Frame) error {
	if opened, ok := frame.(*wire.Opened); ok {
		frame = s.screenOpened(opened)
	}
	switch f := frame.(type) {
	case wire.ChannelFrame:
		if r := s.partitions.find(loop.PartitionOf(f.On())); r != nil {
			passDown(r, l, f)
		}
	case *wire.Reach:
		u.reach.Store(f)
		s.routing.refresh()
	case *wire.View:
		// A proxy would have sent its Reach by now.
		if u.reach.CompareAndSwap(nil, &wire.Reach{}) {
			s.routing.refresh()
		}
		if !s.isNode() {
			return s.takeView(u, (*model.View)(f))
		}
	case *wire.Call:
		s.running.Go(func() {
			body, err := s.desk.AnswerParent(s.life, f)
			l.Send(&wire.Answer{ID: f.ID, Body: body, Error: model.AsError(err)})
		})
	}
	return nil
}
