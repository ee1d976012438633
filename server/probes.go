package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/metrics"
	"github.com/ramify-mq/ramify/server/process"
)

func (h *httpListener) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if reason := h.server.whyUnready(r.Context()); reason != "" {
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// whyUnready says why the process should be given no clients, and why a rolling restart should not go on, or is empty.
func (s *Server) whyUnready(ctx context.Context) string {
	switch {
	case s.stopping.Load():
		return process.ErrStopping.Text
	case !s.proc.Identity.Valid():
		return "the certificate is not valid now, so nobody can connect: check the clocks of this host and of the nodes"
	}
	return s.role.unready(ctx)
}

// snapshot gathers the metrics of all parts.
func (s *Server) snapshot() *metrics.Snapshot {
	m := &metrics.Snapshot{Name: s.Name(), Role: string(s.proc.Identity.Member().Role), Ready: s.whyUnready(s.proc.Context()) == "",
		Traffic: tally.Book{}, Connections: map[metrics.Connection]int{}, HTTPConnections: s.http.web.Connections(), Memory: s.budget,
		Expiries: map[string]time.Time{"cluster": s.proc.Identity.Expires()}}
	s.ingress.Links(func(role auth.Role, kind string) {
		m.Connections[metrics.Connection{Role: string(role), Transport: kind}]++
	})
	m.UplinksUp, m.Uplinks = s.mesh.Count()
	if s.userCertificate != nil {
		if leaf := s.userCertificate.Current().Leaf; leaf != nil {
			m.Expiries["http"] = leaf.NotAfter
		}
	}
	if s.redis != nil {
		m.Redis = s.redis.Counts()
	}
	s.role.measure(m)
	m.AddLoops(s.loops, s.proc.View())
	return m
}
