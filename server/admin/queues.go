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
	return s.censusOfAll(ctx, found.Queues), nil
}

// censusOfAll describes queues of any partitions, by name.
func (s queueService) censusOfAll(ctx context.Context, all []model.Queue) []client.QueueInfo {
	byPartition := map[model.PartitionID][]model.Queue{}
	for _, queue := range all {
		byPartition[queue.Partition] = append(byPartition[queue.Partition], queue)
	}
	parts := process.Each(slices.Collect(maps.Values(byPartition)), func(queues []model.Queue) []client.QueueInfo {
		infos, err := rpc.Ask[[]client.QueueInfo](ctx, s.Calls.PrimaryOf(queues[0].Partition), methodCensus, censusOf{Queues: queues})
		for i := 0; err != nil && i < len(queues); i++ {
			infos = append(infos, bareInfo(queues[i]))
		}
		return infos
	})
	page := append([]client.QueueInfo{}, slices.Concat(parts...)...)
	slices.SortFunc(page, func(a, b client.QueueInfo) int { return cmp.Compare(a.Name, b.Name) })
	return page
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
	var counted []client.QueueInfo
	for err == nil && len(counted) < len(queues) {
		err = s.Loops.ReadInPrimary(ctx, queues[0].Partition, func(p *loop.Partition, wake func()) (waiting bool, _ error) {
			if len(queues) == 1 {
				return p.Primary().WithPacks(wake, func(packs replica.Packs) { counted = []client.QueueInfo{s.census(p, queues[0], packs)} }), nil
			}
			for apps := 0; apps < censusApps && len(counted) < len(queues); {
				info := s.census(p, queues[len(counted)], primary.NoPacks)
				counted = append(counted, info)
				apps += 1 + len(info.Apps)
			}
			return false, nil
		})
	}
	if err != nil {
		return nil, err
	}
	return counted, nil
}

// censusApps is how many queues and apps a census counts in one turn of the loop.
const censusApps = 2000

func (s queueService) census(p *loop.Partition, queue model.Queue, packs replica.Packs) client.QueueInfo {
	info := bareInfo(queue)
	info.Primary = s.proc.Self.Name
	info.Consumers = p.Consumers(queue.ID)
	state, apps := p.Primary().Census(queue.ID)
	if state != nil {
		info.Messages, info.Bytes, info.BacklogBytes, info.Expired = state.KeptMessages(), state.Bytes, state.BacklogBytes(), state.Expired
		info.Entries = state.Entries()
		info.OldestOffset, info.NextOffset = state.FirstKept(0), state.Next
		if info.OldestOffset < state.Next {
			info.OldestTime = time.Unix(0, p.Primary().State().Date(state.StoredAt(info.OldestOffset, packs))).UTC()
		}
	} else if queue.Domain.Mode == model.Priority {
		info.Apps = append(info.Apps, client.AppInfo{Name: model.DefaultApp})
	}
	for i, counts := range apps {
		app := state.Apps[i]
		info.Apps = append(info.Apps, client.AppInfo{Name: app.Name, Filter: app.Filter,
			Ready: counts.Ready, Held: counts.Held, Delayed: counts.Delayed, Dead: counts.Dead, Lag: counts.Lag, Consumers: counts.Consumers,
			Expired: app.Expired, MaxLag: app.MaxLag, ID: uint64(app.ID), Generation: app.Generation})
	}
	slices.SortFunc(info.Apps, func(a, b client.AppInfo) int { return cmp.Compare(a.Name, b.Name) })
	return info
}

const maxSearchBytes = 300

type searched struct {
	Queues  []model.Queue `json:"queues"`
	Matches int           `json:"matches"`
}

func (s queueService) search(ctx context.Context, search client.QueueSearch) (client.QueuePage, error) {
	switch {
	case len(search.Text) > maxSearchBytes:
		return client.QueuePage{}, model.Errorf(model.CodeInvalid, "a search may have at most %d bytes", maxSearchBytes)
	case search.Skip < 0 || search.Limit < 0 || search.Limit > queuesInPage:
		return client.QueuePage{}, model.Errorf(model.CodeInvalid, "a search skips 0 or more queues, and lists at most %d", queuesInPage)
	}
	found, err := rpc.Ask[searched](ctx, s.Calls.PrimaryOf(model.TopologyPartition), methodSearch, search)
	if err != nil {
		return client.QueuePage{}, err
	}
	return client.QueuePage{Queues: s.censusOfAll(ctx, found.Queues), Matches: found.Matches}, nil
}

func (s queueService) searchHere(ctx context.Context, search client.QueueSearch) (found searched, err error) {
	latest, err := s.Loops.LatestTopology(ctx)
	if err == nil {
		found.Queues, found.Matches = latest.SearchQueues(search.Text, search.Skip, cmp.Or(search.Limit, queuesInPage))
	}
	return found, err
}
