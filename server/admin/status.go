package admin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// healthService says how the cluster and its hosts are doing.
type healthService struct {
	*base
	proxies *proxyService
	// probing has a value while HasCaughtUp asks the cluster, so that a crowd of probes makes one call at a time.
	probing  chan struct{}
	caughtUp atomic.Bool
}

// groupStatus is what the leader of a Raft group knows of it.
type groupStatus struct {
	Leader   model.NodeID           `json:"leader"`
	Copies   []consensus.CopyStatus `json:"copies"`
	Warnings []partitionWarning     `json:"warnings,omitempty"`
	// UnnamedAbandoned counts the abandoned apps beyond those in Warnings.
	UnnamedAbandoned int `json:"unnamed_abandoned,omitempty"`
}

type partitionWarning struct {
	client.Warning
	// Lag is that of an abandoned app.
	Lag int `json:"lag,omitempty"`
}

// Status describes the cluster from the latest view, or from this node's if the topology has no leader.
func (s *healthService) Status(ctx context.Context) (client.Status, error) {
	view := s.proc.View()
	if latest, err := s.Calls.LookUp(ctx, calls.Query{}); err == nil {
		view = latest.View
	}
	if len(view.Partitions) == 0 {
		return client.Status{}, s.proc.ErrNoView()
	}
	groups := make([]client.PartitionStatus, len(view.Partitions))
	answers := make([]groupStatus, len(groups))
	var disks map[string]Disk
	var clocks []clockOffset
	var proxies []client.ProxyStatus
	var surveyed []client.Warning
	var asking sync.WaitGroup
	asking.Go(func() { proxies, surveyed = s.proxies.status(ctx, view) })
	asking.Go(func() { clocks = s.clockOffsets(ctx, view) })
	asking.Go(func() { disks = s.disks(ctx, view) })
	for i, want := range view.Partitions {
		asking.Go(func() {
			// Without an answer the group has no primary, and that is its status.
			answers[i], _ = rpc.Ask[groupStatus](ctx, s.Calls.PrimaryOf(want.ID), methodGroupStatus, want.ID)
			groups[i] = partitionStatus(view, want, answers[i])
		})
	}
	asking.Wait()

	status := client.Status{Level: view.Level.Number(), Proxies: proxies, Topology: groups[0], Partitions: groups[1:]}
	// The plan is the one for nodes that are all up, so what waits for a node counts as yet to be done.
	status.Healthy = len(groups) > 1 && topology.Plan(view, nil) == nil && !slices.ContainsFunc(groups, func(p client.PartitionStatus) bool { return !p.Healthy })
	for _, node := range view.Nodes {
		n := client.NodeStatus{Name: node.Name, Addr: node.Addr, Draining: node.Draining, Up: s.Calls.Reaches(node.ID)}
		// A node that has just started knows its own before the topology does.
		n.HTTP = node.HTTP
		if node.ID == s.proc.Self.ID {
			n.HTTP = s.proc.Self.HTTP
		}
		for i, p := range status.Partitions {
			if p.Primary == node.Name {
				n.Primaries++
			}
			if view.Partitions[i+1].CopyOn(node.ID) != 0 {
				n.Copies++
			}
		}
		status.Nodes = append(status.Nodes, n)
	}
	status.Warnings = append([]client.Warning{}, clusterWarnings(&status, disks)...)
	status.Warnings = append(status.Warnings, slices.Concat(partitionWarnings(answers), s.oldNodes(view), wrongClocks(clocks), surveyed)...)
	return status, nil
}

func nodeName(view *model.View, id model.NodeID) string {
	node, _ := view.Node(id)
	return node.Name
}

func partitionStatus(view *model.View, want model.Partition, group groupStatus) client.PartitionStatus {
	wanted := slices.Concat(want.Voters, want.Learners)
	status := client.PartitionStatus{ID: int(want.ID), Primary: nodeName(view, group.Leader), Copies: []client.CopyStatus{},
		Healthy: group.Leader == want.Primary && !want.Moving() && len(group.Copies) == len(wanted)}
	for _, id := range wanted {
		// Without a primary to ask, a copy is taken to be what it should be.
		has := consensus.CopyStatus{Voting: group.Leader == 0 && slices.Contains(want.Voters, id)}
		if at := slices.IndexFunc(group.Copies, func(c consensus.CopyStatus) bool { return c.ID == id }); at >= 0 {
			has = group.Copies[at]
		}
		status.Healthy = status.Healthy && has.CaughtUp && has.Voting == slices.Contains(want.Voters, id)
		status.Copies = append(status.Copies,
			client.CopyStatus{Node: nodeName(view, id.Node()), Voting: has.Voting, CaughtUp: has.CaughtUp, Behind: has.Behind})
	}
	return status
}

func (s *healthService) groupStatusHere(ctx context.Context, id model.PartitionID) (status groupStatus, err error) {
	err = s.Loops.InMember(id, func(member *consensus.Member) {
		if member.Leading() {
			status = groupStatus{Leader: s.proc.Self.ID, Copies: member.Copies()}
		}
	})
	if err == nil && status.Leader == 0 {
		err = loop.ErrNotPrimary
	}
	if err == nil && id != model.TopologyPartition {
		status.Warnings, status.UnnamedAbandoned = s.findAbandoned(ctx, id)
		status.Warnings = append(status.Warnings, s.historyTrimmed(ctx, id)...)
	}
	return status, err
}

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
