package process

import (
	"crypto/tls"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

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
