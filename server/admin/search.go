package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/topology"
)

const (
	maxSearchBytes = 300
	// maxRanked is how far the pages of a sorted search reach. It bounds what each primary sends for one.
	maxRanked = 10_000
	// maxRankings is how many sorted searches a node works on at once. Others wait.
	maxRankings = 2
)

// searchService finds a page of the queues. The topology's leader knows all their names, and orders them by that.
// For any other order, each primary first names its largest queues (ranking.go).
type searchService struct {
	queueService
	// rankings has a value for each sorted search that is under way.
	rankings chan struct{}
}

type searched struct {
	Queues  []model.Queue `json:"queues"`
	Matches int           `json:"matches"`
}

func checkSearch(search client.QueueSearch) error {
	_, ranked := measures[search.Sort]
	switch {
	case len(search.Text) > maxSearchBytes:
		return model.Errorf(model.CodeInvalid, "a search may have at most %d bytes", maxSearchBytes)
	case search.Skip < 0 || search.Limit < 0 || search.Limit > queuesInPage:
		return model.Errorf(model.CodeInvalid, "a search skips 0 or more queues, and lists at most %d", queuesInPage)
	case !ranked && search.Sort != client.SortByName:
		return model.Errorf(model.CodeInvalid, "queues cannot be sorted by %.40q: use name, backlog, dead, size, rate or age", search.Sort)
	case ranked && search.Skip > maxRanked-search.Limit:
		return model.Errorf(model.CodeInvalid, "a search that is sorted by %s reaches only the first %d queues: narrow it, or run \"ramify queue ls --sort %[1]s\"",
			search.Sort, maxRanked)
	case search.Domain != "":
		return model.CheckName("domain", search.Domain)
	}
	return nil
}

func (s searchService) search(ctx context.Context, search client.QueueSearch) (client.QueuePage, error) {
	search.Sort = cmp.Or(search.Sort, client.SortByName)
	search.Limit = cmp.Or(search.Limit, queuesInPage)
	if err := checkSearch(search); err != nil {
		return client.QueuePage{}, err
	}
	wanted := topology.Search{Match: topology.Match{Text: search.Text, Domain: search.Domain}, Skip: search.Skip, Limit: search.Limit}
	var ranked ranking
	if search.Sort != client.SortByName {
		var err error
		ranked, err = s.rank(ctx, rankQuery{Match: wanted.Match, Sort: search.Sort, Limit: search.Skip + search.Limit})
		if err != nil {
			return client.QueuePage{}, err
		}
		wanted.First = ranked.first
	}
	// An earlier release would ignore the domain and the order, but it refuses a call that it does not know.
	method := methodSearch
	if wanted.Domain != "" || len(wanted.First) > 0 {
		method = methodSelect
	}
	found, err := rpc.Ask[searched](ctx, s.Calls.PrimaryOf(model.TopologyPartition), method, wanted)
	if err != nil {
		return client.QueuePage{}, err
	}
	page := s.censusOfAll(ctx, found.Queues, ranked.silent)
	// The census is later than the ranking, and the page should agree with the numbers that it shows.
	slices.SortFunc(page, search.Compare)
	return client.QueuePage{Queues: page, Matches: found.Matches}, nil
}

func (s searchService) searchHere(ctx context.Context, search topology.Search) (found searched, err error) {
	search.Limit = cmp.Or(search.Limit, queuesInPage)
	latest, err := s.Loops.LatestTopology(ctx)
	if err == nil {
		found.Queues, found.Matches = latest.SearchQueues(search)
	}
	return found, err
}
