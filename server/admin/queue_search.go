package admin

import (
	"cmp"
	"context"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
)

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
