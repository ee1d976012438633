package topology

import (
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/wire"
)

// SearchQueues counts the queues whose names have all the words of a text, in any case, and lists a page of them by name.
func (s *State) SearchQueues(text string, skip, limit int) (page []wire.Queue, matches int) {
	words := strings.Fields(strings.ToLower(text))
	for _, name := range s.sortedNames() {
		if lower := strings.ToLower(name); slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(lower, word) }) {
			continue
		}
		if matches++; matches > skip && len(page) < limit {
			queue, _ := s.Queue(name)
			page = append(page, queue)
		}
	}
	return page, matches
}
