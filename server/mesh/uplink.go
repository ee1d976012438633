package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/renewal"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
)

// HopTimeout is the silence after which nodes and proxies give up a link between them.
const HopTimeout = 2500 * time.Millisecond

// uplink is one link, which is dialled again whenever it ends.
type uplink struct {
	mesh *Mesh
	// node is 0 for an --upstream, where any node or proxy may answer.
	node model.NodeID
	addr atomic.Pointer[string]
	// listed is the node's address in the last view. The mutex of the mesh guards it.
	listed string
	// founding is that of the far end, and nil while that does not answer.
	founding atomic.Pointer[model.Founding]
	// name is that of the far end which last answered, or nil.
	name atomic.Pointer[string]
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
	retry      process.Signal
	tokenEnded renewal.Notice
}

func (m *Mesh) startUplink(to model.Node) *uplink {
	ctx, stop := context.WithCancel(m.proc.Context())
	u := &uplink{mesh: m, node: to.ID, listed: to.Addr, stop: stop, retry: process.NewSignal(), tokenEnded: renewal.NewNotice()}
	u.addr.Store(&to.Addr)
	dialer := link.Dialer{
		Addrs: u.addrs, DialFunc: m.config.Dial, TLS: m.clientTLS(), Expect: u.expect, Handle: u.handle,
		Hello:  wire.Hello{Name: m.proc.Self.Name, Addr: m.proc.Self.Addr, Timeout: HopTimeout},
		Memory: link.Memory{Budget: m.config.Budget},
	}
	if m.proc.IsNode() {
		dialer.Hello.Level = model.LatestLevel
	}
	m.proc.Go(func() { u.keepLinked(ctx, &dialer) })
	return u
}

func (m *Mesh) clientTLS() *tls.Config {
	return auth.ClientTLS(m.proc.Trust().Fingerprint(), m.proc.Identity)
}

// batchCacheBytes shares a quarter of the budget among the partitions whose parents may have this process keep messages.
func (m *Mesh) batchCacheBytes() int {
	return int(m.config.Budget.Limit()/4) / max(len(m.proc.View().Partitions)-1, runner.UsualCopies)
}

// addrs adds the view's address, which may have come while the link to the last one still seemed to be up.
func (u *uplink) addrs() []string {
	addrs := []string{*u.addr.Load()}
	if node, known := u.mesh.proc.View().Node(u.node); known && node.Addr != addrs[0] {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// expect refuses any but the wanted node. Another one gets a link of its own, at this address: it may have moved here.
// If it was restored, that is how a proxy gets its view, and how a node hears that it is no longer a member.
func (u *uplink) expect(addr string, peer auth.Member) error {
	found, own := model.NodeID(peer.Node), u.mesh.proc.Founding()
	if founding := model.Founding(peer.Founding); found != 0 && founding != own {
		return u.mesh.meetFounding(u, founding)
	}
	if u.node == 0 || found == u.node {
		u.founding.Store(&own)
		u.name.Store(&peer.Name)
		return nil
	}
	u.mesh.found(found, addr)
	return fmt.Errorf("%s %s is there now", peer.Role, peer.Name)
}

func (u *uplink) keepLinked(ctx context.Context, dialer *link.Dialer) {
	var backoff link.Backoff
	for logged := ""; ctx.Err() == nil; {
		dialer.Hello.BatchCacheBytes = u.mesh.batchCacheBytes()
		l, token, err := u.dial(ctx, dialer)
		if err == nil {
			since := time.Now()
			logged = ""
			err = u.use(ctx, l, token)
			if time.Since(since) > time.Second {
				backoff = link.Backoff{}
			}
		}
		u.ended(err)
		if ctx.Err() == nil && (logged == "" || model.Final(err) && logged != err.Error()) {
			logged = err.Error()
			u.mesh.proc.Logger.Warn("no link", zap.String("to", *u.addr.Load()), zap.Error(err))
		}
		select {
		case <-time.After(backoff.Next()):
		case <-u.retry:
		case <-ctx.Done():
		}
	}
}

// ended forgets what the far end had said. It stops the process if the cluster has refused it for good.
func (u *uplink) ended(err error) {
	u.reach.Store(nil)
	u.tried.Store(true)
	if !errors.Is(err, process.ErrOtherFounding) {
		u.founding.Store(nil)
	}
	switch proc, code := u.mesh.proc, model.AsError(err).Code; {
	case proc.IsNode() && code == model.CodeForbidden:
		proc.Fail(err)
	case !proc.IsNode() && code == model.CodeUnauthorized:
		proc.Fail(model.Errorf(model.CodeUnauthorized, "--join: %v", err))
	}
}

// use offers a link to the rest of the process until it ends, and returns why it did.
func (u *uplink) use(ctx context.Context, l *link.Link, token renewal.Token) error {
	defer context.AfterFunc(ctx, l.Close)()
	m := u.mesh
	m.proc.Logger.Info("linked", zap.String("to", *u.addr.Load()), zap.String("transport", l.Transport()))
	u.link.Store(l)
	m.routesChanged.Raise()
	linked, unlinked := context.WithCancel(ctx)
	defer unlinked()
	m.proc.Go(func() { u.keepReadingClock(linked, l) })
	if m.ProxyTokens != nil {
		m.proc.Go(func() { u.keepRenewing(linked, l, token) })
	}
	err := l.Wait()
	u.link.Store(nil)
	m.routesChanged.Raise()
	// Only the side that dialled can tell that a process is gone. What was routed through it need not wait for a timeout.
	if errors.Is(err, link.ErrGone) {
		m.Children.CloseFrom(u.node, err)
	}
	m.leaveParent(l, fmt.Sprintf("%s lost its way to the primary: %s", m.proc.Self.Name, l.Ending()))
	return err
}

// leaveParent ends the channels that relays have on a link.
func (m *Mesh) leaveParent(l *link.Link, reason string) {
	for _, r := range m.config.Loops.All() {
		r.Post(func() { r.Core.ParentLost(l, reason) })
	}
}

func (u *uplink) handle(l *link.Link, frame wire.Frame) error {
	m := u.mesh
	if opened, ok := frame.(*wire.Opened); ok && !m.proc.IsNode() {
		frame = screenOpened(opened, m.Reach())
	}
	switch f := frame.(type) {
	case wire.ChannelFrame:
		if r := m.config.Loops.Find(loop.PartitionOf(f.On())); r != nil {
			passDown(r, l, f)
		}
	case *wire.Reach:
		u.reach.Store(f)
		m.routesChanged.Raise()
	case *wire.View:
		// A proxy would have sent its Reach by now, so a far end that has not is a node.
		if u.reach.CompareAndSwap(nil, &wire.Reach{}) {
			m.routesChanged.Raise()
		}
		if !m.proc.IsNode() {
			return m.takeView(u, (*model.View)(f))
		}
	case *wire.Call:
		if u.tokenEnded.Take(f) {
			return nil
		}
		m.proc.Go(func() {
			body, err := m.Answer(m.proc.Context(), f)
			l.Send(&wire.Answer{ID: f.ID, Body: body, Error: model.AsError(err)})
		})
	}
	return nil
}

// passDown gives a parent's frame to its loop. It waits until a large one has been taken, since an inbox counts only events.
func passDown(r *runner.Partition, l *link.Link, f wire.ChannelFrame) {
	if parcel, _, _ := wire.PayloadOf(f); parcel.Memory() > budget.Small {
		_ = r.Call(func(p *loop.Partition) { p.FromParent(l, f) })
		return
	}
	r.Post(func() { r.Core.FromParent(l, f) })
}
