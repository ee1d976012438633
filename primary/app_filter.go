package primary

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// appFilterScan settles the messages that an app's own filter does not match, so that they never pile up for the app.
// It takes scheduled messages as they are stored, so that those need no scan when they come due.
type appFilterScan struct {
	// selector is nil if the app wants every message.
	selector *selector
	// cursor is the offset below which every message matches that the app may yet deliver.
	cursor uint64
	// unwanted has the scheduled messages whose end is being committed. One of them may come due first.
	unwanted offsets.Set
}

// begin starts at the first message that no earlier primary has logged as scanned.
func (s *appFilterScan) begin(q *storedQueue, state *replica.App) {
	var found bool
	s.cursor, found = offsets.NextOf(state.FilteredTo, state.Unsettled(), state.Scheduled())
	if !found {
		s.cursor = q.state.Next
	}
	s.selector = q.selectors.acquire(selectorKey{expression: state.Filter}, s.cursor)
}

// step scans a bounded number of the app's messages that the selector has seen.
func (s *appFilterScan) step(a *app) {
	if s.selector == nil {
		s.cursor = a.queue.state.Next
		return
	}
	within := wire.Range{First: s.cursor, End: s.selector.cursor()}
	if within.First >= within.End {
		return
	}
	scheduled := a.state.Scheduled().First(assignStep, within)
	next := a.waiting.First(assignStep, within).Union(a.late.untested.First(assignStep, within)).Union(scheduled)
	s.cursor = within.End
	if next.Len() >= assignStep {
		next, _ = next.Cut(assignStep)
		s.cursor = next[len(next)-1].End
		a.queue.revisit()
	}
	a.queue.Budget().Spend(work.Units(2 * assignWork * next.Len()))
	unwanted := next.Subtract(s.selector.matches.Among(next))
	a.waiting.Remove(unwanted)
	a.late.untested.Remove(unwanted)
	s.unwanted.Add(a.state.Scheduled().Among(unwanted))
	// Scheduled messages stay for long, and without this operation each later primary would scan them, and all since, again.
	if len(unwanted) > 0 || len(scheduled) > 0 {
		a.log(replica.Op{Kind: replica.OpFilterOut, Offsets: unwanted, Through: s.cursor})
	}
}
