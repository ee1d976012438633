package topology

import (
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
)

// Match chooses queues by their names.
type Match struct {
	// Text is words that must all be in the whole name, in any case.
	Text string `json:"text,omitempty"`
	// Domain, unless empty, is the queue's domain.
	Domain string `json:"domain,omitempty"`
}

// Test returns a function that reports whether a whole name matches.
func (m Match) Test() func(name string) bool {
	words := strings.Fields(strings.ToLower(m.Text))
	return func(name string) bool {
		if m.Domain != "" && domainOf(name) != m.Domain {
			return false
		}
		lower := strings.ToLower(name)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(lower, word) })
	}
}

// Search chooses a page of the queues that match. Those in First come first, in that order, and the others follow by name.
type Search struct {
	Match
	First []model.QueueID `json:"first,omitempty"`
	Skip  int             `json:"skip,omitempty"`
	Limit int             `json:"limit,omitempty"`
}

// SearchQueues lists a page, and counts the matches of all pages. Its memory grows only with First and Limit.
func (s *Snapshot) SearchQueues(search Search) (page []model.Queue, matches int) {
	placeOf := make(map[model.QueueID]int, len(search.First))
	for place, id := range search.First {
		placeOf[id] = place
	}
	// Some of First may have been removed, so where the page begins among the others is known only at the end.
	first := make([]string, len(search.First))
	var others []string
	passed := 0
	matching := search.Test()
	for name, at := range s.queues.Scan {
		if !matching(name) {
			continue
		}
		matches++
		switch place, isFirst := placeOf[at.ID]; {
		case isFirst:
			first[place] = name
		case passed < search.Skip-len(first):
			passed++
		case len(others) < len(first)+search.Limit:
			others = append(others, name)
		}
	}
	first = slices.DeleteFunc(first, func(name string) bool { return name == "" })
	names := slices.Concat(first, others)
	names = names[min(search.Skip-passed, len(names)):]
	for _, name := range names[:min(search.Limit, len(names))] {
		queue, _ := s.Queue(name)
		page = append(page, queue)
	}
	return page, matches
}
