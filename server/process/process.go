// Package process holds the little that all parts of a node or a proxy share: who it is, its goroutines,
// its latest view of the cluster, and whether it admits anybody yet. Start with Process.
package process

import (
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// These answer whoever comes too early or too late.
var (
	ErrStarting = model.Errorf(model.CodeUnavailable, "the server is starting")
	ErrStopping = model.Errorf(model.CodeUnavailable, "the server is stopping")
)

// Process is one node or proxy. Its exported fields are filled in while it starts, and never change once its Gate is open.
type Process struct {
	Group
	Views
	Gate   Gate
	Logger *zap.Logger
	// Self has the ID 0 on a proxy.
	Self     model.Node
	Identity *auth.Identity
	// Authority signs tokens and certificates. A proxy has none.
	Authority *auth.Authority
	// Clock gives the time that tokens and certificates are judged by.
	Clock func() Clock
}

// Clock is a reading of the time, with how far other hosts agree with it.
type Clock struct {
	// Now is the host's own time, unless two other clocks overrule that. Backed says that three or more have had a say.
	Now    time.Time
	Backed bool
	// Earliest is Now or, if it is earlier, the only other clock. What cannot be undone goes by it.
	Earliest time.Time
	// Checked is false just after a start, while no other clock has been heard.
	Checked bool
}

// New makes a process that has an empty view, and admits nobody.
func New(logger *zap.Logger) *Process {
	p := &Process{Logger: logger}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.failed = make(chan error, 1)
	p.changed = NewSignal()
	p.latest.Store(&model.View{})
	p.Gate.Refuse(ErrStarting)
	return p
}

// IsNode is false for a proxy.
func (p *Process) IsNode() bool { return p.Self.ID != 0 }

// Trust verifies what the cluster has signed.
func (p *Process) Trust() *auth.Trust { return p.Identity.Trust() }

// Now is that of Clock.
func (p *Process) Now() time.Time { return p.Clock().Now }

// Founding tells apart clusters that were founded with the same key. A node keeps its own for life, and a proxy follows its parents.
func (p *Process) Founding() model.Founding {
	if p.IsNode() {
		return model.Founding(p.Identity.Member().Founding)
	}
	return p.View().Founding
}

// Authenticate returns the holder of a token, if the cluster signed it and it is neither expired nor revoked.
func (p *Process) Authenticate(text string) (auth.Caller, error) {
	clock := p.Clock()
	token, err := p.Trust().Verify(text, clock.Now)
	if errors.Is(err, auth.ErrTokenExpired) && !clock.Checked {
		return auth.Caller{}, p.ErrClockUnchecked()
	}
	if err != nil {
		return auth.Caller{}, &model.Error{Code: model.CodeUnauthorized, Text: err.Error()}
	}
	caller := auth.HolderOf(token, text)
	return caller, caller.EndedIn(p.View())
}

// AuthenticateAtDoor is Authenticate for a token that came by a door, and so may also be an end user's.
func (p *Process) AuthenticateAtDoor(text string) (auth.Caller, error) {
	if _, err := auth.ParseToken(text); !errors.Is(err, auth.ErrTokenOfUser) {
		return p.Authenticate(text)
	}
	view, clock := p.View(), p.Clock()
	if view.Version == 0 {
		return auth.Caller{}, p.ErrNoView()
	}
	caller, err := auth.VerifyUser(view, text, clock.Now)
	if errors.Is(err, auth.ErrTokenExpired) && !clock.Checked {
		return auth.Caller{}, p.ErrClockUnchecked()
	}
	return caller, err
}

// ErrClockUnchecked puts off what depends on the time while Clock is not Checked.
func (p *Process) ErrClockUnchecked() error {
	return model.Errorf(model.CodeUnavailable, "%s has just started, and has yet to compare its clock with another's", p.Self.Name)
}

// ErrNoView puts off what depends on the view while that is empty.
func (p *Process) ErrNoView() error {
	return model.Errorf(model.CodeUnavailable, "node %s has not yet heard from the cluster", p.Self.Name)
}

// ErrOtherFounding refuses a link between two foundings of a cluster.
var ErrOtherFounding = model.Errorf(model.CodeConflict,
	"the two ends belong to different foundings of the cluster: stop the node that is left over from the former one, and empty its data directory")

// ErrFormerMember refuses, and stops, a node that has been removed.
func ErrFormerMember(name string) error {
	return model.Errorf(model.CodeForbidden, "node %s is no longer a member of its cluster: to use it again, empty its data directory and join", name)
}

// Views keeps the latest view of the cluster. A node gets views from its copy of the topology, and a proxy from its parents.
type Views struct {
	latest  atomic.Pointer[model.View]
	changed Signal
}

// View is never nil, and must not be changed.
func (v *Views) View() *model.View { return v.latest.Load() }

// ViewChanged is raised after each new view.
func (v *Views) ViewChanged() Signal { return v.changed }

// Publish takes a view, unless a later one is known.
func (v *Views) Publish(view *model.View) {
	for known := v.View(); view.After(known); known = v.View() {
		if v.latest.CompareAndSwap(known, view) {
			v.changed.Raise()
		}
	}
}

// ReplaceView takes the view of another founding, whose versions cannot be compared. The caller raises ViewChanged.
func (v *Views) ReplaceView(view *model.View) { v.latest.Store(view) }

// Gate says how far a process has got with starting. It listens before it has an identity, since it needs its address to get one.
type Gate struct {
	tls      atomic.Pointer[tls.Config]
	refusal  atomic.Pointer[model.Error]
	openedAt atomic.Pointer[time.Time]
}

// Show has handshakes use an identity from now on.
func (g *Gate) Show(identity *auth.Identity) { g.tls.Store(auth.ServerTLS(identity)) }

// TLS is nil until there is an identity to show.
func (g *Gate) TLS() *tls.Config { return g.tls.Load() }

// Refuse sets the answer to everybody who connects.
func (g *Gate) Refuse(reason *model.Error) { g.refusal.Store(reason) }

// Refusal is nil once the gate is open.
func (g *Gate) Refusal() *model.Error { return g.refusal.Load() }

// Open starts to admit connections.
func (g *Gate) Open(identity *auth.Identity) {
	g.openedAt.Store(new(time.Now()))
	g.Show(identity)
	g.refusal.Store(nil)
}

// OpenFor is the time since Open, or 0 before it.
func (g *Gate) OpenFor() time.Duration {
	if at := g.openedAt.Load(); at != nil {
		return time.Since(*at)
	}
	return 0
}
