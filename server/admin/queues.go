package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
)

const queuesInPage = 1000

func (s queueService) info(ctx context.Context, query wire.QueueQuery) (client.QueueInfo, error) {
	queue, err := s.Calls.FindQueue(ctx, query.Name)
	if err != nil {
		return client.QueueInfo{}, err
	}
	infos, err := rpc.Ask[[]client.QueueInfo](ctx, s.Calls.PrimaryOf(queue.Partition), methodCensus, censusOf{[]model.Queue{queue}, query.Latest})
	if err != nil {
		return client.QueueInfo{}, err
	}
	return infos[0], nil
}

// list returns the page of queues that comes after a name.
func (s queueService) list(ctx context.Context, after wire.Named) ([]client.QueueInfo, error) {
	found, err := s.Calls.LookUp(ctx, calls.Query{Queue: after.Name, Limit: queuesInPage})
	if err != nil {
		return nil, err
	}
	return s.censusOfAll(ctx, found.Queues, nil), nil
}

// censusOfAll describes queues of any partitions, by name. It does not ask the partitions that have just been silent.
func (s queueService) censusOfAll(ctx context.Context, all []model.Queue, silent []model.PartitionID) []client.QueueInfo {
	byPartition := map[model.PartitionID][]model.Queue{}
	for _, queue := range all {
		byPartition[queue.Partition] = append(byPartition[queue.Partition], queue)
	}
	parts := process.Each(slices.Collect(maps.Values(byPartition)), func(queues []model.Queue) []client.QueueInfo {
		partition := queues[0].Partition
		if slices.Contains(silent, partition) {
			return bareInfos(queues)
		}
		infos, err := rpc.Ask[[]client.QueueInfo](ctx, s.Calls.PrimaryOf(partition), methodCensus, censusOf{Queues: queues})
		if err != nil {
			return bareInfos(queues)
		}
		return infos
	})
	page := append([]client.QueueInfo{}, slices.Concat(parts...)...)
	slices.SortFunc(page, func(a, b client.QueueInfo) int { return cmp.Compare(a.Name, b.Name) })
	return page
}

func bareInfos(queues []model.Queue) (infos []client.QueueInfo) {
	for _, queue := range queues {
		infos = append(infos, bareInfo(queue))
	}
	return infos
}

// bareInfo describes a queue as far as the topology knows it.
func bareInfo(queue model.Queue) client.QueueInfo {
	return client.QueueInfo{ID: uint64(queue.ID), Name: queue.Name, Mode: client.Mode(queue.Domain.Mode), Partition: int(queue.Partition), Apps: []client.AppInfo{}}
}

// censusOf names queues of one partition.
type censusOf struct {
	Queues []model.Queue `json:"queues"`
	Latest bool          `json:"latest,omitempty"`
}

func (s queueService) censusHere(ctx context.Context, of censusOf) (infos []client.QueueInfo, err error) {
	queues := of.Queues
	if len(queues) == 0 {
		return nil, nil
	}
	if of.Latest {
		if err := s.Loops.ConfirmPrimary(ctx, queues[0].Partition); err != nil {
			return nil, err
		}
	}
	// Each turn of the loop counts some of them. For one queue alone, the time of its oldest message is read from disk if need be.
	for len(infos) < len(queues) {
		var seen []queueCensus
		rest := queues[len(infos):]
		err := s.Loops.ReadInPrimary(ctx, queues[0].Partition, func(p *loop.Partition, wake func()) (waiting bool, _ error) {
			if len(queues) == 1 {
				return p.Primary().WithPacks(wake, func(packs replica.Packs) { seen = []queueCensus{s.census(p, queues[0], packs)} }), nil
			}
			for apps := 0; apps < censusApps && len(seen) < len(rest); {
				census := s.census(p, rest[len(seen)], primary.NoPacks)
				seen = append(seen, census)
				apps += 1 + len(census.info.Apps)
			}
			return false, nil
		})
		if err != nil {
			return nil, err
		}
		for _, census := range seen {
			infos = append(infos, census.finish())
		}
	}
	return infos, nil
}

// queueCensus is what the loop has seen of a queue. It leaves the counts that may take long to finish, outside the loop.
type queueCensus struct {
	info     client.QueueInfo
	holdings replica.Holdings
}

func (c queueCensus) finish() client.QueueInfo {
	counts := c.holdings.Count()
	c.info.Messages, c.info.Unsettled, c.info.Scheduled, c.info.Dead = counts.Readable, counts.Unsettled, counts.Scheduled, counts.Dead
	return c.info
}

// censusApps is how many queues and apps a census counts in one turn of the loop.
const censusApps = 2000

func (s queueService) census(p *loop.Partition, queue model.Queue, packs replica.Packs) queueCensus {
	var holdings replica.Holdings
	info := bareInfo(queue)
	info.PutRate = p.Primary().PutRate(queue.ID)
	info.Primary = s.proc.Self.Name
	info.Consumers = p.Consumers(queue.ID)
	state, apps := p.Primary().Census(queue.ID)
	if state != nil {
		holdings = state.Holdings()
		info.Age = p.Primary().BacklogAge(state, packs)
		info.Bytes, info.BacklogBytes, info.Expired = state.Bytes, state.BacklogBytes(), state.Expired
		info.Entries = state.Entries()
		info.OldestOffset, info.NextOffset = state.FirstReadable(0), state.Next
		if info.OldestOffset < state.Next {
			info.OldestTime = time.Unix(0, p.Primary().State().Date(state.StoredAt(info.OldestOffset, packs))).UTC()
		}
	} else if queue.Domain.Mode == model.Priority {
		info.Apps = append(info.Apps, client.AppInfo{Name: model.DefaultApp})
	}
	for i, counts := range apps {
		app := state.Apps[i]
		info.Apps = append(info.Apps, client.AppInfo{Name: app.Name, Filter: app.Filter,
			Ready: counts.Ready, Held: counts.Held, Delayed: counts.Delayed, Scheduled: counts.Scheduled, Dead: counts.Dead, Lag: counts.Lag,
			Consumers: counts.Consumers, Expired: app.Expired, MaxLag: app.MaxLag, ID: uint64(app.ID), Generation: app.Generation})
	}
	slices.SortFunc(info.Apps, func(a, b client.AppInfo) int { return cmp.Compare(a.Name, b.Name) })
	return queueCensus{info, holdings}
}

// walkQueues visits the queues of a partition that this node leads, some in each turn of its loop.
// After each such turn it calls digest, outside the loop. After an error, visit may still be running.
func (b *base) walkQueues(ctx context.Context, id model.PartitionID, visit func(*primary.Partition, *replica.Queue), digest func()) error {
	for next, more := model.QueueID(0), true; more; {
		err := b.Loops.LookInPrimary(ctx, id, func(p *loop.Partition) {
			rest := p.Primary().State().QueuesFrom(next)
			for apps := 0; apps < censusApps && len(rest) > 0; rest = rest[1:] {
				visit(p.Primary(), rest[0])
				next = rest[0].ID + 1
				apps += 1 + len(rest[0].Apps)
			}
			more = len(rest) > 0
		})
		if err != nil {
			return err
		}
		digest()
	}
	return nil
}
