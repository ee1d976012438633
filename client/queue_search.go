package client

import (
	"cmp"
	"context"

	"github.com/ramify-mq/ramify/internal/wire"
)

// The orders of a QueueSearch. All but SortByName put the largest first, and equals in the order of their names.
const (
	SortByName = "name"
	// SortByBacklog and those after it go by the Unsettled, Dead, Bytes, PutRate and Age of QueueInfo.
	SortByBacklog = "backlog"
	SortByDead    = "dead"
	SortBySize    = "size"
	SortByRate    = "rate"
	SortByAge     = "age"
)

// QueueSearch chooses a page of the queues.
type QueueSearch struct {
	_ extensible

	// Text, of at most 300 bytes, is words that must all be in the whole name, in any case. If it is empty, all queues match.
	Text string `json:"text,omitempty"`
	// Domain, unless empty, chooses only the queues of the domain with exactly that name.
	Domain string `json:"domain,omitempty"`
	// Sort is the order of all the matches, before they are cut into pages. If it is empty, that is SortByName.
	Sort string `json:"sort,omitempty"`
	// Skip is the number of matches before the page. Limit is at most 1,000, which is also what 0 means.
	// In any order but that of names, their sum is at most 10,000.
	Skip  int `json:"skip,omitempty"`
	Limit int `json:"limit,omitempty"`
}

// Compare orders two queues as the search does. With slices.SortFunc it sorts the whole list that Queues returns.
func (s QueueSearch) Compare(a, b QueueInfo) int {
	order := 0
	switch s.Sort {
	case SortByBacklog:
		order = cmp.Compare(b.Unsettled, a.Unsettled)
	case SortByDead:
		order = cmp.Compare(b.Dead, a.Dead)
	case SortBySize:
		order = cmp.Compare(b.Bytes, a.Bytes)
	case SortByRate:
		order = cmp.Compare(b.PutRate, a.PutRate)
	case SortByAge:
		order = cmp.Compare(b.Age, a.Age)
	}
	return cmp.Or(order, cmp.Compare(a.Name, b.Name))
}

// QueuePage answers a QueueSearch.
type QueuePage struct {
	_ extensible

	Queues []QueueInfo `json:"queues"`
	// Matches counts those of all pages.
	Matches int `json:"matches"`
}

// SearchQueues describes one page of the queues. A queue whose primary cannot be reached is sorted as if it were empty.
// The search is refused if it has a Domain or a Sort, and needs a node whose release is too old to know those.
func (a Admin) SearchQueues(ctx context.Context, search QueueSearch) (QueuePage, error) {
	method := wire.MethodQueueSearch
	if search.Domain != "" || search.Sort != "" && search.Sort != SortByName {
		method = wire.MethodQueueSelect
	}
	page, err := call[QueuePage](ctx, a.client, method, search)
	for i := range page.Queues {
		page.Queues[i].coverApps()
	}
	return page, err
}
