package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/auth"
	"github.com/ramify-mq/ramify/internal/link"
	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
)

// hopTimeout is the silence after which nodes and proxies give a link between them up.
const hopTimeout = 2500 * time.Millisecond

// uplink is one link that is dialled again whenever it ends.
type uplink struct {
	// node is 0 for an --upstream.
	node wire.NodeID
	addr atomic.Pointer[string]
	// link is nil while it is down.
	link atomic.Pointer[link.Link]
	stop context.CancelFunc
	// retry cuts the pause between attempts short.
	retry chan struct{}
}

// startUplink takes any node or proxy at the address if the ID is 0.
func (s *Server) startUplink(to wire.Node) *uplink {
	ctx, stop := context.WithCancel(s.life)
	u := &uplink{node: to.ID, stop: stop, retry: make(chan struct{}, 1)}
	u.addr.Store(&to.Addr)
	dialer := link.Dialer{
		Addrs: func() []string { return s.addrsOf(u) }, DialFunc: s.config.dial,
		TLS:    auth.ClientTLS(s.identity.Trust().Fingerprint(), s.identity),
		Hello:  wire.Hello{Name: s.self.Name, Addr: s.self.Addr, Timeout: hopTimeout},
		Handle: s.fromParent,
		Expect: func(addr string, peer auth.Member) error { return s.expect(to.ID, addr, peer) },
	}
	if s.isNode() {
		dialer.Hello.Level = wire.LatestLevel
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

// expect refuses any but the wanted node. One that is newer than the view gets a link of its own: if it was restored,
// that is how a proxy gets its view, and how a node hears that it is no longer a member.
func (s *Server) expect(want wire.NodeID, addr string, peer auth.Member) error {
	found := wire.NodeID(peer.Node)
	if want == 0 || found == want {
		return nil
	}
	if found > s.view.Load().LastNode {
		s.linkToNode(wire.Node{ID: found, Addr: addr}, false)
	}
	return fmt.Errorf("%s %s is there now", peer.Role, peer.Name)
}

func (s *Server) keepLinked(ctx context.Context, u *uplink, dialer *link.Dialer) {
	var backoff link.Backoff
	for complained := ""; ctx.Err() == nil; {
		l, err := dialer.Dial(ctx)
		if err == nil {
			since := time.Now()
			err, complained = s.useUplink(ctx, u, l), ""
			if time.Since(since) > time.Second {
				backoff = link.Backoff{}
			}
		}
		if s.isNode() && wire.AsError(err).Code == wire.CodeForbidden {
			s.fail(err)
		}
		if !s.isNode() && wire.AsError(err).Code == wire.CodeUnauthorized {
			s.fail(wire.Errorf(wire.CodeUnauthorized, "--join: %v", err))
		}
		if ctx.Err() == nil && (complained == "" || wire.Final(err) && complained != err.Error()) {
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
	err := l.Wait()
	u.link.Store(nil)
	// Only the side that dialled can tell that a process is gone. What was routed through it need not wait for a timeout.
	if errors.Is(err, link.ErrGone) {
		s.sessions.closeFrom(u.node, err)
	}
	reason := fmt.Sprintf("the link from %s to %s ended: %v", s.self.Name, *u.addr.Load(), err)
	for _, r := range s.partitions.all() {
		r.post(func() { r.core.ParentLost(l, reason) })
	}
	return err
}

func (s *Server) fromParent(l *link.Link, frame wire.Frame) error {
	switch f := frame.(type) {
	case wire.ChannelFrame:
		if r := s.partitions.find(loop.PartitionOf(f.On())); r != nil {
			r.post(func() { r.core.FromParent(l, f) })
		}
	case *wire.View:
		if !s.isNode() {
			s.publish(f)
		}
	case *wire.Call:
		s.running.Go(func() {
			body, err := s.desk.AnswerParent(s.life, f)
			l.Send(&wire.Answer{ID: f.ID, Body: body, Error: wire.AsError(err)})
		})
	}
	return nil
}
