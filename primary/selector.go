package primary

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

const (
	// scanBytes bounds what one turn reads for the selectors that stand at one place.
	scanBytes = 1 << 20
	// maxIdleSelectors are remembered, so that a consumer which reconnects does not read the backlog again.
	maxIdleSelectors = 8
	// indexFrom is the number of filters from which the index is quicker than trying each.
	indexFrom = 8
	trimEvery = 1 << 16
)

// selector is one distinct filter of a queue, and its place in the backlog. It reads each message once,
// whatever the number of apps and consumers that use it.
type selector struct {
	key    selectorKey
	filter *filter.Filter
	users  int
	// matches is right for every offset from first up to cursor.
	first, cursor uint64
	matches       offsets.Set
	trimAt        uint64
	loading       bool
	found         wire.Ranges
}

type selectorKey struct{ topic, expression string }

type selectors struct {
	queue        *storedQueue
	byKey        map[selectorKey]*selector
	active, idle []*selector
	index        filter.Index[*selector]
}

// acquire returns a selector that covers the offsets from first on, or nil if all messages match.
// The texts must have been checked.
func (ss *selectors) acquire(key selectorKey, first uint64) *selector {
	s := ss.byKey[key]
	if s == nil {
		compiled, err := filter.Compile(key.topic, key.expression)
		if err != nil {
			panic("a filter that was admitted does not compile: " + err.Error())
		}
		if compiled.MatchesAll() {
			return nil
		}
		if ss.byKey == nil {
			ss.byKey = map[selectorKey]*selector{}
		}
		s = &selector{key: key, filter: compiled, first: first, cursor: first}
		ss.byKey[key] = s
	}
	s.cover(first)
	if s.users++; s.users == 1 {
		ss.idle = slices.DeleteFunc(ss.idle, func(other *selector) bool { return other == s })
		ss.active = append(ss.active, s)
		ss.index.Add(s, s.filter)
	}
	return s
}

// cover goes back to an offset, if the selector has not seen it or has forgotten it. The selector may be nil.
func (s *selector) cover(first uint64) {
	if s != nil && first < s.first {
		s.first, s.cursor = first, first
	}
}

func (ss *selectors) release(s *selector) {
	if s == nil {
		return
	}
	if s.users--; s.users > 0 {
		return
	}
	ss.active = slices.DeleteFunc(ss.active, func(other *selector) bool { return other == s })
	ss.index.Remove(s)
	if ss.idle = append(ss.idle, s); len(ss.idle) > maxIdleSelectors {
		delete(ss.byKey, ss.idle[0].key)
		ss.idle = slices.Delete(ss.idle, 0, 1)
	}
}

// scan moves every selector on by a bounded step. Those that stand at the same place move together,
// so one that is far behind holds up none that is at the end.
func (ss *selectors) scan() {
	slices.SortStableFunc(ss.active, func(a, b *selector) int { return cmp.Compare(a.cursor, b.cursor) })
	for rest := ss.active; len(rest) > 0 && rest[0].cursor < ss.queue.state.Next; {
		together := 1
		for together < len(rest) && rest[together].cursor == rest[0].cursor {
			together++
		}
		ss.advance(rest[:together])
		rest = rest[together:]
	}
}

func (ss *selectors) advance(cohort []*selector) {
	q := ss.queue
	start, cursor, bytes := cohort[0].cursor, q.state.Next, 0
	for batch := range q.state.Batches(start) {
		if bytes >= scanBytes {
			cursor = batch.Offset
			q.Wake()
			break
		}
		source := q.partition.source(q.state, batch)
		if source == nil {
			cursor = max(start, batch.Offset)
			q.load(&cohort[0].loading, batch, q.state.BatchAt)
			break
		}
		ss.evaluate(cohort, source)
		bytes += batch.Bytes() + 256
	}
	for _, s := range cohort {
		s.matches.Add(s.found)
		if s.cursor, s.found = cursor, nil; cursor >= s.trimAt {
			ss.trim(s)
		}
	}
}

func (ss *selectors) evaluate(cohort []*selector, source *routing.Source) {
	var m wire.Message
	var matching []*selector
	for offset, encoded := range source.Parcel.Messages(wire.Ranges{source.Batch}) {
		m.Decode(encoded)
		if len(cohort) < indexFrom {
			for _, s := range cohort {
				if s.filter.Match(&m) {
					s.found = s.found.Add(offset)
				}
			}
			continue
		}
		matching = ss.index.Match(&m, matching[:0])
		for _, s := range matching {
			if s.cursor == cohort[0].cursor {
				s.found = s.found.Add(offset)
			}
		}
	}
}

// trim forgets the matches that every app has settled.
func (ss *selectors) trim(s *selector) {
	needed := s.cursor
	for _, a := range ss.queue.apps {
		for side := range a.sides {
			needed = min(needed, side.oldest())
		}
	}
	if !s.matches.Empty() && s.matches.Min() < needed {
		s.matches.Remove(wire.Ranges{{First: s.matches.Min(), End: needed}})
	}
	s.first, s.trimAt = max(s.first, needed), s.cursor+trimEvery
}
