package primary

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/routing/filter"
)

const (
	// maxIdleSelectors are remembered, so that a consumer which reconnects does not read the backlog again.
	maxIdleSelectors = 8
	// forgetEvery is the number of offsets after which a cohort's selectors forget their matches that are settled.
	forgetEvery = 1 << 16
)

// selector is one distinct filter of a queue, and what it has matched in the backlog. It reads each message once,
// whatever the number of apps and consumers that use it.
type selector struct {
	key    selectorKey
	filter *filter.Filter
	users  int
	// matches is right for every offset from first up to the cursor, and for the latecomers that it has been tested on.
	first   uint64
	matches offsets.Set
	// cohort is nil while the selector has no user, and stoppedAt is then its cursor. position is its index in the cohort.
	cohort    *cohort
	position  int
	stoppedAt uint64
	// found has the matches of the present step.
	found wire.Ranges
}

func (s *selector) cursor() uint64 {
	if s.cohort == nil {
		return s.stoppedAt
	}
	return s.cohort.cursor
}

type selectorKey struct{ topic, expression string }

// selectors has all the selectors of a queue, and moves them through its backlog.
type selectors struct {
	queue *storedQueue
	byKey map[selectorKey]*selector
	idle  []*selector
	// cohorts descend by cursor after each merge.
	cohorts []*cohort
	// rotation chooses which of the cohorts that are behind goes next.
	rotation int
}

// acquire returns a selector that covers the offsets from first on, or nil if all messages match.
// The texts must have been checked, and the expression resolved.
func (ss *selectors) acquire(key selectorKey, first uint64) *selector {
	if key == (selectorKey{}) {
		return nil
	}
	s := ss.byKey[key]
	if s == nil {
		compiled, err := filter.CompileResolved(key.topic, key.expression)
		if err != nil {
			panic("a filter that was admitted does not compile: " + err.Error())
		}
		if compiled.MatchesAll() {
			return nil
		}
		if ss.byKey == nil {
			ss.byKey = map[selectorKey]*selector{}
		}
		s = &selector{key: key, filter: compiled, first: first, stoppedAt: first}
		ss.byKey[key] = s
	}
	s.users++
	if s.users == 1 {
		ss.idle = slices.DeleteFunc(ss.idle, func(other *selector) bool { return other == s })
		ss.cohortAt(s.stoppedAt).add(s)
	}
	ss.cover(s, first)
	return s
}

// cover takes a selector back to an offset, if it has not seen that or has forgotten it.
func (ss *selectors) cover(s *selector, first uint64) {
	if first < s.first {
		s.cohort.remove(s)
		s.first = first
		ss.cohortAt(first).add(s)
	}
}

func (ss *selectors) release(s *selector) {
	if s == nil {
		return
	}
	s.users--
	if s.users > 0 {
		return
	}
	s.cohort.remove(s)
	ss.idle = append(ss.idle, s)
	if len(ss.idle) > maxIdleSelectors {
		delete(ss.byKey, ss.idle[0].key)
		ss.idle = slices.Delete(ss.idle, 0, 1)
	}
}

func (ss *selectors) cohortAt(cursor uint64) *cohort {
	for _, c := range slices.Backward(ss.cohorts) {
		if c.cursor == cursor && !c.index.Searching() {
			return c
		}
	}
	ss.cohorts = append(ss.cohorts, &cohort{cursor: cursor})
	return ss.cohorts[len(ss.cohorts)-1]
}

// scan moves the selectors on, with half of the queue's budget, and reports whether any could go further.
// The foremost cohort goes first, so that a new filter on an old backlog does not delay new messages. The others go in rotation.
func (ss *selectors) scan() (unfinished bool) {
	ss.merge()
	if len(ss.cohorts) == 0 {
		return false
	}
	q := ss.queue
	behind := ss.cohorts[1:]
	allowed := q.Budget().Left() / 2
	budget := work.NewBudget(allowed / work.Units(min(len(ss.cohorts), 2)))
	spent := budget.Left()
	ss.cohorts[0].advance(q, q.state.Next, &budget)
	spent -= budget.Left()

	budget = work.NewBudget(allowed - spent)
	for visits := 0; visits < len(behind) && (visits == 0 || !budget.Spent()); visits++ {
		ss.rotation++
		at := ss.rotation % len(behind)
		// A cohort stops when it reaches the one ahead of it, so that the two can be merged.
		end := ss.cohorts[at].cursor
		if end <= behind[at].cursor {
			end = q.state.Next
		}
		behind[at].advance(q, end, &budget)
	}
	q.Budget().Spend(allowed - budget.Left() + work.Items(len(ss.cohorts)))
	return slices.ContainsFunc(ss.cohorts, func(c *cohort) bool { return c.cursor < q.state.Next && !c.reader.waiting })
}

