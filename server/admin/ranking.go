package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/topology"
)

// rankQuery asks a primary for the Limit largest of its queues that match, by one of the measures.
type rankQuery struct {
	topology.Match
	Partition model.PartitionID `json:"partition"`
	Sort      string            `json:"sort"`
	Limit     int               `json:"limit"`
}

// rankedQueue is a queue with a value that is above 0. Queues without one follow by name, so no primary need list them.
type rankedQueue struct {
	ID    model.QueueID `json:"id"`
	Name  string        `json:"name"`
	Value float64       `json:"value"`
}

func largerFirst(a, b rankedQueue) int {
	return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Name, b.Name))
}

// measure is what queues are sorted by. One of its functions is set.
type measure struct {
	// inLoop is for a value that is quick to find.
	inLoop func(*primary.Partition, *replica.Queue) float64
	// ofCounts is for one that is counted outside the loop.
	ofCounts func(replica.Counts) int
}

var measures = map[string]measure{
	client.SortByBacklog: {ofCounts: func(c replica.Counts) int { return c.Unsettled }},
	client.SortByDead:    {ofCounts: func(c replica.Counts) int { return c.Dead }},
	client.SortBySize:    {inLoop: func(_ *primary.Partition, q *replica.Queue) float64 { return float64(q.Bytes) }},
	client.SortByRate:    {inLoop: func(p *primary.Partition, q *replica.Queue) float64 { return p.PutRate(q.ID) }},
	client.SortByAge:     {inLoop: func(p *primary.Partition, q *replica.Queue) float64 { return float64(p.BacklogAge(q, primary.NoPacks)) }},
}

// ranking is the largest queues of the cluster.
type ranking struct {
	first []model.QueueID
	// silent has the partitions whose primaries did not answer. Their queues are sorted as if they were empty.
	silent []model.PartitionID
}

// rank asks every primary, and merges their answers.
func (s searchService) rank(ctx context.Context, query rankQuery) (ranking, error) {
	select {
	case s.rankings <- struct{}{}:
		defer func() { <-s.rankings }()
	case <-ctx.Done():
		return ranking{}, ctx.Err()
	}
	partitions := s.proc.View().Partitions
	if len(partitions) == 0 {
		return ranking{}, s.proc.ErrNoView()
	}
	type answer struct {
		partition model.PartitionID
		queues    []rankedQueue
		err       error
	}
	// The first partition is the topology.
	answers := process.Each(partitions[1:], func(partition model.Partition) answer {
		own := query
		own.Partition = partition.ID
		queues, err := rpc.Ask[[]rankedQueue](ctx, s.Calls.PrimaryOf(partition.ID), methodRank, own)
		return answer{partition.ID, queues, err}
	})
	var merged ranking
	largest := leaders[rankedQueue]{limit: query.Limit, compare: largerFirst}
	for _, a := range answers {
		if model.Final(a.err) {
			return ranking{}, a.err
		}
		if a.err != nil {
			merged.silent = append(merged.silent, a.partition)
		}
		largest.add(a.queues...)
	}
	for _, queue := range largest.sorted() {
		merged.first = append(merged.first, queue.ID)
	}
	return merged, nil
}

func (s searchService) rankHere(ctx context.Context, query rankQuery) ([]rankedQueue, error) {
	by, known := measures[query.Sort]
	if !known {
		return nil, model.Errorf(model.CodeVersion, "node %s cannot sort queues by %.40q: it is older than its client", s.proc.Self.Name, query.Sort)
	}
	type candidate struct {
		rankedQueue
		holdings replica.Holdings
	}
	var candidates []candidate
	matching := query.Test()
	visit := func(p *primary.Partition, q *replica.Queue) {
		c := candidate{rankedQueue: rankedQueue{ID: q.ID, Name: q.Name}}
		switch {
		case !matching(q.Name):
			return
		case by.inLoop != nil:
			c.Value = by.inLoop(p, q)
		default:
			c.holdings = q.Holdings()
		}
		candidates = append(candidates, c)
	}
	largest := leaders[rankedQueue]{limit: query.Limit, compare: largerFirst}
	choose := func() {
		for _, c := range candidates {
			if by.ofCounts != nil {
				c.Value = float64(by.ofCounts(c.holdings.Count()))
			}
			if c.Value > 0 {
				largest.add(c.rankedQueue)
			}
		}
		candidates = candidates[:0]
	}
	if err := s.walkQueues(ctx, query.Partition, visit, choose); err != nil {
		return nil, err
	}
	return largest.sorted(), nil
}

// leaders keeps the first few of any number of items, in memory that grows only with its limit.
type leaders[Item any] struct {
	limit   int
	compare func(a, b Item) int
	items   []Item
}

func (l *leaders[Item]) add(items ...Item) {
	l.items = append(l.items, items...)
	if len(l.items) > 2*l.limit {
		l.sorted()
	}
}

// sorted returns the first items, in order.
func (l *leaders[Item]) sorted() []Item {
	slices.SortFunc(l.items, l.compare)
	l.items = l.items[:min(len(l.items), l.limit)]
	return l.items
}
