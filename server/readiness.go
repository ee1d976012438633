package server

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/loop"
)

// catchUpPatience is within the second that a kubelet gives a probe.
const catchUpPatience = 800 * time.Millisecond

type readiness struct {
	stopping atomic.Bool
	// caughtUp stays set. A node that falls behind later still serves, and to call it unready would only add to the trouble.
	caughtUp atomic.Bool
	// asking has the turn to ask the cluster, so that a crowd of probes makes one call at a time.
	asking chan struct{}
}

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if reason := s.unready(r.Context()); reason != "" {
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// unready says why the process should be given no clients, and why a rolling restart should not go on, or is empty.
func (s *Server) unready(ctx context.Context) string {
	up, all := s.uplinks.linksUp()
	switch {
	case s.readiness.stopping.Load():
		return errStopping.Text
	case !s.identity.Valid():
		return "the certificate is not valid now, so nobody can connect: check the clocks of this host and of the nodes"
	case !s.isNode():
		return s.routing.table.Load().trouble()
	case up == 0 && all > 0 && !s.leadsTopology():
		return "the node has no link to the others"
	case !s.hasCaughtUp(ctx):
		return "the node's copies have yet to catch up with their primaries"
	}
	return ""
}

func (s *Server) leadsTopology() (leading bool) {
	_ = s.topology.call(func(t *loop.Topology) { _, leading = t.State() })
	return leading
}

func (s *Server) hasCaughtUp(ctx context.Context) bool {
	r := &s.readiness
	if r.caughtUp.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	select {
	case r.asking <- struct{}{}:
		defer func() { <-r.asking }()
	case <-ctx.Done():
		return false
	}
	if !r.caughtUp.Load() {
		status, err := s.desk.Status(ctx)
		r.caughtUp.Store(err == nil && caughtUpIn(status, s.self.Name))
	}
	return r.caughtUp.Load()
}

func caughtUpIn(status client.Status, node string) bool {
	lagsIn := func(p client.PartitionStatus) bool {
		return slices.ContainsFunc(p.Copies, func(c client.CopyStatus) bool { return c.Node == node && !c.CaughtUp })
	}
	return len(status.Partitions) > 0 && slices.ContainsFunc(status.Nodes, func(n client.NodeStatus) bool { return n.Name == node }) &&
		!lagsIn(status.Topology) && !slices.ContainsFunc(status.Partitions, lagsIn)
}