// merge sorts the cohorts, drops the empty ones, and joins those that stand at the same place.
func (ss *selectors) merge() {
	slices.SortStableFunc(ss.cohorts, func(a, b *cohort) int { return cmp.Compare(b.cursor, a.cursor) })
	for i := 1; i < len(ss.cohorts); i++ {
		from, to := ss.cohorts[i-1], ss.cohorts[i]
		if from.cursor != to.cursor || from.index.Searching() || to.index.Searching() {
			continue
		}
		if len(from.members) > len(to.members) {
			from, to = to, from
			ss.cohorts[i-1], ss.cohorts[i] = from, to
		}
		ss.queue.Budget().Spend(work.Units(len(from.members)) * work.Microsecond)
		for _, s := range from.members {
			to.add(s)
		}
		from.members = nil
	}
	ss.cohorts = slices.DeleteFunc(ss.cohorts, func(c *cohort) bool { return len(c.members) == 0 })
}

// cohort is the selectors that have reached the same offset. They share an index, and so read each message only once.
type cohort struct {
	members []*selector
	index   filter.Index[*selector]
	// cursor is the next message. The index may have stopped in the middle of it.
	cursor   uint64
	forgetAt uint64
	reader   reader
	// matched has the members that have found something in the present step.
	matched []*selector
}

func (c *cohort) add(s *selector) {
	s.cohort, s.position = c, len(c.members)
	c.members = append(c.members, s)
	c.index.Add(s, s.filter)
}

func (c *cohort) remove(s *selector) {
	c.members = routing.SwapOut(c.members, s.position, func(moved *selector) { moved.position = s.position })
	c.index.Remove(s)
	s.cohort = nil
	s.stoppedAt = c.cursor
}

// advance reads up to end, as far as the budget goes and the batches are in memory.
func (c *cohort) advance(q *storedQueue, end uint64, budget *work.Budget) {
	c.reader.resume(&q.partition.batches)
	before := c.cursor
	for more := c.cursor < end; more; more = c.cursor < end && !budget.Spent() {
		batch := q.state.BatchAt(c.cursor)
		if batch == nil || batch.Offset > c.cursor {
			c.skipTo(batch, end)
			continue
		}
		opened := q.partition.batches.open(batch, budget)
		if opened == nil {
			q.reads.request(&c.reader, c.cursor, q.state.BatchAt)
			break
		}
		c.test(opened.Parcel, wire.Range{First: c.cursor, End: min(batch.Offsets().End, end)}, budget)
	}
	for _, s := range c.matched {
		s.matches.Add(s.found)
		s.found = nil
	}
	c.matched = nil
	if c.cursor > before {
		q.revisit()
	}
	if c.cursor >= c.forgetAt {
		c.forgetSettled(q, budget)
	}
}

// skipTo passes over messages that are no longer kept.
func (c *cohort) skipTo(next *replica.Batch, end uint64) {
	c.index.Abandon()
	c.cursor = end
	if next != nil {
		c.cursor = min(next.Offset, end)
	}
}

func (c *cohort) test(parcel wire.Parcel, messages wire.Range, budget *work.Budget) {
	c.index.MatchEach(parcel.Messages(wire.Ranges{messages}), budget, func(offset uint64, matching []*selector) {
		for _, s := range matching {
			if s.found == nil {
				c.matched = append(c.matched, s)
			}
			s.found = s.found.Add(offset)
		}
		c.cursor = offset + 1
	})
}

// forgetSettled drops the matches that every app has settled.
func (c *cohort) forgetSettled(q *storedQueue, budget *work.Budget) {
	needed := c.cursor
	for _, a := range q.apps {
		needed = min(needed, a.oldest())
	}
	for _, s := range c.members {
		if !s.matches.Empty() && s.matches.Min() < needed {
			s.matches.Remove(wire.Ranges{{First: s.matches.Min(), End: needed}})
		}
		s.first = max(s.first, needed)
	}
	c.forgetAt = c.cursor + forgetEvery
	budget.Spend(work.Items(len(q.apps) + len(c.members)))
}
