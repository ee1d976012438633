package admin

import (
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/client"
)

// catchUpPatience is within the second that a kubelet gives a probe.
const catchUpPatience = 800 * time.Millisecond

// HasCaughtUp reports whether all this node's copies have caught up since it started. Once true it stays so:
// a node that falls behind later still serves, and to call it unready would only add to the trouble.
func (s *healthService) HasCaughtUp(ctx context.Context) bool {
	if s.caughtUp.Load() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	select {
	case s.probing <- struct{}{}:
		defer func() { <-s.probing }()
	case <-ctx.Done():
		return false
	}
	if !s.caughtUp.Load() {
		status, err := s.Status(ctx)
		s.caughtUp.Store(err == nil && caughtUpIn(status, s.proc.Self.Name))
	}
	return s.caughtUp.Load()
}

func caughtUpIn(status client.Status, node string) bool {
	lagsIn := func(p client.PartitionStatus) bool {
		return slices.ContainsFunc(p.Copies, func(c client.CopyStatus) bool { return c.Node == node && !c.CaughtUp })
	}
	return len(status.Partitions) > 0 && slices.ContainsFunc(status.Nodes, func(n client.NodeStatus) bool { return n.Name == node }) &&
		!lagsIn(status.Topology) && !slices.ContainsFunc(status.Partitions, lagsIn)
}
