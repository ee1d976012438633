package controller

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
)

// quotaPatience keeps a partition that does not answer from making the others' limits late.
const quotaPatience = time.Second

// leadership says whether this node leads the topology: as it believes, and as a majority confirms.
type leadership interface {
	ViewIfLeading() *model.View
	LatestTopology(context.Context) (*topology.Snapshot, error)
}

// quotaController enforces --max-domain-bytes. A domain's queues lie in many partitions, so it adds up their backlogs,
// and tells every primary which domains are full.
type quotaController struct {
	leader    leadership
	primaryOf func(model.PartitionID) rpc.Send
	// busy has a value during a whole pass, so that lists go out in order. Unlike with a mutex, a call can give up waiting.
	busy chan struct{}
	// backlogs has each partition's last answer by domain, which stands while it gives no other.
	backlogs []map[string]int64
	// allClear says that no primary takes any domain for full. A new leader cannot know that.
	allClear bool
}

func newQuotaController(leader leadership, primaryOf func(model.PartitionID) rpc.Send) *quotaController {
	return &quotaController{leader: leader, primaryOf: primaryOf, busy: make(chan struct{}, 1)}
}

// fullDomains is the list on its way to the primary of a partition.
type fullDomains struct {
	Partition model.PartitionID `json:"partition"`
	Names     []string          `json:"names"`
}

// EnforceQuotas has the topology's leader make a pass at once. The next regular pass makes up for one that fails.
func (c *Controller) EnforceQuotas(ctx context.Context) {
	_ = rpc.Tell(ctx, c.calls.PrimaryOf(model.TopologyPartition), methodEnforce, struct{}{})
}

// enforce makes one pass, if this node leads the topology.
func (q *quotaController) enforce(ctx context.Context) (struct{}, error) {
	select {
	case q.busy <- struct{}{}:
		defer func() { <-q.busy }()
	case <-ctx.Done():
		return struct{}{}, ctx.Err()
	}
	view := q.leader.ViewIfLeading()
	if view == nil {
		q.backlogs = nil
		q.allClear = false
		return struct{}{}, loop.ErrNotPrimary
	}
	var full []string
	if slices.ContainsFunc(view.Domains, func(domain model.Domain) bool { return domain.MaxDomainBytes > 0 }) {
		full = q.findFull(ctx, view)
	}
	if len(full) == 0 && q.allClear {
		return struct{}{}, nil
	}
	// A deposed leader would judge by limits that have been changed since.
	if _, err := q.leader.LatestTopology(ctx); err != nil {
		return struct{}{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, quotaPatience)
	defer cancel()
	missed := runner.EachPartition(view, func(p model.Partition) error {
		return rpc.Tell(ctx, q.primaryOf(p.ID), methodSetFull, fullDomains{p.ID, full})
	})
	q.allClear = missed == nil && len(full) == 0
	return struct{}{}, nil
}

func (q *quotaController) findFull(ctx context.Context, view *model.View) (full []string) {
	ctx, cancel := context.WithTimeout(ctx, quotaPatience)
	defer cancel()
	last := q.backlogs
	q.backlogs = make([]map[string]int64, len(view.Partitions))
	copy(q.backlogs, last)
	_ = runner.EachPartition(view, func(p model.Partition) error {
		answer, err := rpc.Ask[map[string]int64](ctx, q.primaryOf(p.ID), methodBacklogBytes, p.ID)
		if err == nil {
			q.backlogs[p.ID] = answer
		}
		return err
	})
	sums := map[string]int64{}
	for _, answer := range q.backlogs {
		for domain, bytes := range answer {
			sums[domain] += bytes
		}
	}
	for _, domain := range view.Domains {
		if domain.MaxDomainBytes > 0 && sums[domain.Name] >= domain.MaxDomainBytes {
			full = append(full, domain.Name)
		}
	}
	return full
}

// backlogBytesHere sums a partition's queues by domain, for those that have a quota.
func (c *Controller) backlogBytesHere(ctx context.Context, id model.PartitionID) (map[string]int64, error) {
	bytes := map[string]int64{}
	err := c.loops.LookInPrimary(ctx, id, func(p *loop.Partition) {
		for _, queue := range p.Primary().State().Queues() {
			if queue.Domain.MaxDomainBytes > 0 {
				bytes[queue.Domain.Name] += queue.BacklogBytes()
			}
		}
	})
	return bytes, err
}

func (c *Controller) setFullHere(ctx context.Context, full fullDomains) (struct{}, error) {
	return struct{}{}, c.loops.LookInPrimary(ctx, full.Partition, func(p *loop.Partition) { p.Primary().SetFullDomains(full.Names) })
}

// DomainBytes is what counts against a domain's quota, in the partitions that answer in time. It is 0 for a domain without one.
func (c *Controller) DomainBytes(ctx context.Context, domain string) int64 {
	ctx, cancel := context.WithTimeout(ctx, quotaPatience)
	defer cancel()
	var sum atomic.Int64
	_ = runner.EachPartition(c.proc.View(), func(p model.Partition) error {
		answer, err := rpc.Ask[map[string]int64](ctx, c.calls.PrimaryOf(p.ID), methodBacklogBytes, p.ID)
		sum.Add(answer[domain])
		return err
	})
	return sum.Load()
}
