package admin

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
)

// weighPatience keeps a partition that does not answer from making the others' limits late.
const weighPatience = time.Second

// scales is what the topology's leader remembers between weighings of the domains that have a limit on their bytes.
type scales struct {
	// turn is taken for a whole weighing, so that verdicts go out in order. A call can give up waiting for it.
	turn     chan struct{}
	makeTurn sync.Once
	// backlogs has each partition's last answer, which stands while it gives no other.
	backlogs map[model.PartitionID]map[string]int64
	// clear says that no primary takes any domain for full. A new leader cannot know that.
	clear bool
}

// fullDomains is a verdict on its way to the primary of a partition.
type fullDomains struct {
	Partition model.PartitionID `json:"partition"`
	Names     []string          `json:"names"`
}

// WeighDomains tells every primary which domains hold as many bytes as they may, if this node leads the topology.
func (d *Desk) WeighDomains(ctx context.Context) { _, _ = d.weighHere(ctx, struct{}{}) }

func (d *Desk) weighHere(ctx context.Context, _ struct{}) (struct{}, error) {
	s := &d.scales
	s.makeTurn.Do(func() { s.turn = make(chan struct{}, 1) })
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return struct{}{}, ctx.Err()
	}
	view := d.viewIfLeading()
	if view == nil {
		s.backlogs, s.clear = nil, false
		return struct{}{}, loop.ErrNotPrimary
	}
	var full []string
	if slices.ContainsFunc(view.Domains, func(domain model.Domain) bool { return domain.MaxDomainBytes > 0 }) {
		full = d.findFull(ctx, view)
	}
	if len(full) == 0 && s.clear {
		return struct{}{}, nil
	}
	// A deposed leader would judge by limits that have been changed since.
	if _, err := d.latestTopology(ctx); err != nil {
		return struct{}{}, err
	}
	s.clear = d.tellFull(ctx, view, full) && len(full) == 0
	return struct{}{}, nil
}

func (d *Desk) findFull(ctx context.Context, view *model.View) (full []string) {
	ctx, cancel := context.WithTimeout(ctx, weighPatience)
	defer cancel()
	answers := make([]map[string]int64, len(view.Partitions))
	eachPartition(view, func(id model.PartitionID) {
		answer, err := Ask[map[string]int64](ctx, d.primaryOf(id), methodBacklogBytes, id)
		answers[id] = answer
		if err != nil {
			answers[id] = d.scales.backlogs[id]
		}
	})
	sums := map[string]int64{}
	d.scales.backlogs = map[model.PartitionID]map[string]int64{}
	for id, answer := range answers {
		d.scales.backlogs[model.PartitionID(id)] = answer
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

func (d *Desk) tellFull(ctx context.Context, view *model.View, names []string) (allHeard bool) {
	ctx, cancel := context.WithTimeout(ctx, weighPatience)
	defer cancel()
	var missed atomic.Bool
	eachPartition(view, func(id model.PartitionID) {
		if _, err := Ask[struct{}](ctx, d.primaryOf(id), methodSetFull, fullDomains{id, names}); err != nil {
			missed.Store(true)
		}
	})
	return !missed.Load()
}

// backlogBytesHere sums a partition's queues by domain, for those that have the limit.
func (d *Desk) backlogBytesHere(ctx context.Context, id model.PartitionID) (map[string]int64, error) {
	bytes := map[string]int64{}
	err := d.inPrimary(ctx, id, func(p *loop.Partition, done func(error)) {
		for _, queue := range p.Primary().State().Queues() {
			if queue.Domain.MaxDomainBytes > 0 {
				bytes[queue.Domain.Name] += queue.BacklogBytes()
			}
		}
		done(nil)
	})
	return bytes, err
}

func (d *Desk) setFullHere(ctx context.Context, full fullDomains) (struct{}, error) {
	return struct{}{}, d.inPrimary(ctx, full.Partition, func(p *loop.Partition, done func(error)) {
		p.Primary().SetFullDomains(full.Names)
		done(nil)
	})
}
